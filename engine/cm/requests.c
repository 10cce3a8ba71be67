/* Checks a REQ or a SIDR_REQ, and opens a connection for it. */
#include "engine/cm/requests.h"

#include "engine/cm/output.h"
#include "engine/cm/paths.h"
#include "engine/cm/teardown.h"
#include "engine/cm/timeouts.h"

/* NULL if there is no room. A withdrawn request keeps its place until the consumer lets it go. */
static struct cm_connection *admit(struct ibway_cm *cm, struct cm_listener *listener)
{
    if (listener->undecided >= listener->listen.backlog) {
        cm->probes[CM_PROBE_BACKLOG_FULL]++;
        return NULL;
    }

    struct cm_connection *connection = cm_connection_new(cm);

    if (connection)
        cm_join_backlog(connection, listener);
    return connection;
}

static void refuse(const struct cm_arrival *arrival, unsigned reason)
{
    arrival->cm->status.refused++;
    cm_reply(arrival, arrival->message.kind == IBWAY_CM_SIDR_REQ ? IBWAY_CM_SIDR_REP : IBWAY_CM_REJ,
             reason);
}

bool cm_detect_stale(const struct cm_arrival *arrival)
{
    struct cm_key key = {arrival->message.ca_guid, arrival->message.qpn};
    struct cm_connection *old = g_hash_table_lookup(arrival->cm->remote_qps, &key);

    if (!old)
        return false;
    arrival->cm->probes[CM_PROBE_STALE]++;
    cm_report(old, IBWAY_CM_EVENT_STALE, NULL);
    cm_abandon(old, IBWAY_REJ_STALE);
    return true;
}

void cm_learn_peer(struct cm_connection *connection, const struct cm_arrival *arrival)
{
    const struct ibway_cm_message *message = &arrival->message;
    struct ibway_qp_attributes *attributes = &connection->attributes;

    connection->remote_id = cm_sender_key(arrival, message->ca_guid);
    connection->remote_qp = (struct cm_key){message->ca_guid, message->qpn};
    g_hash_table_insert(arrival->cm->remote_ids, &connection->remote_id, connection);
    g_hash_table_insert(arrival->cm->remote_qps, &connection->remote_qp, connection);
    attributes->send_psn = message->psn;
    attributes->responder_resources = message->initiator_depth;
    attributes->initiator_depth = message->responder_resources;
    attributes->rnr_retry_count = message->rnr_retry_count;
}

static void on_duplicate_req(struct cm_connection *connection, const struct cm_arrival *arrival)
{
    struct ibway_cm *cm = arrival->cm;

    cm->status.duplicates++;
    if (connection->state == IBWAY_CM_REQ_RECEIVED) {
        if (!cm_answer_again(connection, arrival, IBWAY_CM_MRA))
            cm_send_mra(connection, NO_DATA);
    } else if (connection->state == IBWAY_CM_REP_SENT) {
        cm_transmit(cm, &arrival->sender, connection->question);
    } else if (cm_in(connection, ENDED)) {
        cm->probes[CM_PROBE_REQ_AFTER_END]++;
        if (!cm_answer_again(connection, arrival, IBWAY_CM_REJ))
            cm_reply(arrival, IBWAY_CM_REJ, IBWAY_REJ_STALE);
    }
}

/* Fills in the arrival's paths and their routes. Gives the reason to reject, or 0. */
static unsigned check_req(struct cm_arrival *arrival, struct ibway_cm_route *primary,
                          struct ibway_cm_route *alternate)
{
    static const uint8_t reasons[][2] = {
        [CM_PATH_BAD_GID] = {IBWAY_REJ_INVALID_GID, IBWAY_REJ_INVALID_ALTERNATE_GID},
        [CM_PATH_BAD_LID] = {IBWAY_REJ_INVALID_LID, IBWAY_REJ_INVALID_ALTERNATE_LID},
        [CM_PATH_BAD_MTU] = {IBWAY_REJ_INVALID_MTU, IBWAY_REJ_INVALID_MTU},
    };
    const struct ibway_cm_message *req = &arrival->message;
    enum cm_path_fault fault;

    if (req->transport)
        return IBWAY_REJ_INVALID_TRANSPORT;
    arrival->primary = cm_path_from_wire(arrival, &req->primary, req->pkey, req->mtu_code);
    fault = cm_route_of(arrival->cm, &arrival->primary, arrival->packet->qpn, primary);
    if (fault || !cm_has_alternate(req))
        return reasons[fault][0];
    arrival->alternate = cm_path_from_wire(arrival, &req->alternate, req->pkey, req->mtu_code);
    return reasons[cm_route_of(arrival->cm, &arrival->alternate, arrival->packet->qpn, alternate)]
                  [1];
}

/* Our own peer-to-peer connect to the sender, for the same service. */
static struct cm_connection *find_peer(const struct cm_arrival *arrival)
{
    const struct ibway_cm_message *req = &arrival->message;

    for (GList *link = arrival->cm->peers.head; link; link = link->next) {
        struct cm_connection *connection = link->data;

        if (connection->service_id == req->service_id &&
            ibway_gid_equal(&connection->peer_gid, &req->primary.local_gid) &&
            connection->attributes.primary.to.qpn == arrival->packet->qpn &&
            (req->ca_guid != arrival->cm->guid || req->qpn != connection->qp.qpn))
            return connection;
    }
    return NULL;
}

static bool outranks(const struct cm_connection *connection, const struct ibway_cm_message *req)
{
    uint64_t guid = connection->cm->guid;

    return guid != req->ca_guid ? guid > req->ca_guid : connection->qp.qpn > req->qpn;
}

static void take_req(struct cm_connection *connection, const struct cm_arrival *arrival)
{
    const struct ibway_cm_message *req = &arrival->message;

    connection->active = false;
    connection->service_id = req->service_id;
    connection->tid = req->tid;
    connection->attributes.mtu_code = req->mtu_code;
    connection->attributes.retry_count = req->retry_count;
    cm_learn_peer(connection, arrival);
    cm_set_timing(connection, req->local_timeout, ibway_code_of(arrival->primary.packet_life),
                  req->max_retries);
    cm_await_decision(connection, IBWAY_CM_REQ_RECEIVED, req->remote_timeout);
    cm_report(connection, IBWAY_CM_EVENT_REQ, arrival);
}

void cm_on_req(struct cm_arrival *arrival)
{
    struct ibway_cm *cm = arrival->cm;
    struct cm_key key = cm_sender_key(arrival, arrival->message.ca_guid);
    struct cm_connection *connection = g_hash_table_lookup(cm->remote_ids, &key);

    if (connection) {
        on_duplicate_req(connection, arrival);
        return;
    }

    struct ibway_cm_route primary = {0}, alternate = {0};
    struct cm_listener *listener = cm_find_listener(cm, arrival->message.service_id);
    unsigned reason = check_req(arrival, &primary, &alternate);

    if (!reason && cm_detect_stale(arrival))
        reason = IBWAY_REJ_STALE;
    if (reason) {
        refuse(arrival, reason);
        return;
    }

    connection = find_peer(arrival);
    if (connection && outranks(connection, &arrival->message)) {
        /* Ours may have come before the peer was ready for it. Now it is. */
        cm->probes[CM_PROBE_PEER_ACTIVE]++;
        cm_transmit(cm, &connection->attributes.primary, connection->question);
        return;
    }
    if (connection)
        cm->probes[CM_PROBE_PEER_PASSIVE]++;
    else if (listener)
        connection = admit(cm, listener);
    if (!connection) {
        refuse(arrival, listener ? IBWAY_REJ_NO_RESOURCES : IBWAY_REJ_INVALID_SERVICE);
        return;
    }
    connection->attributes.primary = primary;
    connection->attributes.alternate = alternate;
    take_req(connection, arrival);
}

void cm_on_sidr_req(struct cm_arrival *arrival)
{
    struct ibway_cm *cm = arrival->cm;
    const struct ibway_packet *packet = arrival->packet;
    /* It carries no GUID, so the sender is known by its address. */
    uint64_t source = ibway_mix(ibway_mix(packet->slid, ibway_gid_prefix(&packet->sgid)),
                                ibway_gid_guid(&packet->sgid));
    struct cm_key key = cm_sender_key(arrival, source);
    struct cm_connection *connection = g_hash_table_lookup(cm->remote_ids, &key);

    if (connection) {
        cm->status.duplicates++;
        cm_answer_again(connection, arrival, IBWAY_CM_SIDR_REP);
        return;
    }

    struct cm_listener *listener = cm_find_listener(cm, arrival->message.service_id);

    connection = listener ? admit(cm, listener) : NULL;
    if (!connection) {
        refuse(arrival, listener ? IBWAY_SIDR_NO_QP : IBWAY_SIDR_UNSUPPORTED);
        return;
    }
    connection->service_id = arrival->message.service_id;
    connection->tid = arrival->message.tid;
    connection->attributes.primary = arrival->sender;
    connection->remote_id = key;
    g_hash_table_insert(cm->remote_ids, &connection->remote_id, connection);
    /* Nor does it say for how long it will be resent: allow for Linux's 15 times 4 s. */
    cm_set_timing(connection, 20, arrival->port->subnet_timeout, 15);
    cm_set_state(connection, IBWAY_CM_SIDR_RECEIVED);
    cm_report(connection, IBWAY_CM_EVENT_SIDR_REQ, arrival);
}
