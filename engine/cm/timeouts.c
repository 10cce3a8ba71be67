/* Resends, automatic MRAs, and the end of time-wait. */
#include "engine/cm/timeouts.h"

#include "engine/cm/output.h"
#include "engine/cm/teardown.h"

#define LONGEST_POLL_NS (8 * IBWAY_SECOND)
#define LATEST_MRA_NS (100 * IBWAY_MS)

void cm_await_decision(struct cm_connection *connection, enum ibway_cm_state state,
                       uint8_t peer_timeout)
{
    struct ibway_cm *cm = connection->cm;

    cm_set_state(connection, state);
    g_assert(cm_in(connection, DECIDING));
    ibway_timers_set(&cm->timers, &connection->timer,
                     cm->now_ns + MIN(ibway_timeout_ns(peer_timeout) / 2, LATEST_MRA_NS));
}

void cm_send_mra(struct cm_connection *connection, struct ibway_data data)
{
    struct ibway_cm_message mra = cm_compose(connection, IBWAY_CM_MRA, data);

    mra.subject = cm_subject_of(connection);
    mra.service_timeout = connection->cm->options.service_timeout;
    ibway_timers_stop(&connection->cm->timers, &connection->timer);
    cm_answer(connection, &mra);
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

    if (connection->mra_until_ns > cm->now_ns + longest_ns)
        longest_ns = MIN(MAX(longest_ns, LONGEST_POLL_NS), connection->mra_until_ns - cm->now_ns);
    connection->interval_ns = MIN(2 * connection->interval_ns, longest_ns);
    ibway_timers_set(&cm->timers, &connection->timer, cm->now_ns + connection->interval_ns);
}

static void resend(struct cm_connection *connection)
{
    struct ibway_cm *cm = connection->cm;

    g_assert(cm_in(connection, ASKING));

    if (cm->now_ns >= connection->mra_until_ns) {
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
        cm_leave_timewait(connection);
    } else if (connection->state != IBWAY_CM_CLOSED) {
        resend(connection);
    } else if (connection->destroyed) {
        cm_connection_free(connection);
    } else {
        cm_forget_remote_id(connection);
    }
}
