/* The connector as its driver sees it: inputs, actions, the deadline and the counters. */
#include "engine/connect/dispatch.h"
#include "engine/connect/transitions.h"

struct ibway_connector *ibway_connector_new(const struct ibway_cm_options *options,
                                            uint64_t ca_guid, uint64_t seed)
{
    struct ibway_connector *connector = g_new0(struct ibway_connector, 1);

    connector->cm = ibway_cm_new(options, ca_guid, seed);
    ibway_handles_init(&connector->handles, (uint32_t)seed);
    connector->actions.item_size = sizeof(struct ibway_connector_action);
    connector->events.item_size = sizeof(struct queued_event);
    return connector;
}

static void free_object(gpointer pointer)
{
    const struct object *object = pointer;

    if (object->type == OBJECT_CONNECTION) {
        struct connection *connection = pointer;

        g_free(connection->saved);
        ibway_cm_record_free(connection->peer_message);
    }
    g_free(pointer);
}

void ibway_connector_free(struct ibway_connector *connector)
{
    struct queued_event event;

    if (!connector)
        return;
    while (ibway_fifo_pop(&connector->events, &event))
        ibway_cm_record_free(event.record);
    g_free(connector->events.items);
    g_free(connector->actions.items);
    ibway_timers_clear(&connector->timers);
    ibway_handles_clear(&connector->handles, free_object);
    ibway_cm_free(connector->cm);
    g_free(connector);
}

/* The resolver may be another process, so a port going down does not wait for its verdict. */
static void fail_resolving(struct ibway_connector *connector)
{
    for (GList *link = connector->resolving.head, *next; link; link = next) {
        struct connection *connection = link->data;

        next = link->next;
        if (!ibway_cm_port_active(connector->cm, connection->saved->connect.port))
            connection_abort(connection, IBWAY_END_PORT_DOWN, 0);
    }
}

static void on_qp_event(struct ibway_connector *connector,
                        const struct ibway_connector_input *input)
{
    const struct local_qp *local =
        ibway_handles_find(&connector->handles, input->endpoint, OBJECT_LOCAL_QP);

    if (!local || !local->connection)
        return;
    if (input->type == IBWAY_CONNECTOR_QP_DATA)
        ibway_cm_first_data(connector->cm, connector->now_ns, local->connection->cm_connection);
    else if (input->type == IBWAY_CONNECTOR_QP_MIGRATED)
        ibway_cm_migrated(connector->cm, local->connection->cm_connection);
    else
        connection_abort(local->connection, IBWAY_END_QP_FAILED, 0);
}

static void on_input(struct ibway_connector *connector, const struct ibway_connector_input *input)
{
    struct connection *asker =
        ibway_handles_find(&connector->handles, input->token, OBJECT_CONNECTION);

    switch (input->type) {
    case IBWAY_CONNECTOR_CM:
        if (input->cm.type == IBWAY_CM_INPUT_PORT)
            fail_resolving(connector);
        break;
    case IBWAY_CONNECTOR_RESOLVED:
        if (asker && asker->wait == WAIT_PATH)
            connection_on_resolved(asker, input);
        else if (asker && asker->wait == WAIT_FRESH_PATH)
            connection_on_fresh_path(asker, input);
        break;
    case IBWAY_CONNECTOR_QP_MODIFIED:
        if (asker && (asker->wait == WAIT_START || asker->wait == WAIT_LOAD))
            connection_on_qp_modified(asker, input->ok);
        break;
    default:
        on_qp_event(connector, input);
    }
}

void ibway_connector_step(struct ibway_connector *connector, uint64_t now_ns,
                          const struct ibway_connector_input *input)
{
    static const struct ibway_cm_input tick = {.type = IBWAY_CM_INPUT_TICK};
    struct ibway_timer *timer;

    connector->now_ns = now_ns;
    ibway_cm_step(connector->cm, now_ns, input->type == IBWAY_CONNECTOR_CM ? &input->cm : &tick);
    connector_finish_call(connector, IBWAY_CM_OK);
    on_input(connector, input);
    connector_finish_call(connector, IBWAY_CM_OK);
    while ((timer = ibway_timers_take(&connector->timers, now_ns))) {
        if (timer->kind == TIMER_SILENCE)
            connection_on_silence(IBWAY_OWNER(timer, struct connection, silence));
        else
            connection_abort(IBWAY_OWNER(timer, struct connection, timeout), IBWAY_END_TIMEOUT, 0);
    }
    connector_finish_call(connector, IBWAY_CM_OK);
}

bool ibway_connector_take(struct ibway_connector *connector, struct ibway_connector_action *action)
{
    /* The context of a freed endpoint may point at freed memory, so its actions go with it. */
    while (ibway_fifo_pop(&connector->actions, action)) {
        const struct connection *connection =
            ibway_handles_find(&connector->handles, action->token, OBJECT_CONNECTION);

        if (action->type == IBWAY_CONNECTOR_SEND || (connection && connection->local))
            return true;
    }
    return false;
}

uint64_t ibway_connector_deadline(const struct ibway_connector *connector)
{
    uint64_t cm_ns = ibway_cm_deadline(connector->cm);
    uint64_t own_ns = ibway_timers_next(&connector->timers);

    return MIN(cm_ns, own_ns);
}

struct ibway_connector_status ibway_connector_inspect(const struct ibway_connector *connector)
{
    struct ibway_connector_status status = connector->status;

    status.cm = connector->cm;
    status.events = connector->events.count;
    return status;
}
