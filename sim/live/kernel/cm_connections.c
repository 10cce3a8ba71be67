/* The commands become calls on the engine, and its events become the ids'. */
#include "sim/live/kernel/cm_connections.h"

#include "sim/live/kernel/cm_addresses.h"
#include "sim/live/kernel/kernel.h"
#include "sim/live/kernel/manager.h"
#include "sim/live/system.h"

#define MAX_RETRIES 7
#define NO_DATA ((struct ibway_data){0})

/* Between IP addresses, a request's private data begins with this. IPv4 takes the last 4 bytes. */
struct ip_header {
    uint8_t version;
    uint8_t ip_version; /* in the top half */
    uint16_t port;
    uint8_t source[16];
    uint8_t destination[16];
};

static uint64_t now_ns(const struct cm_id *id)
{
    return fabric_now(cm_host(id)->live->fabric);
}

static bool is_datagram(const struct cm_id *id)
{
    return id->qp_type == IBV_QPT_UD;
}

/* Whatever is called on it will have its actions performed. */
static struct ibway_cm *engine_of(const struct cm_id *id)
{
    manager_wake(cm_adapter(id)->cm);
    return cm_adapter(id)->cm->engine;
}

static int errno_of(enum ibway_cm_error error)
{
    return error == IBWAY_CM_OK          ? 0
           : error == IBWAY_CM_FULL      ? ENOMEM
           : error == IBWAY_CM_PORT_DOWN ? ENETDOWN
           : error == IBWAY_CM_QP_BUSY   ? EBUSY
                                         : EINVAL;
}

static union socket_address address_in(const struct ip_header *header, const uint8_t *bytes,
                                       uint16_t port)
{
    bool is_ipv4 = header->ip_version >> 4 == 4;
    struct ibway_addr ip;

    ibway_addr_set(&ip, is_ipv4 ? IBWAY_ADDR_IPV4 : IBWAY_ADDR_IPV6, bytes + (is_ipv4 ? 12 : 0));
    return address_of_ip(&ip, port);
}

static bool takes_request(const struct cm_id *listener, const struct fabric_port *port,
                          const struct ibway_cm_message *request)
{
    struct ip_header header;

    memcpy(&header, request->data, sizeof(header));

    union socket_address called = address_in(&header, header.destination, 0);
    struct ibway_addr own = address_host(&listener->source), wanted = address_host(&called);

    if (listener->state != ID_LISTENING ||
        address_service(listener, &listener->source) != request->service_id ||
        is_datagram(listener) != (request->kind == IBWAY_CM_SIDR_REQ) ||
        (listener->port && listener->port != port))
        return false;
    if (listener->source.family == AF_IB)
        return true;
    if (header.version != 0 || (header.ip_version >> 4 != 4 && header.ip_version >> 4 != 6))
        return false;
    return address_is_any(&listener->source)
               ? !listener->one_family || listener->source.family == called.family
               : ibway_addr_equal(&own, &wanted);
}

static struct cm_id *find_listener(const struct fabric_port *port,
                                   const struct ibway_cm_message *request)
{
    struct cm_id *id;
    GHashTableIter walk;

    g_hash_table_iter_init(&walk, ((struct live_host *)port->host->driver)->cm_ids);
    while (g_hash_table_iter_next(&walk, NULL, (void **)&id))
        if (takes_request(id, port, request))
            return id;
    return NULL;
}

static void put_data(struct cm_event *event, const struct cm_id *id,
                     const struct ibway_cm_message *message, size_t skipped)
{
    struct rdma_ucm_event_resp *response = &event->response;
    size_t size = ibway_cm_data_size(message->kind) - skipped;

    memcpy(is_datagram(id) ? response->param.ud.private_data : response->param.conn.private_data,
           message->data + skipped, size);
    *(is_datagram(id) ? &response->param.ud.private_data_len
                      : &response->param.conn.private_data_len) = (uint8_t)size;
}

/* What the peer offers to do is what this end must be able to take. */
static void put_offer(struct cm_event *event, const struct ibway_cm_message *message)
{
    struct rdma_ucm_conn_param *offer = &event->response.param.conn;

    offer->qp_num = message->qpn;
    offer->srq = message->srq;
    offer->responder_resources = message->initiator_depth;
    offer->initiator_depth = message->responder_resources;
    offer->flow_control = message->flow_control;
    offer->retry_count = message->retry_count;
    offer->rnr_retry_count = message->rnr_retry_count;
}

static void describe_request(struct cm_id *id, const struct cm_id *listener,
                             const struct ibway_cm_record *record)
{
    uint64_t service_id = record->message.service_id;
    struct ip_header header;

    id->has_path = record->primary != NULL;
    id->path = record->primary
                   ? *record->primary
                   : (struct ibway_path){.sgid = id->port->gid, .pkey = record->sender.pkey};
    if (listener->source.family == AF_IB) {
        id->source.ib = (struct ib_socket_address){
            AF_IB, htobe16(id->path.pkey), 0, id->path.sgid, htobe64(service_id), UINT64_MAX};
        id->destination.ib =
            (struct ib_socket_address){AF_IB, htobe16(id->path.pkey), 0, id->path.dgid};
        return;
    }
    memcpy(&header, record->message.data, sizeof(header));
    id->source = address_in(&header, header.destination, (uint16_t)service_id);
    id->destination = address_in(&header, header.source, be16toh(header.port));
}

static void on_request(struct adapter *adapter, const struct ibway_cm_record *record)
{
    struct ibway_cm *engine = adapter->cm->engine;
    struct fabric_port *port = adapter_port(adapter, record->sender.port);
    struct cm_id *listener = find_listener(port, &record->message);
    struct cm_id *id =
        listener ? cm_id_new(listener->channel, listener->port_space, listener->qp_type) : NULL;
    uint64_t now = fabric_now(adapter->host->live->fabric);

    if (!id) {
        if (record->event == IBWAY_CM_EVENT_SIDR_REQ)
            ibway_cm_answer_service(engine, now, record->connection, IBWAY_SIDR_UNSUPPORTED, 0, 0,
                                    NO_DATA);
        else
            ibway_cm_reject(engine, now, record->connection,
                            listener ? IBWAY_REJ_NO_RESOURCES : IBWAY_REJ_INVALID_SERVICE, NO_DATA);
        ibway_cm_destroy(engine, now, record->connection);
        return;
    }
    id->state = ID_CONNECTING;
    id->port = port;
    id->connection = record->connection;
    describe_request(id, listener, record);
    ibway_cm_set_context(engine, id->connection, id->number);

    struct cm_event *event = cm_raise(listener, CM_CONNECT_REQUEST, 0);

    event->response.id = id->number;
    if (!is_datagram(id))
        put_offer(event, &record->message);
    put_data(event, id, &record->message,
             id->source.family == AF_IB ? 0 : sizeof(struct ip_header));
}

static void on_service_found(struct cm_id *id, const struct ibway_cm_message *reply)
{
    struct cm_event *event =
        cm_raise(id, reply->reason ? CM_UNREACHABLE : CM_ESTABLISHED, reply->reason);

    event->response.param.ud.qp_num = reply->qpn;
    event->response.param.ud.qkey = reply->qkey;
    event->response.param.ud.ah_attr = cm_address_of(id, &id->path);
    put_data(event, id, reply, 0);
}

/* An id hears of its end once. */
static void end(struct cm_id *id, enum cm_event_type type, int status,
                const struct ibway_cm_message *message)
{
    if (id->state == ID_ENDED)
        return;
    id->state = ID_ENDED;

    struct cm_event *event = cm_raise(id, type, status);

    if (message)
        put_data(event, id, message, 0);
}

static void on_event(struct adapter *adapter, const struct ibway_cm_record *record)
{
    struct cm_id *id = cm_id_find(adapter->host, (uint32_t)record->context);
    const struct ibway_cm_message *message = &record->message;
    struct cm_event *event;

    if (record->listener) {
        on_request(adapter, record);
        return;
    }
    if (!id || id->connection != record->connection)
        return;

    switch (record->event) {
    case IBWAY_CM_EVENT_REP:
        event = cm_raise(id, CM_CONNECT_RESPONSE, 0);
        put_offer(event, message);
        put_data(event, id, message, 0);
        break;
    case IBWAY_CM_EVENT_RTU:
        cm_raise(id, CM_ESTABLISHED, 0);
        break;
    case IBWAY_CM_EVENT_SIDR_REP:
        on_service_found(id, message);
        break;
    case IBWAY_CM_EVENT_REJ:
        end(id, CM_REJECTED, message->reason, message);
        break;
    case IBWAY_CM_EVENT_DREQ:
        /* Where both ends have asked, the program has nothing more to say. */
        if (id->state == ID_DISCONNECTING)
            ibway_cm_disconnect(engine_of(id), now_ns(id), id->connection, NO_DATA);
        end(id, CM_DISCONNECTED, 0, NULL);
        break;
    case IBWAY_CM_EVENT_DREP:
    case IBWAY_CM_EVENT_STALE:
        end(id, CM_DISCONNECTED, 0, NULL);
        break;
    case IBWAY_CM_EVENT_TIMEOUT:
    case IBWAY_CM_EVENT_PORT_DOWN:
        end(id, id->state == ID_DISCONNECTING ? CM_DISCONNECTED : CM_UNREACHABLE, -ETIMEDOUT, NULL);
        break;
    case IBWAY_CM_EVENT_LAP:
        ibway_cm_answer_path(engine_of(id), now_ns(id), id->connection, IBWAY_APR_REJECTED,
                             NO_DATA);
        break;
    case IBWAY_CM_EVENT_TIMEWAIT_EXIT:
        /* Linux lets a rejected or unanswered connection go at once. */
        if (id->was_established)
            cm_raise(id, CM_TIMEWAIT_EXIT, 0);
        break;
    default:
        break;
    }
    id->was_established |=
        record->event == IBWAY_CM_EVENT_REP || record->event == IBWAY_CM_EVENT_RTU;
}

static bool is_idle(void *data)
{
    const struct adapter *adapter = data;
    const struct cm_id *id;
    GHashTableIter walk;

    g_hash_table_iter_init(&walk, adapter->host->cm_ids);
    while (g_hash_table_iter_next(&walk, NULL, (void **)&id))
        if ((id->state == ID_LISTENING || id->connection) &&
            (!id->port || cm_adapter(id) == adapter))
            return false;
    return true;
}

static void start_managers(struct live_host *host)
{
    static const struct manager_calls calls = {on_event, is_idle};

    for (unsigned i = 0; i < host->adapters->len; i++)
        manager_start(host->adapters->pdata[i], &calls);
}

/* Returns 0 or an errno. */
static int claim_qp1(const struct cm_id *id)
{
    const GPtrArray *adapters = cm_host(id)->adapters;

    start_managers(cm_host(id));
    for (unsigned i = 0; i < adapters->len; i++) {
        const struct adapter *adapter = adapters->pdata[i];

        if ((!id->port || cm_adapter(id) == adapter) &&
            !manager_is_displaced(adapter->cm, id->port ? id->port->number : 0))
            return 0;
    }
    process_say(id->channel->file.process,
                "another program on this host has QP 1 for a CM of its own");
    return EBUSY;
}

int cm_listen(const struct cm_command *command)
{
    struct cm_id *id = command->id;
    int error =
        id->state == ID_IDLE ? cm_bind_to(id, &(union socket_address){.ib.family = AF_INET}) : 0;

    if (error || (id->state != ID_BOUND && id->state != ID_LISTENING))
        return error ? error : EINVAL;
    error = cm_port_is_taken(id, true) ? EADDRINUSE : claim_qp1(id);
    if (!error)
        id->state = ID_LISTENING;
    return error;
}

static struct ibway_cm_qp qp_of(const struct rdma_ucm_conn_param *offer)
{
    return (struct ibway_cm_qp){offer->qp_num & IBWAY_MULTICAST_QPN,
                                offer->responder_resources,
                                offer->initiator_depth,
                                MIN(offer->retry_count, MAX_RETRIES),
                                MIN(offer->rnr_retry_count, MAX_RETRIES),
                                offer->srq};
}

static size_t write_header(const struct cm_id *id, struct ip_header *header)
{
    struct ibway_addr source = address_host(&id->source),
                      destination = address_host(&id->destination);

    if (id->source.family == AF_IB)
        return 0;
    *header = (struct ip_header){0, (id->source.family == AF_INET ? 4 : 6) << 4,
                                 htobe16(address_port(&id->source))};
    memcpy(header->source + 16 - source.length, source.bytes, source.length);
    memcpy(header->destination + 16 - destination.length, destination.bytes, destination.length);
    return sizeof(*header);
}

int cm_connect(const struct cm_command *command)
{
    const struct rdma_ucm_conn_param *offer =
        &((const struct rdma_ucm_connect *)command->request)->conn_param;
    struct cm_id *id = command->id;
    struct live *live = cm_host(id)->live;
    union {
        struct ip_header header;
        uint8_t bytes[sizeof(struct ip_header) + RDMA_MAX_PRIVATE_DATA];
    } data;
    int error = id->state == ID_HAS_PATH && offer->valid ? claim_qp1(id) : EINVAL;

    if (error)
        return error;

    /* A host where nothing has run yet must still refuse the request, and not keep silent. */
    struct fabric_port *peer = fabric_addressee(id->port->subnet, id->path.dlid, &id->path.dgid);
    size_t header_size = write_header(id, &data.header);
    struct ibway_cm_connect_params connect = {
        .service_id = address_service(id, &id->destination),
        .path = &id->path,
        .qp = qp_of(offer),
        .data = {data.bytes, header_size + offer->private_data_len},
        .context = id->number,
    };

    if (peer && peer->host)
        start_managers(live_host(live, peer->host));
    memcpy(data.bytes + header_size, offer->private_data, offer->private_data_len);
    error = errno_of((is_datagram(id) ? ibway_cm_locate : ibway_cm_connect)(
        engine_of(id), now_ns(id), &connect, &id->connection));
    if (!error)
        id->state = ID_CONNECTING;
    return error;
}

/* The active side accepts the response too, and then gives no parameters. */
int cm_accept(const struct cm_command *command)
{
    const struct rdma_ucm_accept *request = command->request;
    const struct rdma_ucm_conn_param *offer = &request->conn_param;
    struct ibway_data data = {offer->private_data, offer->valid ? offer->private_data_len : 0};
    struct ibway_cm_qp qp = qp_of(offer);
    struct cm_id *id = command->id;
    enum ibway_cm_error error = IBWAY_CM_OK;

    if (!id->connection)
        return EINVAL;
    if (is_datagram(id)) {
        error = ibway_cm_answer_service(engine_of(id), now_ns(id), id->connection, IBWAY_SIDR_FOUND,
                                        qp.qpn, offer->qkey ? offer->qkey : id->qkey, data);
    } else {
        if (offer->valid && !(error = ibway_cm_check_data(IBWAY_CM_REP, data)))
            error = ibway_cm_attach(engine_of(id), id->connection, &qp);
        if (!error)
            error = ibway_cm_accept(engine_of(id), now_ns(id), id->connection, data);
    }
    if (!error && offer->valid)
        id->user_handle = request->uid;
    return errno_of(error);
}

int cm_reject(const struct cm_command *command)
{
    const struct rdma_ucm_reject *request = command->request;
    struct ibway_data data = {request->private_data, request->private_data_len};
    struct cm_id *id = command->id;

    if (!id->connection)
        return EINVAL;
    if (is_datagram(id))
        return errno_of(ibway_cm_answer_service(engine_of(id), now_ns(id), id->connection,
                                                IBWAY_SIDR_REJECTED, 0, 0, data));
    return errno_of(ibway_cm_reject(engine_of(id), now_ns(id), id->connection,
                                    request->reason ? request->reason : IBWAY_REJ_CONSUMER, data));
}

/* As under Linux, it is no error if the connection has ended already. */
int cm_disconnect(const struct cm_command *command)
{
    struct cm_id *id = command->id;

    if (!id->connection)
        return EINVAL;
    if (ibway_cm_disconnect(engine_of(id), now_ns(id), id->connection, NO_DATA) == IBWAY_CM_OK &&
        id->state == ID_CONNECTING)
        id->state = ID_DISCONNECTING;
    return 0;
}

int cm_notify(const struct cm_command *command)
{
    const struct rdma_ucm_notify *request = command->request;
    struct cm_id *id = command->id;

    if (!id->connection || request->event != IBV_EVENT_COMM_EST)
        return EINVAL;
    if (ibway_cm_state_of(engine_of(id), id->connection) == IBWAY_CM_ESTABLISHED)
        return EISCONN;
    return errno_of(ibway_cm_first_data(engine_of(id), now_ns(id), id->connection));
}

void cm_drop_connection(struct cm_id *id)
{
    if (id->connection)
        ibway_cm_destroy(engine_of(id), now_ns(id), id->connection);
    id->connection = 0;
}
