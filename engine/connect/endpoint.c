/* The consumer's calls on an endpoint. */
#include "engine/connect/dispatch.h"
#include "engine/connect/transitions.h"

static struct local_qp *find(const struct ibway_connector *connector, ibway_handle handle)
{
    return ibway_handles_find(&connector->handles, handle, OBJECT_LOCAL_QP);
}

enum ibway_cm_error ibway_endpoint_new(struct ibway_connector *connector,
                                       const struct ibway_cm_qp *qp, uint64_t context,
                                       ibway_handle *handle)
{
    enum ibway_cm_error error = ibway_cm_check_qp(connector->cm, qp);

    if (error)
        return error;

    struct local_qp *local = g_new0(struct local_qp, 1);

    ibway_handles_add(&connector->handles, &local->object, OBJECT_LOCAL_QP);
    connector->status.endpoints++;
    local->state = IBWAY_ENDPOINT_UNCONNECTED;
    local->qp = *qp;
    local->context = context;
    *handle = local->object.handle;
    return IBWAY_CM_OK;
}

enum ibway_cm_error ibway_endpoint_free(struct ibway_connector *connector, uint64_t now_ns,
                                        ibway_handle handle)
{
    struct local_qp *local = find(connector, handle);

    connector->now_ns = now_ns;
    if (!local)
        return IBWAY_CM_STALE_HANDLE;
    if (local->connection)
        connection_release(local->connection);
    ibway_handles_remove(&connector->handles, &local->object);
    connector->status.endpoints--;
    g_free(local);
    return connector_finish_call(connector, IBWAY_CM_OK);
}

enum ibway_endpoint_state ibway_endpoint_state_of(const struct ibway_connector *connector,
                                                  ibway_handle handle)
{
    const struct local_qp *local = find(connector, handle);

    return local ? local->state : IBWAY_ENDPOINT_GONE;
}

static enum ibway_cm_error check_connect(const struct ibway_connector *connector,
                                         const struct local_qp *local,
                                         const struct ibway_connect *connect)
{
    bool locate = connect->mode == IBWAY_CONNECT_LOCATE;

    if (!local)
        return IBWAY_CM_STALE_HANDLE;
    if (local->state != IBWAY_ENDPOINT_UNCONNECTED)
        return IBWAY_CM_WRONG_STATE;
    if (connect->mode > IBWAY_CONNECT_LOCATE || connect->peer_cm_qpn >= IBWAY_MULTICAST_QPN ||
        (!connect->path && connect->target.type == IBWAY_ADDR_NONE))
        return IBWAY_CM_INVALID;
    if (!ibway_cm_port_active(connector->cm, connect->port))
        return IBWAY_CM_PORT_DOWN;
    return ibway_cm_check_data(locate ? IBWAY_CM_SIDR_REQ : IBWAY_CM_REQ, connect->data);
}

enum ibway_cm_error ibway_endpoint_connect(struct ibway_connector *connector, uint64_t now_ns,
                                           ibway_handle handle, const struct ibway_connect *connect)
{
    struct local_qp *local = find(connector, handle);
    enum ibway_cm_error error = check_connect(connector, local, connect);

    if (error)
        return error;

    struct connection *connection = connection_new(connector);

    connector->now_ns = now_ns;
    local->connection = connection;
    connection->local = local;
    connection->service_id = connect->service_id;
    connection->remote.address = connect->target;
    connection->remote.cm_qpn = MAX(connect->peer_cm_qpn, IBWAY_GSI_QPN);
    connection_save_arguments(connection, connect);
    if (connect->timeout_ns && connect->timeout_ns < IBWAY_NEVER - now_ns)
        ibway_timers_set(&connector->timers, &connection->timeout, now_ns + connect->timeout_ns);
    if (connect->path) {
        connection->remote.path = *connect->path;
        if (connect->target.type == IBWAY_ADDR_NONE)
            connection->remote.address = ibway_addr_of_gid(&connect->path->dgid);
        error = connection_send_request(connection);
    } else {
        connection_ask_for_path(connection);
    }
    if (error)
        connection_release(connection);
    return connector_finish_call(connector, error);
}

enum ibway_cm_error ibway_endpoint_disconnect(struct ibway_connector *connector, uint64_t now_ns,
                                              ibway_handle handle, enum ibway_disconnect_mode mode)
{
    struct local_qp *local = find(connector, handle);

    connector->now_ns = now_ns;
    if (!local || !local->connection)
        return local ? IBWAY_CM_WRONG_STATE : IBWAY_CM_STALE_HANDLE;
    if (local->state < IBWAY_ENDPOINT_CONNECTED) {
        connection_abort(local->connection, IBWAY_END_CANCELLED, 0);
    } else if (mode == IBWAY_DISCONNECT_ABRUPT) {
        connection_abort(local->connection, IBWAY_END_NONE, 0);
    } else if (local->state == IBWAY_ENDPOINT_CONNECTED) {
        connection_set_wait(local->connection, WAIT_NONE);
        local->state = IBWAY_ENDPOINT_DISCONNECTING;
        ibway_cm_disconnect(connector->cm, now_ns, local->connection->cm_connection,
                            (struct ibway_data){0});
    }
    return connector_finish_call(connector, IBWAY_CM_OK);
}

enum ibway_cm_error ibway_endpoint_load_path(struct ibway_connector *connector, uint64_t now_ns,
                                             ibway_handle handle, const struct ibway_path *path)
{
    const struct local_qp *local = find(connector, handle);

    connector->now_ns = now_ns;
    if (!local)
        return IBWAY_CM_STALE_HANDLE;
    if (local->state != IBWAY_ENDPOINT_CONNECTED || local->connection->wait != WAIT_NONE)
        return IBWAY_CM_WRONG_STATE;
    return connector_finish_call(connector, ibway_cm_propose_path(connector->cm, now_ns,
                                                                  local->connection->cm_connection,
                                                                  path, (struct ibway_data){0}));
}

enum ibway_cm_error ibway_endpoint_reuse(struct ibway_connector *connector, uint64_t now_ns,
                                         ibway_handle handle, uint32_t qpn)
{
    struct local_qp *local = find(connector, handle);

    connector->now_ns = now_ns;
    if (!local || local->state != IBWAY_ENDPOINT_DISCONNECTED)
        return local ? IBWAY_CM_WRONG_STATE : IBWAY_CM_STALE_HANDLE;

    struct ibway_cm_qp qp = local->qp;

    qp.qpn = qpn;

    enum ibway_cm_error error = ibway_cm_check_qp(connector->cm, &qp);

    if (error)
        return error;
    connection_release(local->connection);
    local->qp = qp;
    local->state = IBWAY_ENDPOINT_UNCONNECTED;
    return connector_finish_call(connector, IBWAY_CM_OK);
}
