/* Delivers events to the consumer, and puts them into words. */
#include "engine/connect/connection.h"

#include <string.h>

bool ibway_connector_event(struct ibway_connector *connector, struct ibway_connection_event *event)
{
    struct queued_event queued;

    if (!ibway_fifo_pop(&connector->events, &queued))
        return false;

    struct connection *connection = queued.connection;
    const struct ibway_cm_record *record = queued.record;

    *event = (struct ibway_connection_event){
        .type = queued.type,
        .service_id = connection->service_id,
        .remote = connection->remote,
        .ending = queued.ending,
        .reason = queued.reason,
    };
    if (queued.type == IBWAY_CONNECTION_REQUEST) {
        record = connection->peer_message;
        event->context = queued.service_context;
        if (ibway_handles_find(&connector->handles, queued.request, OBJECT_REQUEST))
            event->handle = queued.request;
    } else if (connection->local) {
        event->handle = connection->local->object.handle;
        event->context = connection->local->context;
    }
    if (queued.type == IBWAY_CONNECTION_ESTABLISHED) {
        record = queued.record = connection->peer_message;
        connection->peer_message = NULL;
    } else if (queued.type == IBWAY_CONNECTION_PATH_LOADED) {
        connection->path_event_queued = false;
    }
    if (record) {
        event->data_size = ibway_cm_data_size(record->message.kind);
        memcpy(event->data, record->message.data, event->data_size);
    }
    ibway_cm_record_free(queued.record);
    connection_unref(connection);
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
