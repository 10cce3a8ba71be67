/* A connection's life: its states, its timer, the ways it ends, and how long it is remembered. */
#include "engine/base/bytes.h"
#include "engine/cm/internal.h"

/* Peers choose these times, so each has a ceiling. */
#define LONGEST_EXPONENT 22
#define LONGEST_MEMORY_NS (10 * IBWAY_MINUTE)
/* Resending faster than this only floods. */
#define SHORTEST_EXPONENT 8
#define LONGEST_POLL_NS (8 * IBWAY_SECOND)
#define LATEST_MRA_NS (100 * IBWAY_MS)

static void enqueue(struct cm_connection *connection, GQueue *queue)
{
    if (connection->queue)
        g_queue_unlink(connection->queue, &connection->link);
    connection->queue = queue;
    if (queue)
        g_queue_push_tail_link(queue, &connection->link);
}

/* The key may be unset, or by now another connection's. */
static void unindex(GHashTable *index, struct cm_key *key, const struct cm_connection *connection)
{
    if (g_hash_table_lookup(index, key) == connection)
        g_hash_table_remove(index, key);
}

static void detach_qp(struct cm_connection *connection)
{
    if (connection->attached)
        g_hash_table_remove(connection->cm->local_qps, GUINT_TO_POINTER(connection->qp.qpn));
    connection->attached = false;
}

static void connection_free(struct cm_connection *connection)
{
    struct ibway_cm *cm = connection->cm;

    enqueue(connection, NULL);
    ibway_timers_stop(&cm->timers, &connection->timer);
    unindex(cm->remote_ids, &connection->remote_id, connection);
    ibway_handles_remove(&cm->handles, &connection->object);
    cm->status.connections--;
    g_free(connection);
}

/* NULL if the table is full. What is only remembered gives way, or a flood would lock us out. */
struct cm_connection *cm_connection_new(struct ibway_cm *cm)
{
    if (cm->status.connections >= cm->options.max_connections) {
        if (!cm->remembered.head)
            return NULL;
        cm->status.evicted++;
        connection_free(cm->remembered.head->data);
    }

    struct cm_connection *connection = g_new0(struct cm_connection, 1);

    ibway_handles_add(&cm->handles, &connection->object, CM_CONNECTION);
    connection->cm = cm;
    connection->link.data = connection;
    connection->tid = cm_id(connection);
    connection->attributes.receive_psn = ibway_random_next(&cm->random) & 0xffffff;
    cm->status.connections++;
    return connection;
}

static GQueue *queue_for(const struct cm_connection *connection)
{
    struct ibway_cm *cm = connection->cm;

    if (cm_in(connection, STATE(REQ_SENT) | STATE(SIDR_SENT)))
        return connection->peer_to_peer ? &cm->peers : &cm->outgoing;
    return connection->destroyed && cm_in(connection, ENDED) ? &cm->remembered : NULL;
}

/* The timer belongs to the state, so it stops. */
void cm_set_state(struct cm_connection *connection, enum ibway_cm_state state)
{
    struct ibway_cm *cm = connection->cm;

    connection->state = state;
    ibway_timers_stop(&cm->timers, &connection->timer);
    enqueue(connection, queue_for(connection));
    if (cm_in(connection, ENDED | STATE(DREQ_SENT) | STATE(DREQ_RECEIVED)))
        unindex(cm->remote_qps, &connection->remote_qp, connection);
}

void cm_set_timing(struct cm_connection *connection, uint8_t response_timeout, uint8_t packet_life,
                   uint8_t retries)
{
    connection->response_ns =
        ibway_timeout_ns(CLAMP(response_timeout, SHORTEST_EXPONENT, LONGEST_EXPONENT));
    connection->round_trip_ns = 2 * ibway_timeout_ns(MIN(packet_life, LONGEST_EXPONENT));
    connection->retries = retries;
}

void cm_leave_backlog(struct cm_connection *connection)
{
    struct cm_listener *listener =
        ibway_handles_find(&connection->cm->handles, connection->listener, CM_LISTENER);

    if (listener)
        listener->undecided--;
    connection->listener = 0;
}

/* The consumer has a message to answer. If it is slow, an MRA goes out before the peer resends. */
void cm_await_decision(struct cm_connection *connection, enum ibway_cm_state state,
                       uint8_t peer_timeout)
{
    struct ibway_cm *cm = connection->cm;

    cm_set_state(connection, state);
    ibway_timers_set(&cm->timers, &connection->timer,
                     cm->now_ns + MIN(ibway_timeout_ns(peer_timeout) / 2, LATEST_MRA_NS));
}

static enum ibway_cm_subject subject_of(const struct cm_connection *connection)
{
    if (connection->state == IBWAY_CM_REQ_RECEIVED)
        return IBWAY_CM_ABOUT_REQ;
    return connection->state == IBWAY_CM_REP_RECEIVED ? IBWAY_CM_ABOUT_REP : IBWAY_CM_ABOUT_OTHER;
}

void cm_send_mra(struct cm_connection *connection, struct ibway_data data)
{
    struct ibway_cm_message mra = cm_compose(connection, IBWAY_CM_MRA, data);

    mra.subject = subject_of(connection);
    mra.service_timeout = connection->cm->options.service_timeout;
    ibway_timers_stop(&connection->cm->timers, &connection->timer);
    cm_answer(connection, &mra);
}

void cm_send_rej(struct cm_connection *connection, enum ibway_cm_reason reason,
                 struct ibway_data data)
{
    struct ibway_cm_message rej = cm_compose(connection, IBWAY_CM_REJ, data);

    /* Without the peer's ID, this is the one reason by which it can find the connection. */
    rej.reason = connection->state == IBWAY_CM_REQ_SENT ? IBWAY_REJ_TIMEOUT : reason;
    rej.subject = subject_of(connection);
    if (rej.reason == IBWAY_REJ_TIMEOUT) {
        rej.info_size = sizeof(connection->cm->guid);
        ibway_put64(rej.info, connection->cm->guid);
    }
    connection->refused = !connection->active;
    cm_answer(connection, &rej);
    cm_end(connection, connection->state != IBWAY_CM_REQ_RECEIVED || connection->peer_to_peer);
}

void cm_send_dreq(struct cm_connection *connection, struct ibway_data data)
{
    struct ibway_cm_message dreq = cm_compose(connection, IBWAY_CM_DREQ, data);

    dreq.tid = cm_id(connection);
    dreq.qpn = connection->remote_qp.number;
    cm_ask(connection, IBWAY_CM_DREQ_SENT, &dreq);
}

void cm_send_drep(struct cm_connection *connection, struct ibway_data data)
{
    struct ibway_cm_message drep = cm_compose(connection, IBWAY_CM_DREP, data);

    cm_answer(connection, &drep);
    cm_end(connection, true);
}

/*
 * For as long as the peer may still resend, its duplicates must be known for what they are. A REQ's
 * sender may hold an MRA, even one from before we were started.
 */
static uint64_t memory_ns(const struct cm_connection *connection)
{
    uint64_t resending_ns =
        (connection->retries + 4U) * (connection->response_ns + connection->round_trip_ns);

    if (connection->refused)
        resending_ns += ibway_timeout_ns(connection->cm->options.service_timeout);
    return MIN(resending_ns, LONGEST_MEMORY_NS);
}

static void leave_timewait(struct cm_connection *connection)
{
    struct ibway_cm *cm = connection->cm;

    detach_qp(connection);
    cm_set_state(connection, IBWAY_CM_CLOSED);
    ibway_timers_set(&cm->timers, &connection->timer, cm->now_ns + memory_ns(connection));
    cm_report(connection, IBWAY_CM_EVENT_TIMEWAIT_EXIT, NULL);
}

/* Time-wait lets packets drain, so it is skipped for a queue pair that nobody may have sent to. */
void cm_end(struct cm_connection *connection, bool qp_was_exposed)
{
    struct ibway_cm *cm = connection->cm;
    uint8_t exponent = MIN(connection->attributes.primary.ack_timeout, LONGEST_EXPONENT);

    if (!qp_was_exposed) {
        leave_timewait(connection);
        return;
    }
    cm_set_state(connection, IBWAY_CM_TIMEWAIT);
    ibway_timers_set(&cm->timers, &connection->timer, cm->now_ns + ibway_timeout_ns(exponent));
}

/* Ends a connection in any state, in the way that tells the peer. */
void cm_abandon(struct cm_connection *connection, enum ibway_cm_reason reason)
{
    if (cm_in(connection, HANDSHAKE)) {
        cm_send_rej(connection, reason, NO_DATA);
    } else if (cm_in(connection, CONNECTED)) {
        cm_send_dreq(connection, NO_DATA);
    } else if (connection->state == IBWAY_CM_DREQ_RECEIVED) {
        cm_send_drep(connection, NO_DATA);
    } else if (connection->state == IBWAY_CM_SIDR_RECEIVED) {
        struct ibway_cm_message refusal = cm_compose(connection, IBWAY_CM_SIDR_REP, NO_DATA);

        refusal.reason = IBWAY_SIDR_REJECTED;
        cm_answer(connection, &refusal);
        cm_end(connection, false);
    } else if (connection->state == IBWAY_CM_SIDR_SENT) {
        cm_end(connection, false);
    }
}

void cm_release(struct cm_connection *connection)
{
    connection->destroyed = true;
    cm_leave_backlog(connection);
    detach_qp(connection);
    cm_abandon(connection, IBWAY_REJ_CONSUMER);
    if (ibway_timer_running(&connection->timer))
        enqueue(connection, queue_for(connection));
    else
        connection_free(connection);
}

static void give_up(struct cm_connection *connection)
{
    connection->cm->probes[CM_PROBE_GAVE_UP]++;
    if (connection->state == IBWAY_CM_LAP_SENT) {
        cm_set_state(connection, IBWAY_CM_ESTABLISHED);
        cm_report(connection, IBWAY_CM_EVENT_LAP_TIMEOUT, NULL);
        return;
    }
    cm_report(connection, IBWAY_CM_EVENT_TIMEOUT, NULL);
    if (connection->state == IBWAY_CM_DREQ_SENT)
        cm_end(connection, true);
    else
        cm_abandon(connection, IBWAY_REJ_TIMEOUT);
}

/*
 * The specification waits for the response time and two packet lifetimes, which subnet managers
 * set to a second each. We start sooner and double up to that, so that one loss costs little.
 * After an MRA we still ask, as a REJ is only ever repeated for a duplicate; but ever more seldom,
 * as the peer may be slow because it is busy.
 */
void cm_back_off(struct cm_connection *connection)
{
    struct ibway_cm *cm = connection->cm;
    uint64_t longest_ns = connection->response_ns + connection->round_trip_ns;

    if (connection->patience_ns > cm->now_ns + longest_ns)
        longest_ns = MIN(MAX(longest_ns, LONGEST_POLL_NS), connection->patience_ns - cm->now_ns);
    connection->interval_ns = MIN(2 * connection->interval_ns, longest_ns);
    ibway_timers_set(&cm->timers, &connection->timer, cm->now_ns + connection->interval_ns);
}

static void resend(struct cm_connection *connection)
{
    struct ibway_cm *cm = connection->cm;

    if (cm->now_ns >= connection->patience_ns) {
        if (!connection->retries_left) {
            give_up(connection);
            return;
        }
        connection->retries_left--;
    }
    cm_back_off(connection);
    cm->status.resends++;
    cm_transmit(cm, &connection->attributes.primary, connection->question);
}

void cm_on_timer(struct cm_connection *connection)
{
    if (cm_in(connection, DECIDING)) {
        connection->cm->probes[CM_PROBE_MRA_SENT]++;
        cm_send_mra(connection, NO_DATA);
    } else if (connection->state == IBWAY_CM_TIMEWAIT) {
        leave_timewait(connection);
    } else if (connection->state != IBWAY_CM_CLOSED) {
        resend(connection);
    } else if (connection->destroyed) {
        connection_free(connection);
    } else {
        unindex(connection->cm->remote_ids, &connection->remote_id, connection);
    }
}
