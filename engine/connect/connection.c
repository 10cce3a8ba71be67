/* The connection object, and its references. */
#include "engine/connect/connection.h"

#include <string.h>

struct connection *connection_new(struct ibway_connector *connector)
{
    struct connection *connection = g_new0(struct connection, 1);

    ibway_handles_add(&connector->handles, &connection->object, OBJECT_CONNECTION);
    connection->connector = connector;
    connection->references = 1;
    connection->silence.kind = TIMER_SILENCE;
    connection->link.data = connection;
    connector->status.connections++;
    return connection;
}

void connection_unref(struct connection *connection)
{
    struct ibway_connector *connector = connection->connector;

    g_assert(connection->references > 0);
    if (--connection->references)
        return;
    g_assert(!connection->local && !connection->saved && connection->wait == WAIT_NONE);
    ibway_handles_remove(&connector->handles, &connection->object);
    connector->status.connections--;
    ibway_cm_record_free(connection->peer_message);
    g_free(connection);
}

void connection_save_arguments(struct connection *connection, const struct ibway_connect *connect)
{
    struct saved_arguments *saved = g_new0(struct saved_arguments, 1);

    g_assert(!connection->saved && connect->data.size <= sizeof(saved->data));

    saved->connect = *connect;
    saved->connect.path = &connection->remote.path;
    saved->connect.data.bytes = saved->data;
    if (connect->data.size)
        memcpy(saved->data, connect->data.bytes, connect->data.size);
    if (connect->alternate) {
        saved->alternate = *connect->alternate;
        saved->connect.alternate = &saved->alternate;
    }
    connection->saved = saved;
}

void connection_learn_peer(struct connection *connection, struct ibway_cm_record *record)
{
    g_assert(!connection->peer_message);

    connection->peer_message = record;
    connection->remote.qpn = record->message.qpn;
    if (record->primary)
        connection->remote.path = *record->primary;
}

void connection_set_wait(struct connection *connection, enum driver_wait wait)
{
    GQueue *resolving = &connection->connector->resolving;

    if (connection->wait == WAIT_PATH)
        g_queue_unlink(resolving, &connection->link);
    connection->wait = wait;
    if (wait == WAIT_PATH)
        g_queue_push_tail_link(resolving, &connection->link);
}

void connection_end_handshake(struct connection *connection)
{
    connection_set_wait(connection, WAIT_NONE);
    ibway_timers_stop(&connection->connector->timers, &connection->timeout);
    ibway_timers_stop(&connection->connector->timers, &connection->silence);
    g_free(connection->saved);
    connection->saved = NULL;
}

void connection_release(struct connection *connection)
{
    struct ibway_connector *connector = connection->connector;

    connection_end_handshake(connection);
    ibway_cm_destroy(connector->cm, connector->now_ns, connection->cm_connection);
    if (connection->local)
        connection->local->connection = NULL;
    connection->local = NULL;
    connection_unref(connection);
}

struct ibway_connector_action *connection_queue_action(struct connection *connection,
                                                       enum ibway_connector_action_type type)
{
    struct ibway_connector_action *action = ibway_fifo_push(&connection->connector->actions);

    action->type = type;
    action->endpoint = connection->local->object.handle;
    action->context = connection->local->context;
    action->token = connection->object.handle;
    return action;
}

struct queued_event *connection_notify(struct connection *connection,
                                       enum ibway_connection_event_type type)
{
    struct queued_event *event = ibway_fifo_push(&connection->connector->events);

    event->type = type;
    event->connection = connection;
    connection->references++;
    return event;
}
