/* The connection object, who holds it, and the events that keep it alive until they are read. */
#include "engine/connect/internal.h"

#include <string.h>

struct ep_connection *ep_connection_new(struct ibway_connector *connector)
{
    struct ep_connection *connection = g_new0(struct ep_connection, 1);

    ibway_handles_add(&connector->handles, &connection->object, EP_CONNECTION);
    connection->connector = connector;
    connection->references = 1;
    connection->link.data = connection;
    connector->status.connections++;
    return connection;
}

static void unreference(struct ep_connection *connection)
{
    struct ibway_connector *connector = connection->connector;

    if (--connection->references)
        return;
    ibway_handles_remove(&connector->handles, &connection->object);
    connector->status.connections--;
    ibway_cm_record_free(connection->greeting);
    g_free(connection);
}

void ep_plan(struct ep_connection *connection, const struct ibway_connect *connect)
{
    struct ep_plan *plan = g_new0(struct ep_plan, 1);

    plan->connect = *connect;
    plan->connect.path = &connection->remote.path;
    plan->connect.data.bytes = plan->data;
    if (connect->data.size)
        memcpy(plan->data, connect->data.bytes, connect->data.size);
    if (connect->alternate) {
        plan->alternate = *connect->alternate;
        plan->connect.alternate = &plan->alternate;
    }
    connection->plan = plan;
}

void ep_set_wait(struct ep_connection *connection, enum ep_wait wait)
{
    GQueue *resolving = &connection->connector->resolving;

    if (connection->wait == EP_WAIT_PATH)
        g_queue_unlink(resolving, &connection->link);
    connection->wait = wait;
    if (wait == EP_WAIT_PATH)
        g_queue_push_tail_link(resolving, &connection->link);
}

void ep_end_handshake(struct ep_connection *connection)
{
    ep_set_wait(connection, EP_WAIT_NONE);
    ibway_timers_stop(&connection->connector->timers, &connection->timeout);
    g_free(connection->plan);
    connection->plan = NULL;
}

/* Its request or endpoint is done with it. */
void ep_let_go(struct ep_connection *connection)
{
    struct ibway_connector *connector = connection->connector;

    ep_end_handshake(connection);
    ibway_cm_destroy(connector->cm, connector->now_ns, connection->cm_connection);
    if (connection->endpoint)
        connection->endpoint->connection = NULL;
    connection->endpoint = NULL;
    unreference(connection);
}

struct ibway_connector_action *ep_act(struct ep_connection *connection,
                                      enum ibway_connector_action_type type)
{
    struct ibway_connector_action *action = ibway_fifo_push(&connection->connector->actions);

    action->type = type;
    action->endpoint = connection->endpoint->object.handle;
    action->context = connection->endpoint->context;
    action->token = connection->object.handle;
    return action;
}

struct ep_event *ep_notify(struct ep_connection *connection, enum ibway_connection_event_type type)
{
    struct ep_event *event = ibway_fifo_push(&connection->connector->events);

    event->type = type;
    event->connection = connection;
    connection->references++;
    return event;
}

bool ibway_connector_event(struct ibway_connector *connector, struct ibway_connection_event *event)
{
    struct ep_event queued;

    if (!ibway_fifo_pop(&connector->events, &queued))
        return false;

    struct ep_connection *connection = queued.connection;
    const struct ibway_cm_record *record = queued.record;

    *event = (struct ibway_connection_event){
        .type = queued.type,
        .service_id = connection->service_id,
        .remote = connection->remote,
        .ending = queued.ending,
        .reason = queued.reason,
    };
    if (queued.type == IBWAY_CONNECTION_REQUEST) {
        record = connection->greeting;
        event->context = queued.service_context;
        if (ibway_handles_find(&connector->handles, queued.request, EP_REQUEST))
            event->handle = queued.request;
    } else if (connection->endpoint) {
        event->handle = connection->endpoint->object.handle;
        event->context = connection->endpoint->context;
    }
    if (queued.type == IBWAY_CONNECTION_ESTABLISHED) {
        record = queued.record = connection->greeting;
        connection->greeting = NULL;
    } else if (queued.type == IBWAY_CONNECTION_PATH_LOADED) {
        connection->path_event_queued = false;
    }
    if (record) {
        event->data_size = ibway_cm_data_size(record->message.kind);
        memcpy(event->data, record->message.data, event->data_size);
    }
    ibway_cm_record_free(queued.record);
    unreference(connection);
    return true;
}

const char *ibway_connection_event_name(enum ibway_connection_event_type type)
{
    static const char *const names[] = {
        [IBWAY_CONNECTION_REQUEST] = "request",
        [IBWAY_CONNECTION_ESTABLISHED] = "established",
        [IBWAY_CONNECTION_FAILED] = "failed",
        [IBWAY_CONNECTION_DISCONNECTED] = "disconnected",
        [IBWAY_CONNECTION_REUSABLE] = "reusable",
        [IBWAY_CONNECTION_PATH_LOADED] = "path-loaded",
        [IBWAY_CONNECTION_PATH_FAILED] = "path-failed",
        [IBWAY_CONNECTION_LOCATED] = "located",
    };

    return type < G_N_ELEMENTS(names) ? names[type] : "?";
}

static const char *unresolved_text(enum ibway_status status)
{
    switch (status) {
    case IBWAY_NOT_CONNECTED:
        return "no path: ibwayd does not answer, or has no active port";
    case IBWAY_TIMED_OUT:
        return "no path: the lookup timed out";
    default:
        return "no path: the target cannot be resolved";
    }
}

const char *ibway_connection_event_cause(const struct ibway_connection_event *event)
{
    static const char *const texts[] = {
        [IBWAY_END_NONE] = "no error",
        [IBWAY_END_REFUSED] = "the peer refused",
        [IBWAY_END_TIMEOUT] = "the peer did not answer in time",
        [IBWAY_END_PORT_DOWN] = "the port went down",
        [IBWAY_END_QP_FAILED] = "the queue pair failed",
        [IBWAY_END_STALE] = "the peer's queue pair turned up in two connections",
        [IBWAY_END_CANCELLED] = "it was cancelled",
    };

    switch (event->ending) {
    case IBWAY_END_REJECTED:
        return ibway_cm_reason_text(event->reason);
    case IBWAY_END_UNRESOLVED:
        return unresolved_text(event->reason);
    case IBWAY_END_LOCAL_ERROR:
        return ibway_cm_error_text(event->reason);
    default:
        return event->ending < G_N_ELEMENTS(texts) ? texts[event->ending] : "?";
    }
}
