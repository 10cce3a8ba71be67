/* Joins sim/connect to a run: its requests have labels, and its lookups go to the daemons. */
#include "sim/connect/connect.h"
#include "sim/run/workload.h"

#include <string.h>

static struct request *request_at(const struct run *run, uint64_t number)
{
    return &run->labels[number >> 32].requests[number & UINT32_MAX];
}

static uint64_t number_of(const struct run *run, const struct request *request)
{
    return (uint64_t)request->label << 32 |
           (uint64_t)(request - run->labels[request->label].requests);
}

static struct request *lookup_for(const struct run *run, struct request *request)
{
    return request + run->labels[request->label].count;
}

static void resolve(void *run, uint64_t number)
{
    if (!workload_issue(run, lookup_for(run, request_at(run, number))))
        connections_resolved(((struct run *)run)->connections, number, IBWAY_NOT_CONNECTED, NULL);
}

void run_connection_resolved(struct run *run, const struct request *lookup,
                             enum ibway_status status, const struct ibway_path *path)
{
    connections_resolved(run->connections,
                         number_of(run, lookup - run->labels[lookup->label].count), status, path);
}

static void finished(void *run, uint64_t number, const struct connection_result *result)
{
    struct request *request = request_at(run, number);
    const struct request *lookup = lookup_for(run, request);
    enum outcome outcome = result->rejected ? OUTCOME_REJECTED : outcome_of_status(result->status);

    request->cause = lookup->cause;
    if (outcome == OUTCOME_OK) {
        request->stale = lookup->stale;
        request_keep_path(request, &result->path);
    }
    request_finish(run, request, outcome);
}

static void failed(void *run, const struct statement *statement, const char *rule, const char *text)
{
    run_fail(run, statement ? statement->line : 0, rule, "%s", text);
}

static bool note(void *run, const struct fabric_host *host, const char *text)
{
    if (text)
        run_trace(run, host->name, "%s", text);
    return ((const struct run *)run)->trace != NULL;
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
        struct ibway_addr target = request_target(run, request);

        lookup_for(run, request)->for_connect = true;
        request->issued = true;
        connections_begin(run->connections, statement, fabric_host(run->fabric, request->source),
                          &target, number_of(run, request));
    }
    return true;
}
