/* Empties the CM's queue of actions. */
#include "engine/connect/dispatch.h"

#include "engine/connect/requests.h"
#include "engine/connect/transitions.h"

static void route_record(struct ibway_connector *connector, struct ibway_cm_record *record)
{
    struct connection *connection =
        ibway_handles_find(&connector->handles, record->context, OBJECT_CONNECTION);

    if (record->listener)
        request_on_record(connector, record);
    else if (connection && connection->local)
        connection_on_record(connection, record);
    else
        ibway_cm_record_free(record); /* a withdrawn request shows when it is decided on */
}

enum ibway_cm_error connector_finish_call(struct ibway_connector *connector,
                                          enum ibway_cm_error error)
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
