/* What each request asked for, and how it came out. */
#include "sim/record/requests.h"

#include <stdlib.h>

const struct statement *request_statement(const struct journal *journal,
                                          const struct request *request)
{
    return journal->labels[request->label].statement;
}

struct ibway_addr request_target(const struct journal *journal, const struct request *request)
{
    const struct statement *statement = request_statement(journal, request);

    if (request->target == NO_HOST)
        return statement->targets.literal;
    if (statement->resolve.by == IBWAY_ADDR_LID)
        return ibway_addr_of_lid((uint16_t)request->target_id);
    if (statement->resolve.by == IBWAY_ADDR_GID) {
        const struct fabric_port *port = fabric_host(journal->fabric, request->target)->ports;
        struct ibway_gid gid = ibway_gid_make(ibway_gid_prefix(&port->gid), request->target_id);

        return ibway_addr_of_gid(&gid);
    }
    return fabric_birth_address(fabric_host(journal->fabric, request->target),
                                statement->resolve.by);
}

struct ibway_gid request_source_gid(const struct journal *journal, const struct request *request)
{
    const struct statement *statement = request_statement(journal, request);
    const struct fabric_host *host = fabric_host(journal->fabric, request->source);
    const struct ibway_gid *gid = fabric_port_gid(&host->ports[MAX(statement->resolve.port, 1) - 1],
                                                  statement->resolve.gid_index);

    return gid ? *gid : ibway_gid_make(FABRIC_GID_PREFIX, UINT64_MAX);
}

const char *request_target_text(const struct journal *journal, const struct request *request,
                                char text[IBWAY_ADDR_TEXT_SIZE])
{
    if (request->target != NO_HOST)
        return fabric_host(journal->fabric, request->target)->name;
    return ibway_addr_format(&request_statement(journal, request)->targets.literal, text);
}

enum outcome outcome_of_status(enum ibway_status status)
{
    const char *name = ibway_status_name(status);
    enum outcome outcome = OUTCOME_OK;

    while (outcome_words[outcome] && !g_str_equal(outcome_words[outcome], name))
        outcome++;
    return outcome;
}

void request_keep_path(struct request *request, const struct ibway_path *path)
{
    request->dgid = path->dgid;
    request->path[PATH_SLID] = path->slid;
    request->path[PATH_DLID] = path->dlid;
    request->path[PATH_SL] = path->sl;
    request->path[PATH_PKEY] = path->pkey;
    request->path[PATH_MTU] = ibway_code_of(path->mtu);
    request->path[PATH_RATE] = ibway_code_of(path->rate);
}

void request_finish(struct journal *journal, struct request *request, enum outcome outcome)
{
    request->outcome = outcome;
    request->latency_ns = fabric_now(journal->fabric) - request->issued_ns;
    if (request->for_connect)
        return;
    journal->pending--;
    journal_digest(journal, request->latency_ns);
    journal_digest(journal, (uint64_t)request->source << 32 | (uint64_t)outcome << 2 |
                                (uint64_t)request->stale << 1 | request->unverified);
    journal_digest(journal, ibway_gid_guid(&request->dgid));
    journal_digest(journal, (uint64_t)request->path[PATH_SLID] << 48 |
                                (uint64_t)request->path[PATH_DLID] << 32 |
                                (uint64_t)request->path[PATH_PKEY] << 16 |
                                (uint64_t)request->path[PATH_SL] << 12 |
                                (uint64_t)request->path[PATH_MTU] << 6 | request->path[PATH_RATE]);
}

/* As the routing table would choose it: the host's first address of the target's family. */
const struct fabric_address *workload_source(const struct fabric_host *host,
                                             const struct statement *statement,
                                             const struct ibway_addr *target)
{
    if (statement->resolve.port || statement->resolve.pkey || statement->resolve.gid_index ||
        !ibway_addr_is_ip(target))
        return NULL;
    for (uint32_t i = 0; i < host->address_count; i++)
        if (host->addresses[i].addr.type == target->type)
            return &host->addresses[i];
    return NULL;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

struct workload_totals workload_totals(const struct workload *workload)
{
    struct workload_totals totals = {0};
    uint64_t *latencies = g_new(uint64_t, workload->count);
    uint64_t done = 0;

    for (uint64_t i = 0; i < workload->count; i++) {
        const struct request *request = &workload->requests[i];

        if (request->outcome == OUTCOME_PENDING)
            continue;
        latencies[done++] = request->latency_ns;
        totals.span_ns = MAX(totals.span_ns,
                             request->issued_ns + request->latency_ns - workload->statement->at_ns);
        totals.ok += request->outcome == OUTCOME_OK;
        totals.stale += request->stale;
        totals.unverified += request->unverified;
    }
    totals.failed = done - totals.ok;
    totals.pending = workload->count - done;
    if (done) {
        qsort(latencies, done, sizeof(*latencies), compare_times);
        totals.p50_ns = latencies[(done * 50 + 99) / 100 - 1];
        totals.p90_ns = latencies[(done * 90 + 99) / 100 - 1];
        totals.p999_ns = latencies[(done * 999 + 999) / 1000 - 1];
        totals.p99_ns = latencies[(done * 99 + 99) / 100 - 1];
        totals.max_ns = latencies[done - 1];
    }
    g_free(latencies);
    return totals;
}
