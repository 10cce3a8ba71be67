/* Joins sim/connect to a run: its requests have labels, and its lookups go to the daemons. */
#include "sim/run/connections.h"

#include "sim/connect/connect.h"
#include "sim/run/workload.h"

#include <string.h>

static struct request *request_at(const struct run *run, uint64_t number)
{
    return &run->journal.labels[number >> 32].requests[number & UINT32_MAX];
}

static uint64_t number_of(const struct run *run, const struct request *request)
{
    return (uint64_t)request->label << 32 |
           (uint64_t)(request - run->journal.labels[request->label].requests);
}

static struct request *lookup_for(const struct run *run, struct request *request)
{
    return request + run->journal.labels[request->label].count;
}

static void resolve(void *data, uint64_t number, bool afresh)
{
    struct run *run = data;
    struct request *lookup = lookup_for(run, request_at(run, number));

    lookup->outcome = OUTCOME_PENDING;
    lookup->afresh = afresh;
    if (!workload_issue(run, lookup))
        connections_resolved(run->connections, number, IBWAY_NOT_CONNECTED, NULL);
}

void run_connection_resolved(struct run *run, const struct request *lookup,
                             enum ibway_status status, const struct ibway_path *path)
{
    connections_resolved(run->connections,
                         number_of(run, lookup - run->journal.labels[lookup->label].count), status,
                         path);
}

static void finished(void *data, uint64_t number, const struct connection_result *result)
{
    struct run *run = data;
    struct request *request = request_at(run, number);
    const struct request *lookup = lookup_for(run, request);
    enum outcome outcome = result->rejected ? OUTCOME_REJECTED : outcome_of_status(result->status);

    request->cause = lookup->afresh ? IBWAY_CAUSE_NONE : lookup->cause;
    if (outcome == OUTCOME_OK) {
        request->stale = lookup->stale;
        request_keep_path(request, &result->path);
    }
    request_finish(&run->journal, request, outcome);
}

static void failed(void *data, const struct statement *statement, const char *rule,
                   const char *text)
{
    struct run *run = data;

    journal_fail(&run->journal, statement ? statement->line : 0, rule, "%s", text);
}

static bool note(void *data, const struct fabric_host *host, const char *text)
{
    struct run *run = data;

    if (text)
        journal_trace(&run->journal, host->name, "%s", text);
    return run->journal.trace != NULL;
}

void run_open_connections(struct run *run)
{
    static const struct connection_calls calls = {resolve, finished, failed, note};

    run->connections = connections_new(run->fabric, run->scenario, &calls, run);
}

bool run_connection_statement(struct run *run, const struct statement *statement, GError **error)
{
    if (!connections_makes_requests(statement))
        return connections_apply(run->connections, statement, error);

    struct workload *workload = workload_prepare(run, statement, 1);

    workload->requests = g_renew(struct request, workload->requests, 2 * workload->count);
    memcpy(workload->requests + workload->count, workload->requests,
           workload->count * sizeof(struct request));
    for (uint64_t i = 0; i < workload->count; i++) {
        struct request *request = &workload->requests[i];
        struct ibway_addr target = request_target(&run->journal, request);

        lookup_for(run, request)->for_connect = true;
        request->issued = true;
        connections_begin(run->connections, statement, fabric_host(run->fabric, request->source),
                          &target, number_of(run, request));
    }
    return true;
}
