/* The requests of one label, from their issue to their results. */
#ifndef IBWAY_SIM_WORKLOAD_H
#define IBWAY_SIM_WORKLOAD_H

#include "sim/run/run.h"

IBWAY_BEGIN_DECLS

#define NO_HOST UINT32_MAX

struct request {
    uint64_t issued_ns;
    uint64_t latency_ns;
    uint64_t target_id; /* the GUID or LID that the target had when it was asked for */
    struct ibway_gid dgid;
    uint32_t source;
    uint32_t target; /* NO_HOST for a literal */
    uint32_t label;
    uint16_t path[PATH_KEY_COUNT];
    uint8_t outcome; /* enum outcome: OUTCOME_PENDING, OUTCOME_OK or an error */
    uint8_t cause;   /* enum ibway_cause */
    bool issued, stale, unverified;
    bool for_connect; /* a connect's lookup: these follow their label's `count` requests */
};

struct workload {
    const struct statement *statement; /* NULL until its line is reached */
    struct request *requests;          /* by source, then target */
    uint64_t count;
    uint32_t each;  /* requests for each source */
    uint32_t *next; /* for each source, how many it has issued */
};

struct workload_totals {
    uint64_t ok, failed, pending, stale, unverified;
    uint64_t p50_ns, p99_ns, max_ns; /* over those that have completed */
};

/* Lays out the requests of a statement with hosts, targets and a label, and issues none. */
struct workload *workload_prepare(struct run *run, const struct statement *statement,
                                  uint32_t repeat);
void workload_resolve(struct run *run, const struct statement *statement);
/* False if there is no daemon to ask, which completes the request. */
bool workload_issue(struct run *run, struct request *request);
void workload_on_answer(struct daemon *daemon, const struct ibway_answer *answer);
struct workload_totals workload_totals(const struct workload *workload);
/* The source address that a client on this host gives, or NULL for none. */
const struct fabric_address *workload_source(const struct fabric_host *host,
                                             const struct statement *statement,
                                             const struct ibway_addr *target);
void workload_clear(struct workload *workload);

const struct statement *request_statement(const struct run *run, const struct request *request);
struct ibway_addr request_target(const struct run *run, const struct request *request);
/* The target host's name, or the literal. */
const char *request_target_text(const struct run *run, const struct request *request,
                                char text[IBWAY_ADDR_TEXT_SIZE]);
enum outcome outcome_of_status(enum ibway_status status);
void request_keep_path(struct request *request, const struct ibway_path *path);
/* Completes a request that is pending. */
void request_finish(struct run *run, struct request *request, enum outcome outcome);

/* connections.c */
void run_connection_resolved(struct run *run, const struct request *lookup,
                             enum ibway_status status, const struct ibway_path *path);

IBWAY_END_DECLS

#endif
