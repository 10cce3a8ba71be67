/* The endpoint layer as its driver sees it, and the hand-over of the CM's actions. */
#include "engine/connect/internal.h"

struct ibway_connector *ibway_connector_new(const struct ibway_cm_options *options,
                                            uint64_t ca_guid, uint64_t seed)
{
    struct ibway_connector *connector = g_new0(struct ibway_connector, 1);

    connector->cm = ibway_cm_new(options, ca_guid, seed);
    ibway_handles_init(&connector->handles, (uint32_t)seed);
    connector->actions.item_size = sizeof(struct ibway_connector_action);
    connector->events.item_size = sizeof(struct ep_event);
    return connector;
}

static void free_object(gpointer pointer)
{
    const struct object *object = pointer;

    if (object->type == EP_CONNECTION) {
        struct ep_connection *connection = pointer;

        g_free(connection->plan);
        ibway_cm_record_free(connection->greeting);
    }
    g_free(pointer);
}

void ibway_connector_free(struct ibway_connector *connector)
{
    struct ep_event event;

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

static void route_record(struct ibway_connector *connector, struct ibway_cm_record *record)
{
    struct ep_connection *connection =
        ibway_handles_find(&connector->handles, record->context, EP_CONNECTION);

    if (record->listener)
        ep_on_request(connector, record);
    else if (connection && connection->endpoint)
        ep_on_record(connection, record);
    else
        ibway_cm_record_free(record); /* a withdrawn request shows when it is decided on */
}

/* Every call ends here, so the CM's queue is always empty when the next begins. */
enum ibway_cm_error ep_finish_call(struct ibway_connector *connector, enum ibway_cm_error error)
{
    struct ibway_cm_action action;

    while (ibway_cm_take(connector->cm, &action)) {
        if (action.record) {
            route_record(connector, action.record);
        } else {
            struct ibway_connector_action *send = ibway_fifo_push(&connector->actions);

            send->type = IBWAY_CONNECTOR_SEND;
            send->send = action.send;
        }
    }
    return error;
}

/* The resolver may be another process, so a port going down does not wait for its verdict. */
static void fail_resolving(struct ibway_connector *connector)
{
    for (GList *link = connector->resolving.head, *next; link; link = next) {
        struct ep_connection *connection = link->data;

        next = link->next;
        if (!ibway_cm_port_active(connector->cm, connection->plan->connect.port))
            ep_abort(connection, IBWAY_END_PORT_DOWN, 0);
    }
}

static void on_qp_event(struct ibway_connector *connector,
                        const struct ibway_connector_input *input)
{
    const struct ep_endpoint *endpoint =
        ibway_handles_find(&connector->handles, input->endpoint, EP_ENDPOINT);

    if (!endpoint || !endpoint->connection)
        return;
    if (input->type == IBWAY_CONNECTOR_QP_DATA)
        ibway_cm_first_data(connector->cm, connector->now_ns, endpoint->connection->cm_connection);
    else if (input->type == IBWAY_CONNECTOR_QP_MIGRATED)
        ibway_cm_migrated(connector->cm, endpoint->connection->cm_connection);
    else
        ep_abort(endpoint->connection, IBWAY_END_QP_FAILED, 0);
}

static void on_input(struct ibway_connector *connector, const struct ibway_connector_input *input)
{
    struct ep_connection *asker =
        ibway_handles_find(&connector->handles, input->token, EP_CONNECTION);

    switch (input->type) {
    case IBWAY_CONNECTOR_CM:
        if (input->cm.type == IBWAY_CM_INPUT_PORT)
            fail_resolving(connector);
        break;
    case IBWAY_CONNECTOR_RESOLVED:
        if (asker && asker->wait == EP_WAIT_PATH)
            ep_on_resolved(asker, input);
        break;
    case IBWAY_CONNECTOR_QP_MODIFIED:
        if (asker && (asker->wait == EP_WAIT_START || asker->wait == EP_WAIT_LOAD))
            ep_on_qp_modified(asker, input->ok);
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
    ep_finish_call(connector, IBWAY_CM_OK);
    on_input(connector, input);
    ep_finish_call(connector, IBWAY_CM_OK);
    while ((timer = ibway_timers_take(&connector->timers, now_ns)))
        ep_abort(IBWAY_OWNER(timer, struct ep_connection, timeout), IBWAY_END_TIMEOUT, 0);
    ep_finish_call(connector, IBWAY_CM_OK);
}

bool ibway_connector_take(struct ibway_connector *connector, struct ibway_connector_action *action)
{
    /* The context of a freed endpoint may point at freed memory, so its actions go with it. */
    while (ibway_fifo_pop(&connector->actions, action)) {
        const struct ep_connection *connection =
            ibway_handles_find(&connector->handles, action->token, EP_CONNECTION);

        if (action->type == IBWAY_CONNECTOR_SEND || (connection && connection->endpoint))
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
