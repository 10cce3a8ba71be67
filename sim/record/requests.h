/* The requests of each label, and their results. A request is completed once. */
#ifndef IBWAY_SIM_RECORD_REQUESTS_H
#define IBWAY_SIM_RECORD_REQUESTS_H

#include "sim/record/journal.h"

IBWAY_BEGIN_DECLS

#define NO_HOST UINT32_MAX
/* How long the daemon lets a query of the kernel wait. The kernel itself gives up after 2 s. */
#define KERNEL_WAIT_NS (1500 * IBWAY_MS)

struct request {
    uint64_t issued_ns;
    uint64_t latency_ns;
    uint64_t
        target_id; /* the target's GUID or LID when it was asked for; or its place in `unknown K` */
    struct ibway_gid dgid;
    uint32_t source;
    uint32_t target; /* NO_HOST for a literal */
    uint32_t label;
    uint16_t path[PATH_KEY_COUNT];
    uint8_t outcome; /* enum outcome: OUTCOME_PENDING, OUTCOME_OK or an error */
    uint8_t cause;   /* enum ibway_cause */
    bool issued, stale, unverified;
    bool afresh;      /* a connect's second lookup, which asks the SA for the first one's DGID */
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
    uint64_t p50_ns, p90_ns, p99_ns, p999_ns, max_ns; /* over those that have completed */
    uint64_t span_ns; /* from the first request to the last answer */
};

struct workload_totals workload_totals(const struct workload *workload);
/* The source address that a client on this host gives, or NULL for none. */
const struct fabric_address *workload_source(const struct fabric_host *host,
                                             const struct statement *statement,
                                             const struct ibway_addr *target);

const struct statement *request_statement(const struct journal *journal,
                                          const struct request *request);
/* Whether it bypasses the cache. */
bool request_is_direct(const struct journal *journal, const struct request *request);
/* The user who asks, or IBWAY_OWNER_KERNEL. */
uint32_t request_owner(const struct journal *journal, const struct request *request);
struct ibway_addr request_target(const struct journal *journal, const struct request *request);
/* The entry of its source port's GID table that it names. Past the end, it is a GID of no port. */
struct ibway_gid request_source_gid(const struct journal *journal, const struct request *request);
/* The target host's name, or the literal. */
const char *request_target_text(const struct journal *journal, const struct request *request,
                                char text[IBWAY_ADDR_TEXT_SIZE]);
enum outcome outcome_of_status(enum ibway_status status);
void request_keep_path(struct request *request, const struct ibway_path *path);
/* Completes a request that is pending. */
void request_finish(struct journal *journal, struct request *request, enum outcome outcome);

IBWAY_END_DECLS

#endif
