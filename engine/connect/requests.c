/* The requests that reach a service point. */
#include "engine/connect/requests.h"

void request_offer(struct connection *connection, ibway_handle service_point)
{
    struct ibway_connector *connector = connection->connector;
    const struct service_point *point =
        ibway_handles_find(&connector->handles, service_point, OBJECT_SERVICE_POINT);
    struct request *request = g_new0(struct request, 1);
    struct queued_event *event = connection_notify(connection, IBWAY_CONNECTION_REQUEST);

    ibway_handles_add(&connector->handles, &request->object, OBJECT_REQUEST);
    connector->status.requests++;
    request->connection = connection;
    event->request = request->object.handle;
    event->service_context = point->service.listen.context;
}

struct connection *request_consume(struct request *request)
{
    struct connection *connection = request->connection;

    ibway_handles_remove(&connection->connector->handles, &request->object);
    connection->connector->status.requests--;
    g_free(request);
    return connection;
}

static void answer_locate(struct ibway_connector *connector, const struct ibway_cm_record *record)
{
    const struct service_point *point =
        ibway_handles_find(&connector->handles, record->context, OBJECT_SERVICE_POINT);
    uint32_t qpn = point->service.datagram_qpn;

    ibway_cm_answer_service(connector->cm, connector->now_ns, record->connection,
                            qpn ? IBWAY_SIDR_FOUND : IBWAY_SIDR_UNSUPPORTED, qpn,
                            point->service.datagram_qkey, (struct ibway_data){0});
    ibway_cm_destroy(connector->cm, connector->now_ns, record->connection);
}

void request_on_record(struct ibway_connector *connector, struct ibway_cm_record *record)
{
    if (record->event == IBWAY_CM_EVENT_SIDR_REQ) {
        answer_locate(connector, record);
        ibway_cm_record_free(record);
        return;
    }

    struct connection *connection = connection_new(connector);

    connection->cm_connection = record->connection;
    connection->service_id = record->message.service_id;
    connection->remote.address = ibway_addr_of_gid(&record->primary->dgid);
    connection->remote.cm_qpn = record->sender.to.qpn;
    ibway_cm_set_context(connector->cm, record->connection, connection->object.handle);
    connection_learn_peer(connection, record);
    request_offer(connection, record->context);
}
