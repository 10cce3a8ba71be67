/* Matches a message to its connection, and holds the table of what each does in each state. */
#include "engine/cm/receive.h"

#include "engine/base/bytes.h"
#include "engine/cm/output.h"
#include "engine/cm/paths.h"
#include "engine/cm/requests.h"
#include "engine/cm/teardown.h"
#include "engine/cm/timeouts.h"

#define ROUTED_HOP_LIMIT 64

static void on_duplicate(struct cm_connection *connection, struct cm_arrival *arrival)
{
    (void)connection;
    arrival->cm->status.duplicates++;
}

/* The timeout that we sent allowed for our own adapter's delay; the peer's is the one that counts.
 */
static void allow_for_peer(struct ibway_cm_route *route, uint8_t ack_delay)
{
    if (route->port)
        route->ack_timeout = cm_ack_timeout(ack_delay, route->ack_timeout - 1);
}

static void on_rep(struct cm_connection *connection, struct cm_arrival *arrival)
{
    struct ibway_cm *cm = arrival->cm;
    const struct ibway_cm_message *rep = &arrival->message;
    struct cm_key key = cm_sender_key(arrival, rep->ca_guid);
    unsigned reason = 0;

    if (g_hash_table_lookup(cm->remote_ids, &key))
        reason = IBWAY_REJ_DUPLICATE_ID;
    else if (cm_detect_stale(arrival))
        reason = IBWAY_REJ_STALE;
    if (reason) {
        cm->status.refused++;
        connection->remote_id.number = rep->local_id;
        cm_set_state(connection, IBWAY_CM_REP_RECEIVED);
        cm_report(connection, IBWAY_CM_EVENT_STALE, NULL);
        cm_send_rej(connection, reason, NO_DATA);
        return;
    }
    cm_learn_peer(connection, arrival);
    if (rep->failover)
        connection->attributes.alternate = (struct ibway_cm_route){0};
    allow_for_peer(&connection->attributes.primary, rep->ack_delay);
    allow_for_peer(&connection->attributes.alternate, rep->ack_delay);
    cm_await_decision(connection, IBWAY_CM_REP_RECEIVED, cm->options.response_timeout);
    cm_report(connection, IBWAY_CM_EVENT_REP, arrival);
}

/* The peer asks again while the consumer is still deciding. */
static void on_duplicate_while_deciding(struct cm_connection *connection,
                                        struct cm_arrival *arrival)
{
    arrival->cm->status.duplicates++;
    if (ibway_timer_running(&connection->timer))
        cm_send_mra(connection, NO_DATA);
    else
        cm_answer_again(connection, arrival, IBWAY_CM_MRA);
}

static void on_rep_again(struct cm_connection *connection, struct cm_arrival *arrival)
{
    arrival->cm->status.duplicates++;
    cm_answer_again(connection, arrival, IBWAY_CM_RTU);
}

static void on_rep_after_end(struct cm_connection *connection, struct cm_arrival *arrival)
{
    arrival->cm->status.wrong_state++;
    arrival->cm->probes[CM_PROBE_REP_AFTER_END]++;
    if (!cm_answer_again(connection, arrival, IBWAY_CM_REJ))
        cm_reply(arrival, IBWAY_CM_REJ, IBWAY_REJ_STALE);
}

static void on_rtu(struct cm_connection *connection, struct cm_arrival *arrival)
{
    cm_set_state(connection, IBWAY_CM_ESTABLISHED);
    cm_report(connection, IBWAY_CM_EVENT_RTU, arrival);
}

/* Every LAP of a connection has the same IDs, so only the transaction tells their answers apart. */
static bool answers_our_lap(const struct cm_connection *connection,
                            const struct cm_arrival *arrival)
{
    return (uint32_t)arrival->message.tid == cm_id(connection) + connection->laps_sent;
}

static bool acknowledges_question(const struct cm_connection *connection,
                                  const struct cm_arrival *arrival)
{
    uint8_t subject = arrival->message.subject;

    if (connection->state == IBWAY_CM_LAP_SENT)
        return subject == IBWAY_CM_ABOUT_OTHER && answers_our_lap(connection, arrival);
    return subject ==
           (connection->state == IBWAY_CM_REQ_SENT ? IBWAY_CM_ABOUT_REQ : IBWAY_CM_ABOUT_REP);
}

/* Each extension after the first costs a retry, so a peer that never decides is given up too. */
static void on_mra(struct cm_connection *connection, struct cm_arrival *arrival)
{
    struct ibway_cm *cm = arrival->cm;

    if (!acknowledges_question(connection, arrival)) {
        cm->status.wrong_state++;
        return;
    }
    if (connection->mra_until_ns)
        cm->status.duplicates++;
    else
        cm_report(connection, IBWAY_CM_EVENT_MRA, arrival);
    if (connection->mra_until_ns && connection->retries_left == connection->retries_at_mra)
        return;
    cm->probes[CM_PROBE_MRA_WAIT]++;
    connection->retries_at_mra = connection->retries_left;
    connection->mra_until_ns =
        cm->now_ns + connection->round_trip_ns + ibway_timeout_ns(arrival->message.service_timeout);
    connection->interval_ns = MAX(connection->interval_ns, connection->round_trip_ns);
    cm_back_off(connection);
}

static void on_rej(struct cm_connection *connection, struct cm_arrival *arrival)
{
    bool unanswered = connection->state == IBWAY_CM_REQ_SENT;

    /* A peer that has not yet made its own connect knows no such service. */
    if (unanswered && connection->peer_to_peer &&
        arrival->message.reason == IBWAY_REJ_INVALID_SERVICE)
        return;
    if (connection->state == IBWAY_CM_REQ_RECEIVED)
        arrival->cm->probes[CM_PROBE_WITHDRAWN]++;
    cm_report(connection, IBWAY_CM_EVENT_REJ, arrival);
    cm_end(connection, !unanswered || arrival->message.reason == IBWAY_REJ_STALE);
}

static void on_dreq(struct cm_connection *connection, struct cm_arrival *arrival)
{
    struct ibway_cm *cm = arrival->cm;

    if (arrival->message.qpn != connection->qp.qpn) {
        cm->status.unmatched++;
        return;
    }
    cm->probes[CM_PROBE_DREQ_BEFORE_RTU] += connection->state == IBWAY_CM_REP_SENT;
    cm->probes[CM_PROBE_CROSSED_DREQS] += connection->state == IBWAY_CM_DREQ_SENT;
    connection->tid = arrival->message.tid;
    /* If the peer's address has changed, this is the only way that the DREP can reach it. */
    arrival->sender.ack_timeout = connection->attributes.primary.ack_timeout;
    connection->attributes.primary = arrival->sender;
    cm_set_state(connection, IBWAY_CM_DREQ_RECEIVED);
    cm_report(connection, IBWAY_CM_EVENT_DREQ, arrival);
    if (connection->destroyed)
        cm_send_drep(connection, NO_DATA);
}

static void on_dreq_after_end(struct cm_connection *connection, struct cm_arrival *arrival)
{
    arrival->cm->status.duplicates++;
    if (!cm_answer_again(connection, arrival, IBWAY_CM_DREP))
        cm_reply(arrival, IBWAY_CM_DREP, 0);
}

static void on_drep(struct cm_connection *connection, struct cm_arrival *arrival)
{
    cm_report(connection, IBWAY_CM_EVENT_DREP, arrival);
    cm_end(connection, true);
}

static uint64_t hash_of(const struct ibway_packet *packet)
{
    uint64_t hash = 0;

    for (size_t at = 24; at < IBWAY_MAD_SIZE; at += 8)
        hash = ibway_mix(hash, ibway_get64(packet->bytes + at));
    return hash | 1;
}

static bool same_route(const struct ibway_cm_route *a, const struct ibway_cm_route *b)
{
    return a->port == b->port && a->sgid_index == b->sgid_index && a->to.dlid == b->to.dlid &&
           a->to.path_bits == b->to.path_bits && a->to.sl == b->to.sl &&
           a->to.flow_label == b->to.flow_label && ibway_gid_equal(&a->to.dgid, &b->to.dgid);
}

static enum ibway_apr_status check_lap(const struct cm_connection *connection,
                                       struct cm_arrival *arrival, struct ibway_cm_route *route)
{
    static const uint8_t statuses[] = {
        [CM_PATH_BAD_GID] = IBWAY_APR_INVALID_GID,
        [CM_PATH_BAD_LID] = IBWAY_APR_INVALID_LID,
        [CM_PATH_BAD_MTU] = IBWAY_APR_REJECTED,
    };
    const struct ibway_cm_route *primary = &connection->attributes.primary;
    enum cm_path_fault fault;

    if (arrival->message.qpn != connection->qp.qpn)
        return IBWAY_APR_INVALID_QPN;
    arrival->alternate = cm_path_from_wire(arrival, &arrival->message.alternate, primary->pkey,
                                           connection->attributes.mtu_code);
    fault = cm_route_of(arrival->cm, &arrival->alternate, primary->to.qpn, route);
    if (fault)
        return statuses[fault];
    return same_route(route, primary) ? IBWAY_APR_IS_CURRENT : IBWAY_APR_LOADED;
}

/* Our own LAPs count up, which exposes a late one. Linux gives all of its own the same number. */
static void on_lap(struct cm_connection *connection, struct cm_arrival *arrival)
{
    struct ibway_cm *cm = arrival->cm;
    uint64_t hash = hash_of(arrival->packet);
    int32_t newer = (int32_t)((uint32_t)arrival->message.tid - connection->lap_tid);
    bool again = !newer && hash == connection->lap_hash;

    cm->probes[CM_PROBE_LAP_AGAIN] += again;
    if (again && connection->state == IBWAY_CM_LAP_RECEIVED) {
        on_duplicate_while_deciding(connection, arrival);
    } else if (again || (connection->lap_hash && newer < 0)) {
        cm->status.duplicates++;
        if (again)
            cm_answer_again(connection, arrival, IBWAY_CM_APR);
    } else if (connection->state == IBWAY_CM_LAP_RECEIVED) {
        cm->status.wrong_state++;
    } else {
        enum ibway_apr_status status = check_lap(connection, arrival, &connection->proposed);

        if (status != IBWAY_APR_LOADED) {
            cm->status.refused++;
            cm_reply(arrival, IBWAY_CM_APR, status);
            return;
        }
        connection->tid = arrival->message.tid;
        connection->lap_tid = (uint32_t)arrival->message.tid;
        connection->lap_hash = hash;
        cm_await_decision(connection, IBWAY_CM_LAP_RECEIVED, arrival->message.remote_timeout);
        cm_report(connection, IBWAY_CM_EVENT_LAP, arrival);
    }
}

static void on_apr(struct cm_connection *connection, struct cm_arrival *arrival)
{
    if (!answers_our_lap(connection, arrival)) {
        arrival->cm->status.duplicates++;
        return;
    }
    if (arrival->message.reason == IBWAY_APR_LOADED)
        connection->attributes.alternate = connection->proposed;
    cm_set_state(connection, IBWAY_CM_ESTABLISHED);
    cm_report(connection, IBWAY_CM_EVENT_APR, arrival);
}

static void on_sidr_rep(struct cm_connection *connection, struct cm_arrival *arrival)
{
    cm_report(connection, IBWAY_CM_EVENT_SIDR_REP, arrival);
    cm_end(connection, false);
}

#define ENDING (STATE(DREQ_SENT) | STATE(DREQ_RECEIVED) | ENDED)

/* A message with no row for the connection's state is counted and dropped. */
static const struct transition {
    enum ibway_cm_kind kind;
    unsigned states;
    void (*handle)(struct cm_connection *connection, struct cm_arrival *arrival);
} transitions[] = {
    {IBWAY_CM_REP, STATE(REQ_SENT), on_rep},
    {IBWAY_CM_REP, STATE(REP_RECEIVED), on_duplicate_while_deciding},
    {IBWAY_CM_REP, CONNECTED | STATE(DREQ_SENT), on_rep_again},
    {IBWAY_CM_REP, ENDED, on_rep_after_end},
    {IBWAY_CM_RTU, STATE(REP_SENT), on_rtu},
    {IBWAY_CM_RTU, CONNECTED | ENDING, on_duplicate},
    {IBWAY_CM_MRA, STATE(REQ_SENT) | STATE(REP_SENT) | STATE(LAP_SENT), on_mra},
    {IBWAY_CM_REJ, HANDSHAKE | CONNECTED | STATE(DREQ_SENT), on_rej},
    {IBWAY_CM_REJ, ENDED, on_duplicate},
    {IBWAY_CM_DREQ, CONNECTED | STATE(REP_SENT) | STATE(DREQ_SENT), on_dreq},
    {IBWAY_CM_DREQ, STATE(DREQ_RECEIVED), on_duplicate},
    {IBWAY_CM_DREQ, ENDED, on_dreq_after_end},
    {IBWAY_CM_DREP, STATE(DREQ_SENT), on_drep},
    {IBWAY_CM_DREP, ENDING, on_duplicate},
    {IBWAY_CM_LAP, STATE(ESTABLISHED) | STATE(LAP_RECEIVED), on_lap},
    {IBWAY_CM_APR, STATE(LAP_SENT), on_apr},
    {IBWAY_CM_APR, STATE(ESTABLISHED), on_duplicate},
    {IBWAY_CM_SIDR_REP, STATE(SIDR_SENT), on_sidr_rep},
    {IBWAY_CM_SIDR_REP, ENDED, on_duplicate},
};

static struct cm_connection *match(const struct cm_arrival *arrival)
{
    const struct ibway_cm_message *message = &arrival->message;
    struct cm_connection *connection;

    /* A peer that gives up before our REP does not know our ID, and names its adapter instead. */
    if (message->kind == IBWAY_CM_REJ && !message->remote_id) {
        struct cm_key key = cm_sender_key(arrival, ibway_get64(message->info));

        return message->reason == IBWAY_REJ_TIMEOUT
                   ? g_hash_table_lookup(arrival->cm->remote_ids, &key)
                   : NULL;
    }
    connection = ibway_handles_find_id(&arrival->cm->handles, message->remote_id, CM_CONNECTION);
    if (connection && connection->remote_id.number &&
        connection->remote_id.number != message->local_id)
        return NULL;
    return connection;
}

/* These senders would otherwise resend until they time out. */
static void on_unmatched(const struct cm_arrival *arrival)
{
    arrival->cm->status.unmatched++;
    if (arrival->message.kind == IBWAY_CM_REP) {
        cm_reply(arrival, IBWAY_CM_REJ, IBWAY_REJ_INVALID_ID);
    } else if (arrival->message.kind == IBWAY_CM_LAP) {
        cm_reply(arrival, IBWAY_CM_APR, IBWAY_APR_INVALID_ID);
    } else if (arrival->message.kind == IBWAY_CM_DREQ) {
        arrival->cm->probes[CM_PROBE_UNKNOWN_DREQ]++;
        cm_reply(arrival, IBWAY_CM_DREP, 0);
    }
}

static void dispatch(struct cm_arrival *arrival)
{
    struct cm_connection *connection = match(arrival);

    if (!connection) {
        on_unmatched(arrival);
        return;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(transitions); i++) {
        if (transitions[i].kind == arrival->message.kind &&
            cm_in(connection, transitions[i].states)) {
            transitions[i].handle(connection, arrival);
            return;
        }
    }
    arrival->cm->status.wrong_state++;
}

static void on_other_version(const struct cm_arrival *arrival)
{
    arrival->cm->status.malformed++;
    if (arrival->message.kind == IBWAY_CM_REQ)
        cm_reply(arrival, IBWAY_CM_REJ, IBWAY_REJ_INVALID_VERSION);
    else if (arrival->message.kind == IBWAY_CM_SIDR_REQ)
        cm_reply(arrival, IBWAY_CM_SIDR_REP, IBWAY_SIDR_INVALID_VERSION);
}

void cm_receive(struct ibway_cm *cm, const struct ibway_cm_input *input)
{
    const struct ibway_packet *packet = &input->packet;
    struct cm_arrival arrival = {.cm = cm, .port = cm_port(cm, input->port), .packet = packet};

    if (!arrival.port || input->pkey_index >= arrival.port->pkey_count) {
        cm->status.unmatched++;
        return;
    }
    if (!ibway_cm_decode(&arrival.message, packet->bytes, packet->size)) {
        cm->status.malformed++;
        return;
    }
    cm->status.received[arrival.message.kind - IBWAY_CM_REQ]++;
    arrival.sender = (struct ibway_cm_route){
        .to = {.dgid = packet->sgid,
               .qpn = packet->qpn,
               .dlid = packet->slid,
               .sl = packet->sl,
               .path_bits = packet->path_bits,
               .hop_limit = ROUTED_HOP_LIMIT},
        .pkey = arrival.port->pkeys[input->pkey_index],
        .pkey_index = input->pkey_index,
        .port = input->port,
    };

    if (arrival.message.class_version != IBWAY_CM_CLASS_VERSION)
        on_other_version(&arrival);
    else if (arrival.message.kind == IBWAY_CM_REQ)
        cm_on_req(&arrival);
    else if (arrival.message.kind == IBWAY_CM_SIDR_REQ)
        cm_on_sidr_req(&arrival);
    else
        dispatch(&arrival);
}
