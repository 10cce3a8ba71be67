/* What a consumer does with a connection. Each call checks everything before it changes anything.
 */
#include "engine/cm/output.h"
#include "engine/cm/paths.h"
#include "engine/cm/teardown.h"
#include "engine/cm/timeouts.h"

#define MAX_QPN 0xffffff
#define MAX_RETRY_COUNT 7

enum ibway_cm_error ibway_cm_check_data(enum ibway_cm_kind kind, struct ibway_data data)
{
    if (data.size > ibway_cm_data_size(kind))
        return IBWAY_CM_DATA_TOO_LONG;
    return data.size && !data.bytes ? IBWAY_CM_INVALID : IBWAY_CM_OK;
}

static enum ibway_cm_error find(const struct ibway_cm *cm, ibway_handle handle, unsigned states,
                                struct cm_connection **found)
{
    struct cm_connection *connection = ibway_handles_find(&cm->handles, handle, CM_CONNECTION);

    *found = connection;
    if (!connection || connection->destroyed)
        return IBWAY_CM_STALE_HANDLE;
    if (cm_in(connection, states))
        return IBWAY_CM_OK;
    return connection->listener && cm_in(connection, ENDED) ? IBWAY_CM_WITHDRAWN
                                                            : IBWAY_CM_WRONG_STATE;
}

/* Starts a call that sends a message of this kind. */
static enum ibway_cm_error begin(struct ibway_cm *cm, uint64_t now_ns, ibway_handle handle,
                                 unsigned states, enum ibway_cm_kind kind, struct ibway_data data,
                                 struct cm_connection **connection)
{
    enum ibway_cm_error error = find(cm, handle, states, connection);

    cm->now_ns = now_ns;
    return error ? error : ibway_cm_check_data(kind, data);
}

enum ibway_cm_state ibway_cm_state_of(const struct ibway_cm *cm, ibway_handle handle)
{
    struct cm_connection *connection;

    return find(cm, handle, ANY_STATE, &connection) ? IBWAY_CM_GONE : connection->state;
}

enum ibway_cm_error ibway_cm_check_qp(const struct ibway_cm *cm, const struct ibway_cm_qp *qp)
{
    if (qp->qpn <= IBWAY_GSI_QPN || qp->qpn >= MAX_QPN || qp->retry_count > MAX_RETRY_COUNT ||
        qp->rnr_retry_count > MAX_RETRY_COUNT)
        return IBWAY_CM_INVALID;
    return g_hash_table_lookup(cm->local_qps, GUINT_TO_POINTER(qp->qpn)) ? IBWAY_CM_QP_BUSY
                                                                         : IBWAY_CM_OK;
}

/* The path as an alternate, which shares the connection's partition and MTU. */
static bool route_alternate(const struct ibway_cm *cm, const struct ibway_path *path,
                            const struct ibway_cm_route *primary, uint8_t mtu_code,
                            struct ibway_cm_route *route)
{
    struct ibway_path narrowed = *path;

    narrowed.mtu = ibway_exactly(mtu_code);
    return ibway_same_partition(path->pkey, primary->pkey) &&
           ibway_code_of(path->mtu) >= mtu_code && cm_path_to_wire(path, 0).local_lid &&
           cm_route_of(cm, &narrowed, primary->to.qpn, route) == CM_PATH_GOOD;
}

static struct ibway_cm_wire_path offer_path(const struct ibway_cm *cm,
                                            const struct ibway_path *path)
{
    return cm_path_to_wire(path,
                           cm_ack_timeout(cm->options.ack_delay, ibway_code_of(path->packet_life)));
}

/* What a REQ and a SIDR_REQ share. */
static enum ibway_cm_error open_active(struct ibway_cm *cm, uint64_t now_ns,
                                       const struct ibway_cm_connect_params *connect,
                                       enum ibway_cm_kind kind, struct cm_connection **opened)
{
    const struct ibway_path *path = connect->path;
    struct ibway_cm_route primary, alternate = {0};
    enum ibway_cm_error error = ibway_cm_check_data(kind, connect->data);

    if (error)
        return error;
    if (!path || connect->peer_cm_qpn >= MAX_QPN)
        return IBWAY_CM_INVALID;
    if (cm_route_of(cm, path, MAX(connect->peer_cm_qpn, IBWAY_GSI_QPN), &primary) ||
        (kind == IBWAY_CM_REQ && connect->alternate &&
         !route_alternate(cm, connect->alternate, &primary, ibway_code_of(path->mtu), &alternate)))
        return IBWAY_CM_BAD_PATH;
    if (!ibway_cm_port_active(cm, primary.port))
        return IBWAY_CM_PORT_DOWN;

    struct cm_connection *connection = cm_connection_new(cm);

    if (!connection)
        return IBWAY_CM_FULL;
    cm->now_ns = now_ns;
    connection->active = true;
    connection->context = connect->context;
    connection->service_id = connect->service_id;
    connection->peer_gid = path->dgid;
    connection->attributes.primary = primary;
    connection->attributes.alternate = alternate;
    connection->attributes.mtu_code = ibway_code_of(path->mtu);
    cm_set_timing(connection, cm->options.response_timeout, ibway_code_of(path->packet_life),
                  cm->options.retries);
    *opened = connection;
    return IBWAY_CM_OK;
}

/* What a REQ and a REP share. */
static struct ibway_cm_message offer_qp(const struct cm_connection *connection,
                                        enum ibway_cm_kind kind, struct ibway_data data)
{
    struct ibway_cm_message message = cm_compose(connection, kind, data);

    message.ca_guid = connection->cm->guid;
    message.qpn = connection->qp.qpn;
    message.psn = connection->attributes.receive_psn;
    message.responder_resources = connection->qp.responder_resources;
    message.initiator_depth = connection->qp.initiator_depth;
    message.rnr_retry_count = connection->qp.rnr_retry_count;
    message.srq = connection->qp.srq;
    return message;
}

enum ibway_cm_error ibway_cm_connect(struct ibway_cm *cm, uint64_t now_ns,
                                     const struct ibway_cm_connect_params *connect,
                                     ibway_handle *handle)
{
    struct cm_connection *connection;
    enum ibway_cm_error error = ibway_cm_check_qp(cm, &connect->qp);

    if (!error)
        error = open_active(cm, now_ns, connect, IBWAY_CM_REQ, &connection);
    if (error)
        return error;
    cm_attach_qp(connection, &connect->qp);
    connection->peer_to_peer = connect->peer_to_peer;
    connection->attributes.retry_count = connect->qp.retry_count;

    struct ibway_cm_message req = offer_qp(connection, IBWAY_CM_REQ, connect->data);

    req.remote_timeout = req.local_timeout = cm->options.response_timeout;
    req.max_retries = cm->options.retries;
    req.retry_count = connect->qp.retry_count;
    req.pkey = connect->path->pkey;
    req.mtu_code = connection->attributes.mtu_code;
    req.primary = offer_path(cm, connect->path);
    if (connect->alternate)
        req.alternate = offer_path(cm, connect->alternate);
    cm_ask(connection, IBWAY_CM_REQ_SENT, &req);
    *handle = connection->object.handle;
    return IBWAY_CM_OK;
}

enum ibway_cm_error ibway_cm_locate(struct ibway_cm *cm, uint64_t now_ns,
                                    const struct ibway_cm_connect_params *connect,
                                    ibway_handle *handle)
{
    struct cm_connection *connection;
    enum ibway_cm_error error = open_active(cm, now_ns, connect, IBWAY_CM_SIDR_REQ, &connection);

    if (error)
        return error;

    struct ibway_cm_message request = cm_compose(connection, IBWAY_CM_SIDR_REQ, connect->data);

    request.pkey = connect->path->pkey;
    cm_ask(connection, IBWAY_CM_SIDR_SENT, &request);
    *handle = connection->object.handle;
    return IBWAY_CM_OK;
}

bool ibway_cm_is_unanswered(const struct ibway_cm *cm, ibway_handle handle)
{
    struct cm_connection *connection;

    return !find(cm, handle, STATE(REQ_SENT) | STATE(SIDR_SENT), &connection) &&
           !connection->mra_until_ns;
}

/* The request keeps its communication ID, so a peer that did get the first takes this for a copy.
 */
enum ibway_cm_error ibway_cm_redirect(struct ibway_cm *cm, uint64_t now_ns, ibway_handle handle,
                                      const struct ibway_path *path)
{
    struct cm_connection *connection = ibway_handles_find(&cm->handles, handle, CM_CONNECTION);
    struct ibway_cm_message request;
    struct ibway_cm_route route;

    if (!ibway_cm_is_unanswered(cm, handle))
        return IBWAY_CM_WRONG_STATE;

    struct ibway_cm_route *primary = &connection->attributes.primary;

    if (cm_route_of(cm, path, primary->to.qpn, &route) || route.port != primary->port ||
        route.sgid_index != primary->sgid_index || route.pkey != primary->pkey ||
        !ibway_gid_equal(&path->dgid, &connection->peer_gid) ||
        ibway_code_of(path->mtu) < connection->attributes.mtu_code)
        return IBWAY_CM_BAD_PATH;
    cm->now_ns = now_ns;
    cm->probes[CM_PROBE_REDIRECTED]++;
    *primary = route;
    ibway_cm_decode(&request, connection->question, IBWAY_MAD_SIZE);
    request.primary = offer_path(cm, path);
    cm_ask(connection, connection->state, &request);
    return IBWAY_CM_OK;
}

enum ibway_cm_error ibway_cm_set_context(struct ibway_cm *cm, ibway_handle handle, uint64_t context)
{
    struct cm_connection *connection;
    enum ibway_cm_error error = find(cm, handle, ANY_STATE, &connection);

    if (!error)
        connection->context = context;
    return error;
}

enum ibway_cm_error ibway_cm_hand_off(struct ibway_cm *cm, ibway_handle handle, uint64_t service_id,
                                      uint64_t *context)
{
    struct cm_listener *listener = cm_find_listener(cm, service_id);
    struct cm_connection *connection;
    enum ibway_cm_error error =
        find(cm, handle, STATE(REQ_RECEIVED) | STATE(SIDR_RECEIVED), &connection);

    if (error || connection->attached)
        return error ? error : IBWAY_CM_WRONG_STATE;
    if (!listener)
        return IBWAY_CM_NO_SERVICE;
    if (listener->object.handle != connection->listener &&
        listener->undecided >= listener->listen.backlog)
        return IBWAY_CM_FULL;
    cm_leave_backlog(connection);
    cm_join_backlog(connection, listener);
    *context = listener->listen.context;
    return IBWAY_CM_OK;
}

enum ibway_cm_error ibway_cm_attach(struct ibway_cm *cm, ibway_handle handle,
                                    const struct ibway_cm_qp *qp)
{
    struct cm_connection *connection;
    enum ibway_cm_error error = find(cm, handle, STATE(REQ_RECEIVED), &connection);

    if (!error)
        error = connection->attached ? IBWAY_CM_WRONG_STATE : ibway_cm_check_qp(cm, qp);
    if (error)
        return error;
    cm_attach_qp(connection, qp);
    cm_leave_backlog(connection);
    return IBWAY_CM_OK;
}

/* Neither side does more than it offered, or than the other asked for. */
static struct ibway_qp_attributes agreed(const struct cm_connection *connection)
{
    struct ibway_qp_attributes attributes = connection->attributes;

    if (connection->attached) {
        attributes.responder_resources =
            MIN(attributes.responder_resources, connection->qp.responder_resources);
        attributes.initiator_depth =
            MIN(attributes.initiator_depth, connection->qp.initiator_depth);
    }
    attributes.remote_read = attributes.responder_resources > 0;
    if (connection->state == IBWAY_CM_LAP_RECEIVED)
        attributes.alternate = connection->proposed;
    attributes.primary.to.qpn = connection->remote_qp.number;
    if (attributes.alternate.port)
        attributes.alternate.to.qpn = connection->remote_qp.number;
    return attributes;
}

enum ibway_cm_error ibway_cm_qp_attributes(const struct ibway_cm *cm, ibway_handle handle,
                                           struct ibway_qp_attributes *attributes)
{
    struct cm_connection *connection;
    enum ibway_cm_error error =
        find(cm, handle, (HANDSHAKE | CONNECTED) & ~STATE(REQ_SENT), &connection);

    if (error || !connection->attached)
        return error ? error : IBWAY_CM_WRONG_STATE;
    *attributes = agreed(connection);
    return IBWAY_CM_OK;
}

enum ibway_cm_error ibway_cm_requested_attributes(const struct ibway_cm *cm, ibway_handle handle,
                                                  struct ibway_qp_attributes *attributes)
{
    struct cm_connection *connection;
    enum ibway_cm_error error = find(cm, handle, STATE(REQ_RECEIVED), &connection);

    if (!error)
        *attributes = agreed(connection);
    return error;
}

enum ibway_cm_error ibway_cm_accept(struct ibway_cm *cm, uint64_t now_ns, ibway_handle handle,
                                    struct ibway_data data)
{
    bool passive = ibway_cm_state_of(cm, handle) == IBWAY_CM_REQ_RECEIVED;
    struct cm_connection *connection;
    enum ibway_cm_error error = begin(cm, now_ns, handle, STATE(REQ_RECEIVED) | STATE(REP_RECEIVED),
                                      passive ? IBWAY_CM_REP : IBWAY_CM_RTU, data, &connection);

    if (error || !connection->attached)
        return error ? error : IBWAY_CM_WRONG_STATE;
    if (passive) {
        struct ibway_cm_message rep = offer_qp(connection, IBWAY_CM_REP, data);
        struct ibway_qp_attributes attributes = agreed(connection);

        rep.responder_resources = attributes.responder_resources;
        rep.initiator_depth = attributes.initiator_depth;
        rep.ack_delay = cm->options.ack_delay;
        cm_ask(connection, IBWAY_CM_REP_SENT, &rep);
    } else {
        struct ibway_cm_message rtu = cm_compose(connection, IBWAY_CM_RTU, data);

        cm_set_state(connection, IBWAY_CM_ESTABLISHED);
        cm_answer(connection, &rtu);
    }
    return IBWAY_CM_OK;
}

enum ibway_cm_error ibway_cm_reject(struct ibway_cm *cm, uint64_t now_ns, ibway_handle handle,
                                    enum ibway_cm_reason reason, struct ibway_data data)
{
    struct cm_connection *connection;
    enum ibway_cm_error error =
        begin(cm, now_ns, handle, HANDSHAKE, IBWAY_CM_REJ, data, &connection);

    if (error)
        return error;
    cm_leave_backlog(connection);
    cm_send_rej(connection, reason, data);
    return IBWAY_CM_OK;
}

enum ibway_cm_error ibway_cm_delay(struct ibway_cm *cm, uint64_t now_ns, ibway_handle handle,
                                   struct ibway_data data)
{
    struct cm_connection *connection;
    enum ibway_cm_error error =
        begin(cm, now_ns, handle, DECIDING, IBWAY_CM_MRA, data, &connection);

    if (!error)
        cm_send_mra(connection, data);
    return error;
}

enum ibway_cm_error ibway_cm_first_data(struct ibway_cm *cm, uint64_t now_ns, ibway_handle handle)
{
    struct cm_connection *connection;
    enum ibway_cm_error error =
        begin(cm, now_ns, handle, STATE(REP_SENT), IBWAY_CM_RTU, NO_DATA, &connection);

    if (error)
        return error;
    cm->probes[CM_PROBE_FIRST_DATA]++;
    cm_set_state(connection, IBWAY_CM_ESTABLISHED);
    cm_report(connection, IBWAY_CM_EVENT_RTU, NULL);
    return IBWAY_CM_OK;
}

enum ibway_cm_error ibway_cm_disconnect(struct ibway_cm *cm, uint64_t now_ns, ibway_handle handle,
                                        struct ibway_data data)
{
    bool asked = ibway_cm_state_of(cm, handle) == IBWAY_CM_DREQ_RECEIVED;
    struct cm_connection *connection;
    enum ibway_cm_error error = begin(cm, now_ns, handle, CONNECTED | STATE(DREQ_RECEIVED),
                                      asked ? IBWAY_CM_DREP : IBWAY_CM_DREQ, data, &connection);

    if (error)
        return error;
    if (asked)
        cm_send_drep(connection, data);
    else
        cm_send_dreq(connection, data);
    return IBWAY_CM_OK;
}

enum ibway_cm_error ibway_cm_propose_path(struct ibway_cm *cm, uint64_t now_ns, ibway_handle handle,
                                          const struct ibway_path *path, struct ibway_data data)
{
    struct cm_connection *connection;
    enum ibway_cm_error error =
        begin(cm, now_ns, handle, STATE(ESTABLISHED), IBWAY_CM_LAP, data, &connection);

    if (error || !connection->active)
        return error ? error : IBWAY_CM_WRONG_STATE;
    if (!path)
        return IBWAY_CM_INVALID;
    if (!route_alternate(cm, path, &connection->attributes.primary, connection->attributes.mtu_code,
                         &connection->proposed))
        return IBWAY_CM_BAD_PATH;

    struct ibway_cm_message lap = cm_compose(connection, IBWAY_CM_LAP, data);

    lap.tid = cm_id(connection) + ++connection->laps_sent;
    lap.qpn = connection->remote_qp.number;
    lap.remote_timeout = cm->options.response_timeout;
    lap.alternate = offer_path(cm, path);
    connection->proposed.ack_timeout = lap.alternate.ack_timeout;
    cm_ask(connection, IBWAY_CM_LAP_SENT, &lap);
    return IBWAY_CM_OK;
}

enum ibway_cm_error ibway_cm_answer_path(struct ibway_cm *cm, uint64_t now_ns, ibway_handle handle,
                                         enum ibway_apr_status status, struct ibway_data data)
{
    struct cm_connection *connection;
    enum ibway_cm_error error =
        begin(cm, now_ns, handle, STATE(LAP_RECEIVED), IBWAY_CM_APR, data, &connection);

    if (error)
        return error;

    struct ibway_cm_message apr = cm_compose(connection, IBWAY_CM_APR, data);

    apr.reason = status;
    if (status == IBWAY_APR_LOADED)
        connection->attributes.alternate = connection->proposed;
    cm_set_state(connection, IBWAY_CM_ESTABLISHED);
    cm_answer(connection, &apr);
    return IBWAY_CM_OK;
}

enum ibway_cm_error ibway_cm_migrated(struct ibway_cm *cm, ibway_handle handle)
{
    struct cm_connection *connection;
    enum ibway_cm_error error = find(cm, handle, CONNECTED | STATE(DREQ_SENT), &connection);

    if (error || !connection->attributes.alternate.port)
        return error ? error : IBWAY_CM_WRONG_STATE;
    cm->probes[CM_PROBE_MIGRATED]++;
    connection->attributes.primary = connection->attributes.alternate;
    connection->attributes.alternate = (struct ibway_cm_route){0};
    return IBWAY_CM_OK;
}

enum ibway_cm_error ibway_cm_answer_service(struct ibway_cm *cm, uint64_t now_ns,
                                            ibway_handle handle, enum ibway_sidr_status status,
                                            uint32_t qpn, uint32_t qkey, struct ibway_data data)
{
    struct cm_connection *connection;
    enum ibway_cm_error error =
        begin(cm, now_ns, handle, STATE(SIDR_RECEIVED), IBWAY_CM_SIDR_REP, data, &connection);

    if (error || qpn > MAX_QPN)
        return error ? error : IBWAY_CM_INVALID;

    struct ibway_cm_message reply = cm_compose(connection, IBWAY_CM_SIDR_REP, data);

    reply.reason = status;
    reply.qpn = qpn;
    reply.qkey = qkey;
    cm_leave_backlog(connection);
    cm_answer(connection, &reply);
    cm_end(connection, false);
    return IBWAY_CM_OK;
}

enum ibway_cm_error ibway_cm_destroy(struct ibway_cm *cm, uint64_t now_ns, ibway_handle handle)
{
    struct cm_connection *connection;
    enum ibway_cm_error error = find(cm, handle, ANY_STATE, &connection);

    cm->now_ns = now_ns;
    if (!error)
        cm_release(connection);
    return error;
}
