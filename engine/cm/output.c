/* Encodes messages for peers, and makes records for the consumer. */
#include "engine/cm/output.h"

#include "engine/base/bytes.h"

#include <string.h>

struct record_with_paths {
    struct ibway_cm_record record;
    struct ibway_path paths[];
};

void cm_transmit(struct ibway_cm *cm, const struct ibway_cm_route *route, const uint8_t *bytes)
{
    if (!ibway_cm_port_active(cm, route->port))
        return;

    struct ibway_cm_action *action = ibway_fifo_push(&cm->actions);

    action->send.route = *route;
    memcpy(action->send.bytes, bytes, IBWAY_MAD_SIZE);
    cm->status.sent[ibway_cm_kind_of(bytes, IBWAY_MAD_SIZE) - IBWAY_CM_REQ]++;
}

struct ibway_cm_message cm_compose(const struct cm_connection *connection, enum ibway_cm_kind kind,
                                   struct ibway_data data)
{
    struct ibway_cm_message message = {
        .kind = kind,
        .class_version = IBWAY_CM_CLASS_VERSION,
        .tid = connection->tid,
        .local_id = cm_id(connection),
        .remote_id = connection->remote_id.number,
        .service_id = connection->service_id,
    };

    g_assert(data.size <= ibway_cm_data_size(kind));
    if (data.size)
        memcpy(message.data, data.bytes, data.size);
    return message;
}

enum ibway_cm_subject cm_subject_of(const struct cm_connection *connection)
{
    if (connection->state == IBWAY_CM_REQ_RECEIVED)
        return IBWAY_CM_ABOUT_REQ;
    return connection->state == IBWAY_CM_REP_RECEIVED ? IBWAY_CM_ABOUT_REP : IBWAY_CM_ABOUT_OTHER;
}

void cm_ask(struct cm_connection *connection, enum ibway_cm_state state,
            const struct ibway_cm_message *message)
{
    struct ibway_cm *cm = connection->cm;

    cm_set_state(connection, state);
    g_assert(cm_in(connection, ASKING));
    connection->retries_left = connection->retries;
    connection->interval_ns = connection->response_ns;
    connection->mra_until_ns = 0;
    ibway_timers_set(&cm->timers, &connection->timer, cm->now_ns + connection->interval_ns);
    ibway_cm_encode(message, connection->question);
    cm_transmit(cm, &connection->attributes.primary, connection->question);
}

void cm_answer(struct cm_connection *connection, const struct ibway_cm_message *message)
{
    ibway_cm_encode(message, connection->answer);
    cm_transmit(connection->cm, &connection->attributes.primary, connection->answer);
}

bool cm_answer_again(const struct cm_connection *connection, const struct cm_arrival *arrival,
                     enum ibway_cm_kind kind)
{
    if (ibway_cm_kind_of(connection->answer, IBWAY_MAD_SIZE) != kind)
        return false;
    arrival->cm->probes[CM_PROBE_ANSWERED_AGAIN]++;
    cm_transmit(arrival->cm, &arrival->sender, connection->answer);
    return true;
}

void cm_reply(const struct cm_arrival *arrival, enum ibway_cm_kind kind, unsigned reason)
{
    const struct ibway_cm_message *asked = &arrival->message;
    struct ibway_cm_message reply = {
        .kind = kind,
        .class_version = IBWAY_CM_CLASS_VERSION,
        .tid = asked->tid,
        .local_id = asked->remote_id,
        .remote_id = asked->local_id,
        .service_id = asked->service_id,
        .subject = asked->kind == IBWAY_CM_REP ? IBWAY_CM_ABOUT_REP : IBWAY_CM_ABOUT_REQ,
        .reason = (uint16_t)reason,
    };
    uint8_t bytes[IBWAY_MAD_SIZE];

    /* These refusals say what would have been acceptable. */
    if (kind == IBWAY_CM_REJ && reason == IBWAY_REJ_INVALID_GID && arrival->port->gid_count) {
        reply.info_size = sizeof(struct ibway_gid);
        memcpy(reply.info, arrival->port->gids, reply.info_size);
    } else if (kind == IBWAY_CM_REJ && reason == IBWAY_REJ_INVALID_LID) {
        reply.info_size = 2;
        ibway_put16(reply.info, arrival->port->lid);
    } else if (kind == IBWAY_CM_REJ && reason == IBWAY_REJ_INVALID_MTU) {
        reply.info_size = 1;
        reply.info[0] = (uint8_t)(arrival->port->mtu_code << 4);
    }
    ibway_cm_encode(&reply, bytes);
    cm_transmit(arrival->cm, &arrival->sender, bytes);
}

static struct ibway_cm_record *record_new(const struct cm_arrival *arrival)
{
    enum ibway_cm_kind kind = arrival ? arrival->message.kind : IBWAY_CM_NO_MESSAGE;
    bool primary = kind == IBWAY_CM_REQ;
    bool alternate = kind == IBWAY_CM_LAP || (primary && cm_has_alternate(&arrival->message));
    struct record_with_paths *whole =
        g_malloc0(sizeof(*whole) + (size_t)(primary + alternate) * sizeof(struct ibway_path));

    if (arrival) {
        whole->record.sender = arrival->sender;
        whole->record.message = arrival->message;
    }
    if (primary) {
        whole->paths[0] = arrival->primary;
        whole->record.primary = &whole->paths[0];
    }
    if (alternate) {
        whole->paths[primary] = arrival->alternate;
        whole->record.alternate = &whole->paths[primary];
    }
    return &whole->record;
}

void ibway_cm_record_free(struct ibway_cm_record *record)
{
    g_free(record);
}

void cm_report(const struct cm_connection *connection, enum ibway_cm_event event,
               const struct cm_arrival *arrival)
{
    if (connection->destroyed)
        return;

    struct ibway_cm *cm = connection->cm;
    struct ibway_cm_record *record = record_new(arrival);
    struct ibway_cm_action *action = ibway_fifo_push(&cm->actions);

    record->event = event;
    record->connection = connection->object.handle;
    record->context = connection->context;
    if (connection->listener && (event == IBWAY_CM_EVENT_REQ || event == IBWAY_CM_EVENT_SIDR_REQ)) {
        const struct cm_listener *listener =
            ibway_handles_find(&cm->handles, connection->listener, CM_LISTENER);

        record->listener = connection->listener;
        record->context = listener->listen.context;
    }
    action->record = record;
}
