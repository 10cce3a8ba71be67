/* Issuing a `resolve` line's requests, and keeping their results. */
#include "sim/run/workload.h"

#include "engine/base/random.h"
#include "sim/check/check.h"
#include "sim/run/connections.h"
#include "sim/run/direct.h"
#include "sim/run/lazy.h"

/*
 * Distinct hosts other than the source, by Floyd's sampling. They depend on the label's name and
 * not on its line, so that removing another line leaves them alone.
 */
static void choose_others(const struct run *run, const struct statement *statement, uint32_t source,
                          uint32_t *chosen)
{
    uint32_t others = fabric_host_count(run->fabric) - 1, count = statement->targets.count;
    uint64_t name = g_str_hash(run->scenario->labels[statement->label].name);
    struct ibway_random random = {ibway_mix(ibway_mix(run->scenario->seed, name), source)};
    g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);

    for (uint32_t i = 0; i < count; i++) {
        uint32_t top = others - count + i;
        uint32_t pick = (uint32_t)ibway_random_below(&random, top + 1);

        if (g_hash_table_contains(taken, GUINT_TO_POINTER(pick)))
            pick = top;
        g_hash_table_add(taken, GUINT_TO_POINTER(pick));
        chosen[i] = pick + (pick >= source);
    }
}

struct workload *workload_prepare(struct run *run, const struct statement *statement,
                                  uint32_t repeat)
{
    const struct targets *targets = &statement->targets;
    struct workload *workload = &run->journal.labels[statement->label];
    uint32_t *chosen = g_new0(uint32_t, targets->count);

    workload->statement = statement;
    workload->each = targets->count * repeat;
    workload->count = (uint64_t)statement->hosts.count * workload->each;
    workload->requests = g_new(struct request, workload->count);
    workload->next = g_new0(uint32_t, statement->hosts.count);
    run->journal.pending += workload->count;

    for (uint32_t i = 0; targets->type != TARGETS_RANDOM && i < targets->count; i++)
        chosen[i] = targets->type == TARGETS_HOSTS ? host_set_at(&targets->hosts, i) : NO_HOST;

    struct request *request = workload->requests;

    for (uint32_t position = 0; position < statement->hosts.count; position++) {
        uint32_t source = host_set_at(&statement->hosts, position);

        if (targets->type == TARGETS_RANDOM)
            choose_others(run, statement, source, chosen);
        for (uint32_t i = 0; i < workload->each; i++)
            *request++ = (struct request){
                .issued_ns = fabric_now(run->fabric),
                .target_id = targets->type == TARGETS_UNKNOWN ? i / repeat : 0,
                .source = source,
                .target = chosen[i / repeat],
                .label = statement->label,
                .outcome = OUTCOME_PENDING,
            };
    }
    g_free(chosen);
    return workload;
}

static struct ibway_lookup lookup_of(const struct run *run, const struct request *request)
{
    const struct workload *workload = &run->journal.labels[request->label];
    const struct statement *statement = workload->statement;
    const struct fabric_host *host = fabric_host(run->fabric, request->source);
    struct ibway_lookup lookup = {
        .cookie = (uint64_t)request->label << 32 | (uint64_t)(request - workload->requests),
        .flags = statement->resolve.flags,
        .port = statement->resolve.port,
        .owner = request_owner(&run->journal, request),
        .target = request_target(&run->journal, request),
        .hint.service_id = statement->resolve.service_id,
        .hint.pkey = statement->resolve.pkey,
        .hint.qos_class = statement->resolve.qos_class,
        .hint.traffic_class = statement->resolve.traffic_class,
    };
    const struct fabric_address *source = workload_source(host, statement, &lookup.target);

    if (statement->resolve.warm)
        lookup.batch = workload->each - (uint32_t)((request - workload->requests) % workload->each);
    if (request->afresh) {
        lookup.flags = IBWAY_LOOKUP_QUERY_SA;
        lookup.hint.pkey = request->path[PATH_PKEY];
    }
    if (source)
        lookup.source = source->addr;
    if (lookup.flags & IBWAY_LOOKUP_QUERY_SA || statement->resolve.kernel ||
        statement->resolve.gid_index)
        lookup.hint.sgid = request_source_gid(&run->journal, request);
    if (statement->resolve.kernel) {
        lookup.port = MAX(lookup.port, 1);
        lookup.max_wait_ns = KERNEL_WAIT_NS;
    }
    if (lookup.flags & IBWAY_LOOKUP_QUERY_SA || statement->resolve.kernel) {
        if (lookup.target.type == IBWAY_ADDR_LID)
            lookup.hint.dlid = ibway_addr_lid(&lookup.target);
        else
            lookup.hint.dgid = ibway_addr_gid(&lookup.target);
    }
    return lookup;
}

static void trace_lookup(const struct daemon *daemon, const struct ibway_lookup *lookup)
{
    char text[IBWAY_ADDR_TEXT_SIZE];
    enum ibway_state state = ibway_resolver_state(daemon->resolver, daemon_now(daemon), lookup);

    journal_trace(&daemon->run->journal, daemon->host->name,
                  "a client asks for %s%s, which is in %s",
                  lookup->target.type == IBWAY_ADDR_LID ? "LID " : "",
                  ibway_addr_format(&lookup->target, text), ibway_state_name(state));
}

bool workload_issue(struct run *run, struct request *request)
{
    struct daemon *daemon = &run->daemons[request->source];

    request->issued_ns = fabric_now(run->fabric);
    if (request->target != NO_HOST) {
        const struct fabric_port *port = fabric_host(run->fabric, request->target)->ports;

        request->target_id = request_statement(&run->journal, request)->resolve.by == IBWAY_ADDR_LID
                                 ? port->lid
                                 : ibway_gid_guid(&port->gid);
    }
    if (!run->direct && (!daemon->resolver || daemon->stopping)) {
        request_finish(&run->journal, request, OUTCOME_NOTCONN);
        return false;
    }

    struct ibway_lookup lookup = lookup_of(run, request);

    request->issued = true;
    if (run->direct) {
        direct_lookup(run->direct, daemon->host, &lookup);
        return true;
    }
    lazy_catch_up(run->lazy, daemon, &lookup.target);
    if (run->journal.trace)
        trace_lookup(daemon, &lookup);
    check_lookup(run->checker, daemon->host);
    daemon_step(daemon, &(struct ibway_event){.type = IBWAY_EVENT_LOOKUP, .lookup = &lookup});
    if (request->outcome == OUTCOME_PENDING)
        lazy_follow(run->lazy, daemon, &lookup.target, &request->outcome);
    return true;
}

static void issue_next(struct run *run, struct workload *workload, uint32_t position)
{
    struct request *requests = &workload->requests[(uint64_t)position * workload->each];
    uint32_t *next = &workload->next[position];

    while (*next < workload->each && !workload_issue(run, &requests[(*next)++]))
        ;
}

void workload_resolve(struct run *run, const struct statement *statement)
{
    struct workload *workload = workload_prepare(run, statement, statement->resolve.repeat);
    uint32_t window =
        statement->resolve.window ? MIN(statement->resolve.window, workload->each) : workload->each;

    for (uint32_t position = 0; position < statement->hosts.count; position++)
        for (uint32_t i = 0; i < window; i++)
            issue_next(run, workload, position);
}

static void trace_answer(const struct daemon *daemon, const struct request *request,
                         const struct ibway_answer *answer)
{
    const struct run *run = daemon->run;
    char target[IBWAY_ADDR_TEXT_SIZE], time[DURATION_TEXT_SIZE];
    g_autofree char *detail =
        request->outcome != OUTCOME_OK
            ? g_strdup(daemon->stopping ? "the daemon stopped"
                                        : ibway_cause_info(answer->cause)->reason)
            : g_strdup_printf("LID %u to %u, SL %u, from %s%s%s", answer->path.slid,
                              answer->path.dlid, answer->path.sl, ibway_origin_name(answer->origin),
                              request->unverified ? ", unverified" : "",
                              request->stale ? ", STALE" : "");

    journal_trace(&run->journal, daemon->host->name, "answers %s for %s after %s: %s",
                  outcome_words[request->outcome],
                  request_target_text(&run->journal, request, target),
                  duration_text(request->latency_ns, time), detail);
}

static struct request *request_of(const struct run *run, uint64_t cookie)
{
    uint64_t label = cookie >> 32, index = cookie & UINT32_MAX;

    if (label >= run->scenario->label_count || !run->journal.labels[label].count)
        return NULL;

    const struct workload *workload = &run->journal.labels[label];
    bool connects = workload->statement->type == STATEMENT_CONNECTION;

    return index < workload->count << connects ? &workload->requests[index] : NULL;
}

void workload_on_answer(struct daemon *daemon, const struct ibway_answer *answer)
{
    struct run *run = daemon->run;
    struct request *request = request_of(run, answer->cookie);

    if (!run->direct && !check_answer(run->checker, daemon->host, request, answer))
        return;

    enum outcome outcome = daemon->stopping ? OUTCOME_NOTCONN : outcome_of_status(answer->status);
    struct workload *workload = &run->journal.labels[request->label];

    request->cause = daemon->stopping ? IBWAY_CAUSE_NONE : answer->cause;
    if (outcome == OUTCOME_OK) {
        request->unverified = answer->unverified;
        request_keep_path(request, &answer->path);
    }
    request_finish(&run->journal, request, outcome);
    if (run->journal.trace)
        trace_answer(daemon, request, answer);
    if (request->for_connect)
        run_connection_resolved(
            run, request, daemon->stopping ? IBWAY_NOT_CONNECTED : answer->status, &answer->path);
    else if (workload->statement->resolve.window)
        issue_next(run, workload, (uint32_t)((request - workload->requests) / workload->each));
}
