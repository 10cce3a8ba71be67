/* A queue pair as the server keeps it, and the changes of state that all its transports share. */
#ifndef SIM_LIVE_KERNEL_QP_H
#define SIM_LIVE_KERNEL_QP_H

#include "sim/live/datapath/transfer.h"
#include "sim/live/kernel/context.h"

/* How soon to come back to a queue whose lock was held. */
#define LOCK_RETRY_NS (100 * IBWAY_US)

struct address_handle {
    struct object object;
    struct ib_uverbs_ah_attr address;
    uint32_t pd;
};

struct qp_path {
    struct ib_uverbs_ah_attr address;
    uint16_t pkey_index;
    uint8_t port;
    uint8_t timeout;
    struct fabric_qp *model; /* from RTR on, if the port has a cable */
};

struct group {
    struct ibway_gid mgid;
    uint16_t mlid;
};

/* The state of a UD queue pair, for datagrams.c. */
struct datagram_state {
    uint32_t in_model; /* sends that the model has yet to complete */
    GQueue waiting;    /* packets that arrived while a lock was held */
    struct {
        struct destination destination;
        struct ibway_route to;
        uint32_t qkey;
        uint32_t epoch;
        uint64_t at_ns;
    } last_send;
    struct datagram_route offered; /* its epoch is 0 unless a route has just been found */
};

/* The state of an RC or UC queue pair, for connected.c. */
struct connection_state {
    uint32_t probe;              /* the number of the next probe, or of the one that is out */
    uint64_t timeout_ns;         /* when that one has failed; 0 if none is out */
    unsigned timeouts;           /* in a row */
    uint64_t resume_ns;          /* nothing is sent before this */
    uint64_t not_ready_since_ns; /* when the peer first had no receive for the next send, or 0 */
    uint32_t not_ready_count;    /* which send that is */
    struct route probed;         /* what the last probe found */
    bool has_migrated;
    bool has_received;
};

struct qp {
    struct object object;
    struct sender sender; /* its copy of the record is always current */
    uint64_t user_handle;
    struct ib_uverbs_qp_attr attributes; /* but for the state and the paths */
    struct qp_path primary, alternate;
    GArray *groups;

    /* The send queue, while the server has taken it over. */
    bool taken_over;
    uint32_t acknowledged; /* requests up to here may complete */
    bool has_failed;       /* the last one that was started will complete in error */
    bool draining;
    uint64_t failed_ns; /* when it entered the error state */
    GHashTable *checksums;
    struct fabric_timer timer;
    uint64_t wake_ns;
    struct datagram_state datagrams;
    struct connection_state connection;
};

static inline struct qp_record *qp_record(struct qp *qp)
{
    return &qp->object.record.qp;
}

static inline struct live *qp_live(const struct qp *qp)
{
    return qp->object.kernel->live;
}

static inline struct live_host *qp_host(const struct qp *qp)
{
    return context_process(qp->object.context)->host;
}

/* NULL if there is none. */
struct qp *qp_find(const struct kernel *kernel, uint32_t qpn);
void qp_publish(struct qp *qp);
/* Publishes a change, which ends every route to the queue pair and from it. */
void qp_enter(struct qp *qp, enum ibv_qp_state state);
/* Moves it to the error state for something that no completion of its own would tell. */
void qp_fail(struct qp *qp, enum ibv_event_type event);
void qp_raise(const struct qp *qp, enum ibv_event_type event);
/* Has its timer fire by then. */
void qp_wake(struct qp *qp, uint64_t at_ns);
void qp_wake_after(struct qp *qp, uint64_t ns);

bool qp_receives(const struct qp *qp);
/* Whether a request is posted that may be started now. */
bool qp_has_work(const struct qp *qp);
/* Ends the next request as the outcome says, which must be done or an error. */
void qp_finish(struct qp *qp, enum attempt outcome, uint64_t size);
/* Makes a request that has started complete in error, and stops those after it. */
void qp_fail_request(struct qp *qp, uint32_t count, enum ibv_wc_status status);

/* What a packet that the model has delivered at `port` of `peer` says of the way there. */
struct route qp_route_of(struct qp *qp, struct qp *peer, const struct fabric_packet *packet,
                         struct fabric_port *port);
/* Whether its packets of these kinds would all fare as the last one did. */
bool qp_may_bypass_model(const struct qp *qp, uint32_t kinds);

#endif
