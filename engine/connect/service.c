/* The consumer's calls on the passive side: service points, and decisions on requests. */
#include "engine/connect/dispatch.h"
#include "engine/connect/requests.h"
#include "engine/connect/transitions.h"

enum ibway_cm_error ibway_service_point_new(struct ibway_connector *connector,
                                            const struct ibway_service *service,
                                            ibway_handle *handle)
{
    if (service->datagram_qpn >= IBWAY_MULTICAST_QPN)
        return IBWAY_CM_INVALID;

    struct service_point *point = g_new0(struct service_point, 1);
    struct ibway_cm_listen_params listen = service->listen;
    enum ibway_cm_error error;

    ibway_handles_add(&connector->handles, &point->object, OBJECT_SERVICE_POINT);
    connector->status.service_points++;
    point->service = *service;
    listen.context = point->object.handle;
    error = ibway_cm_listen(connector->cm, &listen, &point->listener);
    if (error)
        ibway_service_point_free(connector, point->object.handle);
    else
        *handle = point->object.handle;
    return error;
}

enum ibway_cm_error ibway_service_point_free(struct ibway_connector *connector, ibway_handle handle)
{
    struct service_point *point =
        ibway_handles_find(&connector->handles, handle, OBJECT_SERVICE_POINT);

    if (!point)
        return IBWAY_CM_STALE_HANDLE;
    ibway_cm_unlisten(connector->cm, point->listener);
    ibway_handles_remove(&connector->handles, &point->object);
    connector->status.service_points--;
    g_free(point);
    return IBWAY_CM_OK;
}

/* A request that the peer has withdrawn is freed by the first call that tries to decide on it. */
static enum ibway_cm_error fail_decision(struct request *request, enum ibway_cm_error error)
{
    if (error == IBWAY_CM_WITHDRAWN)
        connection_release(request_consume(request));
    return error;
}

enum ibway_cm_error ibway_request_accept(struct ibway_connector *connector, uint64_t now_ns,
                                         ibway_handle request_handle, ibway_handle endpoint_handle,
                                         struct ibway_data data)
{
    struct request *request =
        ibway_handles_find(&connector->handles, request_handle, OBJECT_REQUEST);
    struct local_qp *local =
        ibway_handles_find(&connector->handles, endpoint_handle, OBJECT_LOCAL_QP);
    enum ibway_cm_error error = ibway_cm_check_data(IBWAY_CM_REP, data);

    connector->now_ns = now_ns;
    if (!request || !local)
        return IBWAY_CM_STALE_HANDLE;
    if (error || local->state != IBWAY_ENDPOINT_UNCONNECTED)
        return error ? error : IBWAY_CM_WRONG_STATE;
    error = ibway_cm_attach(connector->cm, request->connection->cm_connection, &local->qp);
    if (error)
        return connector_finish_call(connector, fail_decision(request, error));

    struct connection *connection = request_consume(request);

    connection->local = local;
    local->connection = connection;
    local->state = IBWAY_ENDPOINT_ACCEPTING;
    connection_save_arguments(connection, &(struct ibway_connect){.data = data});
    connection_modify_qp(connection, WAIT_START);
    return connector_finish_call(connector, IBWAY_CM_OK);
}

enum ibway_cm_error ibway_request_reject(struct ibway_connector *connector, uint64_t now_ns,
                                         ibway_handle handle, struct ibway_data data)
{
    struct request *request = ibway_handles_find(&connector->handles, handle, OBJECT_REQUEST);
    enum ibway_cm_error error;

    connector->now_ns = now_ns;
    if (!request)
        return IBWAY_CM_STALE_HANDLE;
    error = ibway_cm_reject(connector->cm, now_ns, request->connection->cm_connection,
                            IBWAY_REJ_CONSUMER, data);
    if (error)
        fail_decision(request, error);
    else
        connection_release(request_consume(request));
    return connector_finish_call(connector, error);
}

enum ibway_cm_error ibway_request_hand_off(struct ibway_connector *connector, uint64_t now_ns,
                                           ibway_handle handle, uint64_t service_id)
{
    struct request *request = ibway_handles_find(&connector->handles, handle, OBJECT_REQUEST);
    ibway_handle service_point;
    enum ibway_cm_error error;

    connector->now_ns = now_ns;
    if (!request)
        return IBWAY_CM_STALE_HANDLE;
    error = ibway_cm_hand_off(connector->cm, request->connection->cm_connection, service_id,
                              &service_point);
    if (error)
        fail_decision(request, error);
    else
        request_offer(request_consume(request), service_point);
    return connector_finish_call(connector, error);
}
