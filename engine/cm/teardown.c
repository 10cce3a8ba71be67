/* The ways in which a connection ends, and how long it is remembered afterwards. */
#include "engine/cm/teardown.h"

#include "engine/base/bytes.h"
#include "engine/cm/output.h"

#define LONGEST_DUPLICATE_WINDOW_NS (10 * IBWAY_MINUTE)

void cm_send_rej(struct cm_connection *connection, enum ibway_cm_reason reason,
                 struct ibway_data data)
{
    struct ibway_cm_message rej = cm_compose(connection, IBWAY_CM_REJ, data);

    /* Without the peer's ID, this is the one reason by which it can find the connection. */
    rej.reason = connection->state == IBWAY_CM_REQ_SENT ? IBWAY_REJ_TIMEOUT : reason;
    rej.subject = cm_subject_of(connection);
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
 * A closed connection is kept for as long as the peer may resend, so that its duplicates are not
 * taken for new requests. A rejected peer may be waiting on an MRA, even one that an earlier
 * process sent, and then resends for longer.
 */
static uint64_t duplicate_window_ns(const struct cm_connection *connection)
{
    uint64_t resending_ns =
        (connection->retries + 4U) * (connection->response_ns + connection->round_trip_ns);

    if (connection->refused)
        resending_ns += ibway_timeout_ns(connection->cm->options.service_timeout);
    return MIN(resending_ns, LONGEST_DUPLICATE_WINDOW_NS);
}

void cm_leave_timewait(struct cm_connection *connection)
{
    struct ibway_cm *cm = connection->cm;

    cm_detach_qp(connection);
    cm_set_state(connection, IBWAY_CM_CLOSED);
    ibway_timers_set(&cm->timers, &connection->timer, cm->now_ns + duplicate_window_ns(connection));
    cm_report(connection, IBWAY_CM_EVENT_TIMEWAIT_EXIT, NULL);
}

void cm_end(struct cm_connection *connection, bool qp_was_exposed)
{
    struct ibway_cm *cm = connection->cm;
    uint8_t exponent = MIN(connection->attributes.primary.ack_timeout, CM_LONGEST_EXPONENT);

    if (!qp_was_exposed) {
        cm_leave_timewait(connection);
        return;
    }
    cm_set_state(connection, IBWAY_CM_TIMEWAIT);
    ibway_timers_set(&cm->timers, &connection->timer, cm->now_ns + ibway_timeout_ns(exponent));
}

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
    g_assert(!connection->destroyed);

    connection->destroyed = true;
    cm_leave_backlog(connection);
    cm_detach_qp(connection);
    cm_abandon(connection, IBWAY_REJ_CONSUMER);
    if (ibway_timer_running(&connection->timer))
        cm_requeue(connection);
    else
        cm_connection_free(connection);
}
