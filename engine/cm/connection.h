/*
 * The connection object and its place in the tables. Nothing here sends a message. A connection
 * outlives its consumer's handle for as long as the peer may still resend.
 */
#ifndef IBWAY_CM_CONNECTION_H
#define IBWAY_CM_CONNECTION_H

#include "engine/cm/listeners.h"

#define STATE(name) (1U << IBWAY_CM_##name)
#define CONNECTED (STATE(ESTABLISHED) | STATE(LAP_SENT) | STATE(LAP_RECEIVED))
#define HANDSHAKE (STATE(REQ_SENT) | STATE(REQ_RECEIVED) | STATE(REP_SENT) | STATE(REP_RECEIVED))
#define DECIDING (STATE(REQ_RECEIVED) | STATE(REP_RECEIVED) | STATE(LAP_RECEIVED))
#define ASKING \
    (STATE(REQ_SENT) | STATE(REP_SENT) | STATE(LAP_SENT) | STATE(DREQ_SENT) | STATE(SIDR_SENT))
#define ENDED (STATE(TIMEWAIT) | STATE(CLOSED))
#define ANY_STATE (~0U)

/* Peers choose the timeouts, so each exponent has this ceiling. */
#define CM_LONGEST_EXPONENT 22

struct cm_connection {
    struct object object;
    struct ibway_cm *cm;
    enum ibway_cm_state state;
    uint64_t context;
    ibway_handle listener; /* whose backlog it is on */
    GList link;            /* in `queue`, which is `outgoing`, `peers`, `remembered` or NULL */
    GQueue *queue;

    bool active;
    bool peer_to_peer;
    bool attached;  /* it holds its local QPN */
    bool destroyed; /* the consumer has let it go */
    bool refused;   /* we have rejected the peer's REQ, and it may not have heard */

    uint64_t service_id;
    uint64_t tid; /* of the peer's message that we answer, or of our REQ */
    struct ibway_gid peer_gid;
    struct cm_key remote_id;
    struct cm_key remote_qp;
    struct ibway_cm_qp qp;
    struct ibway_qp_attributes attributes; /* the QPN in its routes is that of the peer's CM */
    struct ibway_cm_route proposed;
    uint32_t laps_sent;
    uint32_t lap_tid; /* of the last LAP received, with a hash of it; 0 before the first */
    uint64_t lap_hash;

    /* The one timer resends, sends an MRA, or ends a wait, as the state says. */
    struct ibway_timer timer;
    uint64_t response_ns;
    uint64_t round_trip_ns;
    uint64_t interval_ns;
    uint64_t mra_until_ns; /* until when an MRA lets us resend without counting; 0 before one */
    uint8_t retries;
    uint8_t retries_left;
    uint8_t retries_at_mra;

    uint8_t question[IBWAY_MAD_SIZE]; /* resent until it is answered */
    uint8_t answer[IBWAY_MAD_SIZE];   /* sent again for each duplicate */
};

static inline bool cm_in(const struct cm_connection *connection, unsigned states)
{
    return 1U << connection->state & states;
}

static inline uint32_t cm_id(const struct cm_connection *connection)
{
    return (uint32_t)connection->object.handle;
}

/*
 * NULL if the table is full. A connection that is only remembered is evicted to make room, since
 * a flood of requests would otherwise fill the table.
 */
struct cm_connection *cm_connection_new(struct ibway_cm *cm);
/* It must hold no queue pair, and be on no backlog. */
void cm_connection_free(struct cm_connection *connection);
/* Also stops the timer, whose meaning depends on the state. */
void cm_set_state(struct cm_connection *connection, enum ibway_cm_state state);
/* Moves it to the end of the queue that its state calls for. */
void cm_requeue(struct cm_connection *connection);
void cm_set_timing(struct cm_connection *connection, uint8_t response_timeout, uint8_t packet_life,
                   uint8_t retries);
/* From now on, a message with the peer's communication ID is no duplicate. */
void cm_forget_remote_id(struct cm_connection *connection);

/* The queue pair must have passed ibway_cm_check_qp(). */
void cm_attach_qp(struct cm_connection *connection, const struct ibway_cm_qp *qp);
/* Does nothing if it holds none. */
void cm_detach_qp(struct cm_connection *connection);
/* The backlog must have room, and the connection must be on no other. */
void cm_join_backlog(struct cm_connection *connection, struct cm_listener *listener);
/* Does nothing if it is on none. */
void cm_leave_backlog(struct cm_connection *connection);

#endif
