/* An endpoint's states: what the consumer's calls, the driver's answers and the CM's events do. */
#include "engine/connect/internal.h"

static const struct ibway_data no_data;

static struct ep_endpoint *find(const struct ibway_connector *connector, ibway_handle handle)
{
    return ibway_handles_find(&connector->handles, handle, EP_ENDPOINT);
}

static enum ibway_cm_state cm_state(const struct ep_connection *connection)
{
    return ibway_cm_state_of(connection->connector->cm, connection->cm_connection);
}

/* Asks the driver to start the queue pair, or to load its alternate path. */
void ep_modify_qp(struct ep_connection *connection, enum ep_wait wait)
{
    struct ibway_qp_attributes attributes;

    /* If the connection has ended meanwhile, the event that says so is next in line. */
    if (ibway_cm_qp_attributes(connection->connector->cm, connection->cm_connection, &attributes))
        return;
    ep_set_wait(connection, wait);
    ep_act(connection, wait == EP_WAIT_START ? IBWAY_CONNECTOR_START_QP : IBWAY_CONNECTOR_LOAD_PATH)
        ->attributes = attributes;
}

static void establish(struct ep_connection *connection)
{
    ep_end_handshake(connection);
    connection->endpoint->state = IBWAY_ENDPOINT_CONNECTED;
    ep_notify(connection, IBWAY_CONNECTION_ESTABLISHED);
}

static struct ep_event *notify_why(struct ep_connection *connection,
                                   enum ibway_connection_event_type type, enum ibway_ending ending,
                                   unsigned reason)
{
    struct ep_event *event = ep_notify(connection, type);

    event->ending = ending;
    event->reason = reason;
    return event;
}

/* The one way into DISCONNECTED. The event holds until the next is queued. */
static struct ep_event *finish(struct ep_connection *connection, enum ibway_ending ending,
                               unsigned reason)
{
    struct ep_endpoint *endpoint = connection->endpoint;
    bool was_connected = endpoint->state >= IBWAY_ENDPOINT_CONNECTED;

    ep_end_handshake(connection);
    endpoint->state = IBWAY_ENDPOINT_DISCONNECTED;
    ep_act(connection, IBWAY_CONNECTOR_STOP_QP);
    return notify_why(connection,
                      was_connected ? IBWAY_CONNECTION_DISCONNECTED : IBWAY_CONNECTION_FAILED,
                      ending, reason);
}

/* Ends the connection from this side, now. */
void ep_abort(struct ep_connection *connection, enum ibway_ending ending, unsigned reason)
{
    static const enum ibway_cm_reason rejections[] = {
        [IBWAY_END_TIMEOUT] = IBWAY_REJ_TIMEOUT,
        [IBWAY_END_QP_FAILED] = IBWAY_REJ_NO_QP,
        [IBWAY_END_CANCELLED] = IBWAY_REJ_CONSUMER,
    };
    struct ibway_connector *connector = connection->connector;
    ibway_handle handle = connection->cm_connection;

    if (connection->endpoint->state == IBWAY_ENDPOINT_DISCONNECTED)
        return;
    if (connection->endpoint->state >= IBWAY_ENDPOINT_CONNECTED)
        ibway_cm_disconnect(connector->cm, connector->now_ns, handle, no_data);
    else if (cm_state(connection) == IBWAY_CM_SIDR_SENT)
        ibway_cm_destroy(connector->cm, connector->now_ns, handle);
    else
        ibway_cm_reject(connector->cm, connector->now_ns, handle, rejections[ending], no_data);
    finish(connection, ending, reason);
    if (cm_state(connection) == IBWAY_CM_GONE)
        ep_notify(connection, IBWAY_CONNECTION_REUSABLE);
}

static enum ibway_cm_error send_request(struct ep_connection *connection)
{
    struct ibway_connector *connector = connection->connector;
    const struct ibway_connect *plan = &connection->plan->connect;
    struct ibway_cm_connect_params connect = {
        .service_id = plan->service_id,
        .path = plan->path,
        .alternate = plan->alternate,
        .peer_cm_qpn = plan->peer_cm_qpn,
        .peer_to_peer = plan->mode == IBWAY_CONNECT_PEER,
        .qp = connection->endpoint->qp,
        .data = plan->data,
        .context = connection->object.handle,
    };
    enum ibway_cm_error error =
        (plan->mode == IBWAY_CONNECT_LOCATE ? ibway_cm_locate : ibway_cm_connect)(
            connector->cm, connector->now_ns, &connect, &connection->cm_connection);

    if (!error)
        connection->endpoint->state = IBWAY_ENDPOINT_CONNECTING;
    return error;
}

void ep_on_resolved(struct ep_connection *connection, const struct ibway_connector_input *input)
{
    enum ibway_cm_error error;

    ep_set_wait(connection, EP_WAIT_NONE);
    if (input->status != IBWAY_OK) {
        ep_abort(connection, IBWAY_END_UNRESOLVED, input->status);
        return;
    }
    connection->remote.path = *input->path;
    error = send_request(connection);
    if (error)
        ep_abort(connection,
                 error == IBWAY_CM_PORT_DOWN ? IBWAY_END_PORT_DOWN : IBWAY_END_LOCAL_ERROR, error);
}

static void on_path_loaded(struct ep_connection *connection, bool ok)
{
    struct ibway_connector *connector = connection->connector;
    bool peer_asked = cm_state(connection) == IBWAY_CM_LAP_RECEIVED;

    if (peer_asked)
        ibway_cm_answer_path(connector->cm, connector->now_ns, connection->cm_connection,
                             ok ? IBWAY_APR_LOADED : IBWAY_APR_REJECTED, no_data);
    /* One unread event stands for any number of the peer's LAPs, or it could fill the queue. */
    if (ok && !(peer_asked && connection->path_event_queued)) {
        connection->path_event_queued = true;
        ep_notify(connection, IBWAY_CONNECTION_PATH_LOADED);
    } else if (!ok && !peer_asked) {
        notify_why(connection, IBWAY_CONNECTION_PATH_FAILED, IBWAY_END_QP_FAILED, 0);
    }
}

void ep_on_qp_modified(struct ep_connection *connection, bool ok)
{
    struct ibway_connector *connector = connection->connector;
    enum ep_wait wait = connection->wait;

    ep_set_wait(connection, EP_WAIT_NONE);
    if (wait == EP_WAIT_LOAD) {
        on_path_loaded(connection, ok);
    } else if (!ok) {
        ep_abort(connection, IBWAY_END_QP_FAILED, 0);
    } else if (cm_state(connection) == IBWAY_CM_REQ_RECEIVED) {
        ibway_cm_accept(connector->cm, connector->now_ns, connection->cm_connection,
                        connection->plan->connect.data);
    } else {
        ibway_cm_accept(connector->cm, connector->now_ns, connection->cm_connection, no_data);
        establish(connection);
    }
}

/* The handlers of the CM's events. One that keeps the record takes it from `*record`. */

static void on_greeting(struct ep_connection *connection, struct ibway_cm_record **record)
{
    ep_greet(connection, g_steal_pointer(record));
    ep_modify_qp(connection, EP_WAIT_START);
}

static void on_rtu(struct ep_connection *connection, struct ibway_cm_record **record)
{
    (void)record;
    establish(connection);
}

static void on_rej(struct ep_connection *connection, struct ibway_cm_record **record)
{
    struct ep_event *event = finish(connection, IBWAY_END_REJECTED, (*record)->message.reason);

    event->record = g_steal_pointer(record);
}

static void on_dreq(struct ep_connection *connection, struct ibway_cm_record **record)
{
    struct ibway_connector *connector = connection->connector;

    /* The RTU was lost, but the peer was connected and may have sent data. */
    if (connection->endpoint->state < IBWAY_ENDPOINT_CONNECTED)
        establish(connection);
    if (connection->endpoint->state != IBWAY_ENDPOINT_DISCONNECTED)
        finish(connection, IBWAY_END_NONE, 0);
    ibway_cm_disconnect(connector->cm, connector->now_ns, (*record)->connection, no_data);
}

static void on_end(struct ep_connection *connection, struct ibway_cm_record **record)
{
    static const enum ibway_ending endings[] = {
        [IBWAY_CM_EVENT_DREP] = IBWAY_END_NONE,
        [IBWAY_CM_EVENT_TIMEOUT] = IBWAY_END_TIMEOUT,
        [IBWAY_CM_EVENT_PORT_DOWN] = IBWAY_END_PORT_DOWN,
        [IBWAY_CM_EVENT_STALE] = IBWAY_END_STALE,
    };

    finish(connection, endings[(*record)->event], 0);
}

static void on_lap(struct ep_connection *connection, struct ibway_cm_record **record)
{
    struct ibway_connector *connector = connection->connector;

    if (connection->wait == EP_WAIT_NONE)
        ep_modify_qp(connection, EP_WAIT_LOAD);
    else
        ibway_cm_answer_path(connector->cm, connector->now_ns, (*record)->connection,
                             IBWAY_APR_REJECTED, no_data);
}

static void on_apr(struct ep_connection *connection, struct ibway_cm_record **record)
{
    unsigned status = (*record)->message.reason;

    if ((*record)->event == IBWAY_CM_EVENT_LAP_TIMEOUT)
        notify_why(connection, IBWAY_CONNECTION_PATH_FAILED, IBWAY_END_TIMEOUT, 0);
    else if (status != IBWAY_APR_LOADED)
        notify_why(connection, IBWAY_CONNECTION_PATH_FAILED, IBWAY_END_REFUSED, status);
    else
        ep_modify_qp(connection, EP_WAIT_LOAD);
}

static void on_sidr_rep(struct ep_connection *connection, struct ibway_cm_record **record)
{
    const struct ibway_cm_message *reply = &(*record)->message;
    bool found = reply->reason == IBWAY_SIDR_FOUND;
    struct ep_event *event =
        finish(connection, found ? IBWAY_END_NONE : IBWAY_END_REFUSED, reply->reason);

    if (found) {
        event->type = IBWAY_CONNECTION_LOCATED;
        connection->remote.qpn = reply->qpn;
        connection->remote.qkey = reply->qkey;
    }
    event->record = g_steal_pointer(record);
}

static void on_timewait_exit(struct ep_connection *connection, struct ibway_cm_record **record)
{
    (void)record;
    ep_notify(connection, IBWAY_CONNECTION_REUSABLE);
}

#define IN(name) (1U << IBWAY_ENDPOINT_##name)
#define OPENING (IN(CONNECTING) | IN(ACCEPTING))
#define LIVE (OPENING | IN(CONNECTED) | IN(DISCONNECTING))

/* In any other state, the endpoint has already told its consumer the end. */
static const struct {
    unsigned states;
    void (*handle)(struct ep_connection *connection, struct ibway_cm_record **record);
} transitions[IBWAY_CM_EVENT_TIMEWAIT_EXIT + 1] = {
    [IBWAY_CM_EVENT_REQ] = {IN(CONNECTING), on_greeting},
    [IBWAY_CM_EVENT_REP] = {IN(CONNECTING), on_greeting},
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

void ep_on_record(struct ep_connection *connection, struct ibway_cm_record *record)
{
    if (transitions[record->event].states & 1U << connection->endpoint->state)
        transitions[record->event].handle(connection, &record);
    ibway_cm_record_free(record);
}

/* The consumer's calls. */

enum ibway_cm_error ibway_endpoint_new(struct ibway_connector *connector,
                                       const struct ibway_cm_qp *qp, uint64_t context,
                                       ibway_handle *handle)
{
    enum ibway_cm_error error = ibway_cm_check_qp(connector->cm, qp);

    if (error)
        return error;

    struct ep_endpoint *endpoint = g_new0(struct ep_endpoint, 1);

    ibway_handles_add(&connector->handles, &endpoint->object, EP_ENDPOINT);
    connector->status.endpoints++;
    endpoint->state = IBWAY_ENDPOINT_UNCONNECTED;
    endpoint->qp = *qp;
    endpoint->context = context;
    *handle = endpoint->object.handle;
    return IBWAY_CM_OK;
}

enum ibway_cm_error ibway_endpoint_free(struct ibway_connector *connector, uint64_t now_ns,
                                        ibway_handle handle)
{
    struct ep_endpoint *endpoint = find(connector, handle);

    connector->now_ns = now_ns;
    if (!endpoint)
        return IBWAY_CM_STALE_HANDLE;
    if (endpoint->connection)
        ep_let_go(endpoint->connection);
    ibway_handles_remove(&connector->handles, &endpoint->object);
    connector->status.endpoints--;
    g_free(endpoint);
    return ep_finish_call(connector, IBWAY_CM_OK);
}

enum ibway_endpoint_state ibway_endpoint_state_of(const struct ibway_connector *connector,
                                                  ibway_handle handle)
{
    const struct ep_endpoint *endpoint = find(connector, handle);

    return endpoint ? endpoint->state : IBWAY_ENDPOINT_GONE;
}

static enum ibway_cm_error check_connect(const struct ibway_connector *connector,
                                         const struct ep_endpoint *endpoint,
                                         const struct ibway_connect *connect)
{
    bool locate = connect->mode == IBWAY_CONNECT_LOCATE;

    if (!endpoint)
        return IBWAY_CM_STALE_HANDLE;
    if (endpoint->state != IBWAY_ENDPOINT_UNCONNECTED)
        return IBWAY_CM_WRONG_STATE;
    if (connect->mode > IBWAY_CONNECT_LOCATE || connect->peer_cm_qpn >= IBWAY_MULTICAST_QPN ||
        (!connect->path && connect->target.type == IBWAY_ADDR_NONE))
        return IBWAY_CM_INVALID;
    if (!ibway_cm_port_active(connector->cm, connect->port))
        return IBWAY_CM_PORT_DOWN;
    return ibway_cm_check_data(locate ? IBWAY_CM_SIDR_REQ : IBWAY_CM_REQ, connect->data);
}

static void ask_for_path(struct ep_connection *connection, const struct ibway_connect *connect)
{
    struct ibway_connector_action *action = ep_act(connection, IBWAY_CONNECTOR_RESOLVE);

    action->resolve.target = connect->target;
    action->resolve.service_id = connect->service_id;
    action->resolve.pkey = connect->pkey;
    action->resolve.port = connect->port;
    ep_set_wait(connection, EP_WAIT_PATH);
    connection->endpoint->state = IBWAY_ENDPOINT_RESOLVING;
}

enum ibway_cm_error ibway_endpoint_connect(struct ibway_connector *connector, uint64_t now_ns,
                                           ibway_handle handle, const struct ibway_connect *connect)
{
    struct ep_endpoint *endpoint = find(connector, handle);
    enum ibway_cm_error error = check_connect(connector, endpoint, connect);

    if (error)
        return error;

    struct ep_connection *connection = ep_connection_new(connector);

    connector->now_ns = now_ns;
    endpoint->connection = connection;
    connection->endpoint = endpoint;
    connection->service_id = connect->service_id;
    connection->remote.address = connect->target;
    connection->remote.cm_qpn = MAX(connect->peer_cm_qpn, IBWAY_GSI_QPN);
    ep_plan(connection, connect);
    if (connect->timeout_ns && connect->timeout_ns < IBWAY_NEVER - now_ns)
        ibway_timers_set(&connector->timers, &connection->timeout, now_ns + connect->timeout_ns);
    if (connect->path) {
        connection->remote.path = *connect->path;
        if (connect->target.type == IBWAY_ADDR_NONE)
            connection->remote.address = ibway_addr_of_gid(&connect->path->dgid);
        error = send_request(connection);
    } else {
        ask_for_path(connection, connect);
    }
    if (error)
        ep_let_go(connection);
    return ep_finish_call(connector, error);
}

enum ibway_cm_error ibway_endpoint_disconnect(struct ibway_connector *connector, uint64_t now_ns,
                                              ibway_handle handle, enum ibway_disconnect_mode mode)
{
    struct ep_endpoint *endpoint = find(connector, handle);

    connector->now_ns = now_ns;
    if (!endpoint || !endpoint->connection)
        return endpoint ? IBWAY_CM_WRONG_STATE : IBWAY_CM_STALE_HANDLE;
    if (endpoint->state < IBWAY_ENDPOINT_CONNECTED) {
        ep_abort(endpoint->connection, IBWAY_END_CANCELLED, 0);
    } else if (mode == IBWAY_DISCONNECT_ABRUPT) {
        ep_abort(endpoint->connection, IBWAY_END_NONE, 0);
    } else if (endpoint->state == IBWAY_ENDPOINT_CONNECTED) {
        ep_set_wait(endpoint->connection, EP_WAIT_NONE);
        endpoint->state = IBWAY_ENDPOINT_DISCONNECTING;
        ibway_cm_disconnect(connector->cm, now_ns, endpoint->connection->cm_connection, no_data);
    }
    return ep_finish_call(connector, IBWAY_CM_OK);
}

enum ibway_cm_error ibway_endpoint_load_path(struct ibway_connector *connector, uint64_t now_ns,
                                             ibway_handle handle, const struct ibway_path *path)
{
    const struct ep_endpoint *endpoint = find(connector, handle);

    connector->now_ns = now_ns;
    if (!endpoint)
        return IBWAY_CM_STALE_HANDLE;
    if (endpoint->state != IBWAY_ENDPOINT_CONNECTED || endpoint->connection->wait != EP_WAIT_NONE)
        return IBWAY_CM_WRONG_STATE;
    return ep_finish_call(connector, ibway_cm_propose_path(connector->cm, now_ns,
                                                           endpoint->connection->cm_connection,
                                                           path, no_data));
}

enum ibway_cm_error ibway_endpoint_reuse(struct ibway_connector *connector, uint64_t now_ns,
                                         ibway_handle handle, uint32_t qpn)
{
    struct ep_endpoint *endpoint = find(connector, handle);

    connector->now_ns = now_ns;
    if (!endpoint || endpoint->state != IBWAY_ENDPOINT_DISCONNECTED)
        return endpoint ? IBWAY_CM_WRONG_STATE : IBWAY_CM_STALE_HANDLE;

    struct ibway_cm_qp qp = endpoint->qp;

    qp.qpn = qpn;

    enum ibway_cm_error error = ibway_cm_check_qp(connector->cm, &qp);

    if (error)
        return error;
    ep_let_go(endpoint->connection);
    endpoint->qp = qp;
    endpoint->state = IBWAY_ENDPOINT_UNCONNECTED;
    return ep_finish_call(connector, IBWAY_CM_OK);
}
