/* What the driver's answers and the CM's events do to a connection in each state. */
#include "engine/connect/transitions.h"

/* A peer that is there answers within 100 ms, so this allows for a lost packet too. */
#define SILENCE_NS (750 * IBWAY_MS)

static const struct ibway_data no_data;

static enum ibway_cm_state cm_state(const struct connection *connection)
{
    return ibway_cm_state_of(connection->connector->cm, connection->cm_connection);
}

void connection_modify_qp(struct connection *connection, enum driver_wait wait)
{
    struct ibway_qp_attributes attributes;

    /* If the connection has ended meanwhile, the event that says so is next in line. */
    if (ibway_cm_qp_attributes(connection->connector->cm, connection->cm_connection, &attributes))
        return;
    connection_set_wait(connection, wait);
    connection_queue_action(connection, wait == WAIT_START ? IBWAY_CONNECTOR_START_QP
                                                           : IBWAY_CONNECTOR_LOAD_PATH)
        ->attributes = attributes;
}

static void establish(struct connection *connection)
{
    connection_end_handshake(connection);
    connection->local->state = IBWAY_ENDPOINT_CONNECTED;
    connection_notify(connection, IBWAY_CONNECTION_ESTABLISHED);
}

static struct queued_event *notify_why(struct connection *connection,
                                       enum ibway_connection_event_type type,
                                       enum ibway_ending ending, unsigned reason)
{
    struct queued_event *event = connection_notify(connection, type);

    event->ending = ending;
    event->reason = reason;
    return event;
}

/* The one way into DISCONNECTED. The event stays in place until the next is queued. */
static struct queued_event *finish(struct connection *connection, enum ibway_ending ending,
                                   unsigned reason)
{
    struct local_qp *local = connection->local;
    bool was_connected = local->state >= IBWAY_ENDPOINT_CONNECTED;

    g_assert(local->connection == connection && local->state != IBWAY_ENDPOINT_DISCONNECTED);

    connection_end_handshake(connection);
    local->state = IBWAY_ENDPOINT_DISCONNECTED;
    connection_queue_action(connection, IBWAY_CONNECTOR_STOP_QP);
    return notify_why(connection,
                      was_connected ? IBWAY_CONNECTION_DISCONNECTED : IBWAY_CONNECTION_FAILED,
                      ending, reason);
}

void connection_abort(struct connection *connection, enum ibway_ending ending, unsigned reason)
{
    static const enum ibway_cm_reason rejections[] = {
        [IBWAY_END_TIMEOUT] = IBWAY_REJ_TIMEOUT,
        [IBWAY_END_QP_FAILED] = IBWAY_REJ_NO_QP,
        [IBWAY_END_CANCELLED] = IBWAY_REJ_CONSUMER,
    };
    struct ibway_connector *connector = connection->connector;
    ibway_handle handle = connection->cm_connection;

    if (connection->local->state == IBWAY_ENDPOINT_DISCONNECTED)
        return;
    if (connection->local->state >= IBWAY_ENDPOINT_CONNECTED)
        ibway_cm_disconnect(connector->cm, connector->now_ns, handle, no_data);
    else if (cm_state(connection) == IBWAY_CM_SIDR_SENT)
        ibway_cm_destroy(connector->cm, connector->now_ns, handle);
    else
        ibway_cm_reject(connector->cm, connector->now_ns, handle, rejections[ending], no_data);
    finish(connection, ending, reason);
    if (cm_state(connection) == IBWAY_CM_GONE)
        connection_notify(connection, IBWAY_CONNECTION_REUSABLE);
}

void connection_ask_for_path(struct connection *connection)
{
    const struct ibway_connect *connect = &connection->saved->connect;
    struct ibway_connector_action *action =
        connection_queue_action(connection, IBWAY_CONNECTOR_RESOLVE);

    action->resolve.target = connect->target;
    action->resolve.service_id = connect->service_id;
    action->resolve.pkey = connect->pkey;
    action->resolve.port = connect->port;
    connection_set_wait(connection, WAIT_PATH);
    connection->local->state = IBWAY_ENDPOINT_RESOLVING;
}

enum ibway_cm_error connection_send_request(struct connection *connection)
{
    struct ibway_connector *connector = connection->connector;
    const struct ibway_connect *saved = &connection->saved->connect;
    struct ibway_cm_connect_params connect = {
        .service_id = saved->service_id,
        .path = saved->path,
        .alternate = saved->alternate,
        .peer_cm_qpn = saved->peer_cm_qpn,
        .peer_to_peer = saved->mode == IBWAY_CONNECT_PEER,
        .qp = connection->local->qp,
        .data = saved->data,
        .context = connection->object.handle,
    };
    enum ibway_cm_error error =
        (saved->mode == IBWAY_CONNECT_LOCATE ? ibway_cm_locate : ibway_cm_connect)(
            connector->cm, connector->now_ns, &connect, &connection->cm_connection);

    if (!error)
        connection->local->state = IBWAY_ENDPOINT_CONNECTING;
    return error;
}

void connection_on_resolved(struct connection *connection,
                            const struct ibway_connector_input *input)
{
    enum ibway_cm_error error;

    g_assert(connection->wait == WAIT_PATH);

    connection_set_wait(connection, WAIT_NONE);
    if (input->status != IBWAY_OK) {
        connection_abort(connection, IBWAY_END_UNRESOLVED, input->status);
        return;
    }
    connection->remote.path = *input->path;
    error = connection_send_request(connection);
    if (error)
        connection_abort(connection,
                         error == IBWAY_CM_PORT_DOWN ? IBWAY_END_PORT_DOWN : IBWAY_END_LOCAL_ERROR,
                         error);
    else if (input->path->dlid)
        ibway_timers_set(&connection->connector->timers, &connection->silence,
                         connection->connector->now_ns + SILENCE_NS);
}

/* The path may have come from a cache, and the peer may have another LID by now. */
void connection_on_silence(struct connection *connection)
{
    const struct ibway_path *path = &connection->remote.path;

    if (!ibway_cm_is_unanswered(connection->connector->cm, connection->cm_connection))
        return;

    struct ibway_connector_action *action =
        connection_queue_action(connection, IBWAY_CONNECTOR_RESOLVE);

    action->resolve.target = ibway_addr_of_gid(&path->dgid);
    action->resolve.service_id = connection->saved->connect.service_id;
    action->resolve.pkey = path->pkey;
    action->resolve.port = connection->saved->connect.port;
    action->resolve.afresh = true;
    connection_set_wait(connection, WAIT_FRESH_PATH);
}

/* Without a better path, the request goes on being sent by the old one. */
void connection_on_fresh_path(struct connection *connection,
                              const struct ibway_connector_input *input)
{
    struct ibway_connector *connector = connection->connector;
    struct ibway_path *old = &connection->remote.path;

    connection_set_wait(connection, WAIT_NONE);
    if (input->status != IBWAY_OK || (input->path->dlid == old->dlid &&
                                      input->path->slid == old->slid && input->path->sl == old->sl))
        return;

    struct ibway_path path = *input->path;

    path.service_id = old->service_id;
    if (!ibway_cm_redirect(connector->cm, connector->now_ns, connection->cm_connection, &path)) {
        path.mtu = old->mtu;
        *old = path;
    }
}

static void on_path_loaded(struct connection *connection, bool ok)
{
    struct ibway_connector *connector = connection->connector;
    bool peer_asked = cm_state(connection) == IBWAY_CM_LAP_RECEIVED;

    if (peer_asked)
        ibway_cm_answer_path(connector->cm, connector->now_ns, connection->cm_connection,
                             ok ? IBWAY_APR_LOADED : IBWAY_APR_REJECTED, no_data);
    /* One unread event stands for any number of the peer's LAPs, or it could fill the queue. */
    if (ok && !(peer_asked && connection->path_event_queued)) {
        connection->path_event_queued = true;
        connection_notify(connection, IBWAY_CONNECTION_PATH_LOADED);
    } else if (!ok && !peer_asked) {
        notify_why(connection, IBWAY_CONNECTION_PATH_FAILED, IBWAY_END_QP_FAILED, 0);
    }
}

void connection_on_qp_modified(struct connection *connection, bool ok)
{
    struct ibway_connector *connector = connection->connector;
    enum driver_wait wait = connection->wait;

    g_assert(wait == WAIT_START || wait == WAIT_LOAD);

    connection_set_wait(connection, WAIT_NONE);
    if (wait == WAIT_LOAD) {
        on_path_loaded(connection, ok);
    } else if (!ok) {
        connection_abort(connection, IBWAY_END_QP_FAILED, 0);
    } else if (cm_state(connection) == IBWAY_CM_REQ_RECEIVED) {
        ibway_cm_accept(connector->cm, connector->now_ns, connection->cm_connection,
                        connection->saved->connect.data);
    } else {
        ibway_cm_accept(connector->cm, connector->now_ns, connection->cm_connection, no_data);
        establish(connection);
    }
}

/* The handlers of the CM's events. One that keeps the record takes it from `*record`. */

static void on_req_or_rep(struct connection *connection, struct ibway_cm_record **record)
{
    connection_learn_peer(connection, g_steal_pointer(record));
    connection_modify_qp(connection, WAIT_START);
}

static void on_rtu(struct connection *connection, struct ibway_cm_record **record)
{
    (void)record;
    establish(connection);
}

static void on_rej(struct connection *connection, struct ibway_cm_record **record)
{
    struct queued_event *event = finish(connection, IBWAY_END_REJECTED, (*record)->message.reason);

    event->record = g_steal_pointer(record);
}

static void on_dreq(struct connection *connection, struct ibway_cm_record **record)
{
    struct ibway_connector *connector = connection->connector;

    /* The RTU was lost, but the peer was connected and may have sent data. */
    if (connection->local->state < IBWAY_ENDPOINT_CONNECTED)
        establish(connection);
    if (connection->local->state != IBWAY_ENDPOINT_DISCONNECTED)
        finish(connection, IBWAY_END_NONE, 0);
    ibway_cm_disconnect(connector->cm, connector->now_ns, (*record)->connection, no_data);
}

static void on_end(struct connection *connection, struct ibway_cm_record **record)
{
    static const enum ibway_ending endings[] = {
        [IBWAY_CM_EVENT_DREP] = IBWAY_END_NONE,
        [IBWAY_CM_EVENT_TIMEOUT] = IBWAY_END_TIMEOUT,
        [IBWAY_CM_EVENT_PORT_DOWN] = IBWAY_END_PORT_DOWN,
        [IBWAY_CM_EVENT_STALE] = IBWAY_END_STALE,
    };

    finish(connection, endings[(*record)->event], 0);
}

static void on_lap(struct connection *connection, struct ibway_cm_record **record)
{
    struct ibway_connector *connector = connection->connector;

    if (connection->wait == WAIT_NONE)
        connection_modify_qp(connection, WAIT_LOAD);
    else
        ibway_cm_answer_path(connector->cm, connector->now_ns, (*record)->connection,
                             IBWAY_APR_REJECTED, no_data);
}

static void on_apr(struct connection *connection, struct ibway_cm_record **record)
{
    unsigned status = (*record)->message.reason;

    if ((*record)->event == IBWAY_CM_EVENT_LAP_TIMEOUT)
        notify_why(connection, IBWAY_CONNECTION_PATH_FAILED, IBWAY_END_TIMEOUT, 0);
    else if (status != IBWAY_APR_LOADED)
        notify_why(connection, IBWAY_CONNECTION_PATH_FAILED, IBWAY_END_REFUSED, status);
    else
        connection_modify_qp(connection, WAIT_LOAD);
}

static void on_sidr_rep(struct connection *connection, struct ibway_cm_record **record)
{
    const struct ibway_cm_message *reply = &(*record)->message;
    bool found = reply->reason == IBWAY_SIDR_FOUND;
    struct queued_event *event =
        finish(connection, found ? IBWAY_END_NONE : IBWAY_END_REFUSED, reply->reason);

    if (found) {
        event->type = IBWAY_CONNECTION_LOCATED;
        connection->remote.qpn = reply->qpn;
        connection->remote.qkey = reply->qkey;
    }
    event->record = g_steal_pointer(record);
}

static void on_timewait_exit(struct connection *connection, struct ibway_cm_record **record)
{
    (void)record;
    connection_notify(connection, IBWAY_CONNECTION_REUSABLE);
}

#define IN(name) (1U << IBWAY_ENDPOINT_##name)
#define OPENING (IN(CONNECTING) | IN(ACCEPTING))
#define LIVE (OPENING | IN(CONNECTED) | IN(DISCONNECTING))

/* In any other state, the endpoint has already told its consumer the end. */
static const struct {
    unsigned states;
    void (*handle)(struct connection *connection, struct ibway_cm_record **record);
} transitions[IBWAY_CM_EVENT_TIMEWAIT_EXIT + 1] = {
    [IBWAY_CM_EVENT_REQ] = {IN(CONNECTING), on_req_or_rep},
    [IBWAY_CM_EVENT_REP] = {IN(CONNECTING), on_req_or_rep},
    [IBWAY_CM_EVENT_RTU] = {OPENING, on_rtu},
    [IBWAY_CM_EVENT_REJ] = {LIVE, on_rej},
    [IBWAY_CM_EVENT_DREQ] = {LIVE | IN(DISCONNECTED), on_dreq},
    [IBWAY_CM_EVENT_DREP] = {LIVE, on_end},
    [IBWAY_CM_EVENT_TIMEOUT] = {LIVE, on_end},
    [IBWAY_CM_EVENT_PORT_DOWN] = {LIVE, on_end},
    [IBWAY_CM_EVENT_STALE] = {LIVE, on_end},
    [IBWAY_CM_EVENT_LAP] = {IN(CONNECTED), on_lap},
    [IBWAY_CM_EVENT_APR] = {IN(CONNECTED), on_apr},
    [IBWAY_CM_EVENT_LAP_TIMEOUT] = {IN(CONNECTED), on_apr},
    [IBWAY_CM_EVENT_SIDR_REP] = {IN(CONNECTING), on_sidr_rep},
    [IBWAY_CM_EVENT_TIMEWAIT_EXIT] = {IN(DISCONNECTED), on_timewait_exit},
};

void connection_on_record(struct connection *connection, struct ibway_cm_record *record)
{
    if (transitions[record->event].states & 1U << connection->local->state)
        transitions[record->event].handle(connection, &record);
    ibway_cm_record_free(record);
}
