/* Connections in a run: a real connector on each host, a consumer for it, and their checkers. */
#ifndef IBWAY_SIM_CONNECT_H
#define IBWAY_SIM_CONNECT_H

#include "sim/scenario/scenario.h"

#include <ibway/cm.h>

IBWAY_BEGIN_DECLS

/* No connect takes longer: all its retries, the MRAs that they can buy, and then its memory. */
#define CONNECTION_LIMIT_NS (40 * IBWAY_MINUTE)

/* How a connect or a locate came out. */
struct connection_result {
    bool rejected; /* by the peer; the status then means nothing */
    enum ibway_status status;
    struct ibway_path path; /* on success */
};

/* What the run provides. Each may be called from within any call below. */
struct connection_calls {
    /* Looks the request's target up. Answer once, now or later, with connections_resolved(). */
    void (*resolve)(void *data, uint64_t request, bool afresh);
    /* Once for each connections_begin(). */
    void (*finished)(void *data, uint64_t request, const struct connection_result *result);
    /* A checker has failed; or with a statement, that line has. */
    void (*failed)(void *data, const struct statement *statement, const char *rule,
                   const char *text);
    /* Writes to the trace, unless `text` is NULL. Returns whether there is one. */
    bool (*note)(void *data, const struct fabric_host *host, const char *text);
};

/* NULL if the scenario has no STATEMENT_CONNECTION. Everything is borrowed. */
struct connections *connections_new(struct fabric *fabric, const struct scenario *scenario,
                                    const struct connection_calls *calls, void *data);
/* Call it before fabric_free(). Takes NULL. */
void connections_free(struct connections *connections);

/* Whether the statement's hosts, targets and label make requests, as those of a `resolve` do. */
bool connections_makes_requests(const struct statement *statement);
/* Starts one request of such a statement. */
void connections_begin(struct connections *connections, const struct statement *statement,
                       struct fabric_host *source, const struct ibway_addr *target,
                       uint64_t request);
/* Applies any other STATEMENT_CONNECTION. An error, such as a service in use, is the cause alone.
 */
bool connections_apply(struct connections *connections, const struct statement *statement,
                       GError **error);
void connections_resolved(struct connections *connections, uint64_t request,
                          enum ibway_status status, const struct ibway_path *path);

/*
 * After the run, and with no lookup pending: carries on without faults, and without the fabric,
 * until all is quiet. Then checks that both sides agree, ends every connection, and checks that
 * nothing is left. Takes NULL.
 */
void connections_settle(struct connections *connections);

/* Adds the hits of each of the ibway_cm_probe_count() probes. Takes NULL. */
void connections_add_probes(const struct connections *connections, uint64_t *hits);
/* A hash of every event so far; 0 for NULL. */
uint64_t connections_digest(const struct connections *connections);
/* Appends a CM message's main fields, for the trace. Other bytes add nothing. */
void connections_describe(GString *text, const uint8_t *bytes, size_t size);

IBWAY_END_DECLS

#endif
