/* What each request asked for, and how it came out. */
#include "sim/record/requests.h"

#include "engine/base/bytes.h"

#include <stdlib.h>

/* Ranges that no host is born in. */
#define UNKNOWN_GUIDS UINT64_C(0xdead000000000000)
#define UNKNOWN_IPV4 0xc6130000U /* 198.19.0.0/16 */
#define UNKNOWN_IPV6 UINT64_C(0x20010db8dead0000)

const struct statement *request_statement(const struct journal *journal,
                                          const struct request *request)
{
    return journal->labels[request->label].statement;
}

uint32_t request_owner(const struct journal *journal, const struct request *request)
{
    const struct statement *statement = request_statement(journal, request);

    return statement->resolve.kernel ? IBWAY_OWNER_KERNEL : statement->resolve.user;
}

static struct ibway_addr unknown_address(const struct journal *journal,
                                         const struct request *request, enum ibway_addr_type type)
{
    uint64_t number = (uint64_t)request->label << 16 | request->target_id;
    const struct fabric_port *port = fabric_host(journal->fabric, request->source)->ports;
    struct ibway_gid gid = ibway_gid_make(ibway_gid_prefix(&port->gid), UNKNOWN_GUIDS | number);
    char name[IBWAY_ADDR_TEXT_SIZE];
    uint8_t ip[16];
    struct ibway_addr addr;

    if (type == IBWAY_ADDR_GID)
        return ibway_addr_of_gid(&gid);
    g_snprintf(name, sizeof name, "unknown-%u-%u", request->label, (unsigned)request->target_id);
    ibway_put64(ip, type == IBWAY_ADDR_IPV4 ? (uint64_t)(UNKNOWN_IPV4 | request->target_id) << 32
                                            : UNKNOWN_IPV6);
    ibway_put64(ip + 8, number);
    ibway_addr_set(&addr, type, type == IBWAY_ADDR_NAME ? (const void *)name : ip);
    return addr;
}

bool request_is_direct(const struct journal *journal, const struct request *request)
{
    return request->afresh ||
           request_statement(journal, request)->resolve.flags & IBWAY_LOOKUP_QUERY_SA;
}

struct ibway_addr request_target(const struct journal *journal, const struct request *request)
{
    const struct statement *statement = request_statement(journal, request);

    if (statement->targets.type == TARGETS_UNKNOWN)
        return unknown_address(journal, request,
                               statement->type == STATEMENT_RESOLVE ? statement->resolve.by
                                                                    : IBWAY_ADDR_NAME);
    if (request->afresh)
        return ibway_addr_of_gid(&request->dgid);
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

    struct ibway_addr target = request_target(journal, request);

    return ibway_addr_format(&target, text);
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
