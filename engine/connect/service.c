/* The passive side: service points, and the requests that wait for a decision. */
#include "engine/connect/internal.h"

enum ibway_cm_error ibway_service_point_new(struct ibway_connector *connector,
                                            const struct ibway_service *service,
                                            ibway_handle *handle)
{
    if (service->datagram_qpn >= IBWAY_MULTICAST_QPN)
        return IBWAY_CM_INVALID;

    struct ep_service_point *point = g_new0(struct ep_service_point, 1);
    struct ibway_cm_listen_params listen = service->listen;
    enum ibway_cm_error error;

    ibway_handles_add(&connector->handles, &point->object, EP_SERVICE_POINT);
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
    struct ep_service_point *point =
        ibway_handles_find(&connector->handles, handle, EP_SERVICE_POINT);

    if (!point)
        return IBWAY_CM_STALE_HANDLE;
    ibway_cm_unlisten(connector->cm, point->listener);
    ibway_handles_remove(&connector->handles, &point->object);
    connector->status.service_points--;
    g_free(point);
    return IBWAY_CM_OK;
}

/* Keeps the peer's REQ or REP, and learns its address from it. */
void ep_greet(struct ep_connection *connection, struct ibway_cm_record *record)
{
    connection->greeting = record;
    connection->remote.qpn = record->message.qpn;
    if (record->primary)
        connection->remote.path = *record->primary;
}

/* The new request takes over the caller's reference to the connection. */
static void offer(struct ep_connection *connection, ibway_handle service_point)
{
    struct ibway_connector *connector = connection->connector;
    const struct ep_service_point *point =
        ibway_handles_find(&connector->handles, service_point, EP_SERVICE_POINT);
    struct ep_request *request = g_new0(struct ep_request, 1);
    struct ep_event *event = ep_notify(connection, IBWAY_CONNECTION_REQUEST);

    ibway_handles_add(&connector->handles, &request->object, EP_REQUEST);
    connector->status.requests++;
    request->connection = connection;
    event->request = request->object.handle;
    event->service_context = point->service.listen.context;
}

/* Frees a request, and gives the caller its reference to the connection. */
static struct ep_connection *use_up(struct ep_request *request)
{
    struct ep_connection *connection = request->connection;

    ibway_handles_remove(&connection->connector->handles, &request->object);
    connection->connector->status.requests--;
    g_free(request);
    return connection;
}

static void answer_locate(struct ibway_connector *connector, const struct ibway_cm_record *record)
{
    const struct ep_service_point *point =
        ibway_handles_find(&connector->handles, record->context, EP_SERVICE_POINT);
    uint32_t qpn = point->service.datagram_qpn;

    ibway_cm_answer_service(connector->cm, connector->now_ns, record->connection,
                            qpn ? IBWAY_SIDR_FOUND : IBWAY_SIDR_UNSUPPORTED, qpn,
                            point->service.datagram_qkey, (struct ibway_data){0});
    ibway_cm_destroy(connector->cm, connector->now_ns, record->connection);
}

void ep_on_request(struct ibway_connector *connector, struct ibway_cm_record *record)
{
    if (record->event == IBWAY_CM_EVENT_SIDR_REQ) {
        answer_locate(connector, record);
        ibway_cm_record_free(record);
        return;
    }

    struct ep_connection *connection = ep_connection_new(connector);

    connection->cm_connection = record->connection;
    connection->service_id = record->message.service_id;
    connection->remote.address = ibway_addr_of_gid(&record->primary->dgid);
    connection->remote.cm_qpn = record->sender.to.qpn;
    ibway_cm_set_context(connector->cm, record->connection, connection->object.handle);
    ep_greet(connection, record);
    offer(connection, record->context);
}

/* A request that the peer has withdrawn goes with the call that finds it out. */
static enum ibway_cm_error fail_decision(struct ep_request *request, enum ibway_cm_error error)
{
    if (error == IBWAY_CM_WITHDRAWN)
        ep_let_go(use_up(request));
    return error;
}

enum ibway_cm_error ibway_request_accept(struct ibway_connector *connector, uint64_t now_ns,
                                         ibway_handle request_handle, ibway_handle endpoint_handle,
                                         struct ibway_data data)
{
    struct ep_request *request =
        ibway_handles_find(&connector->handles, request_handle, EP_REQUEST);
    struct ep_endpoint *endpoint =
        ibway_handles_find(&connector->handles, endpoint_handle, EP_ENDPOINT);
    enum ibway_cm_error error = ibway_cm_check_data(IBWAY_CM_REP, data);

    connector->now_ns = now_ns;
    if (!request || !endpoint)
        return IBWAY_CM_STALE_HANDLE;
    if (error || endpoint->state != IBWAY_ENDPOINT_UNCONNECTED)
        return error ? error : IBWAY_CM_WRONG_STATE;
    error = ibway_cm_attach(connector->cm, request->connection->cm_connection, &endpoint->qp);
    if (error)
        return ep_finish_call(connector, fail_decision(request, error));

    struct ep_connection *connection = use_up(request);

    connection->endpoint = endpoint;
    endpoint->connection = connection;
    endpoint->state = IBWAY_ENDPOINT_ACCEPTING;
    ep_plan(connection, &(struct ibway_connect){.data = data});
    ep_modify_qp(connection, EP_WAIT_START);
    return ep_finish_call(connector, IBWAY_CM_OK);
}

enum ibway_cm_error ibway_request_reject(struct ibway_connector *connector, uint64_t now_ns,
                                         ibway_handle handle, struct ibway_data data)
{
    struct ep_request *request = ibway_handles_find(&connector->handles, handle, EP_REQUEST);
    enum ibway_cm_error error;

    connector->now_ns = now_ns;
    if (!request)
        return IBWAY_CM_STALE_HANDLE;
    error = ibway_cm_reject(connector->cm, now_ns, request->connection->cm_connection,
                            IBWAY_REJ_CONSUMER, data);
    if (error)
        fail_decision(request, error);
    else
        ep_let_go(use_up(request));
    return ep_finish_call(connector, error);
}

enum ibway_cm_error ibway_request_hand_off(struct ibway_connector *connector, uint64_t now_ns,
                                           ibway_handle handle, uint64_t service_id)
{
    struct ep_request *request = ibway_handles_find(&connector->handles, handle, EP_REQUEST);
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
        offer(use_up(request), service_point);
    return ep_finish_call(connector, error);
}
