/* A MAD goes to the model's SA, to its management agents, or to another port's QP 1. */
#include "sim/live/kernel/mad.h"

#include "engine/base/bytes.h"
#include "sim/live/kernel/objects.h"

#define GENERAL_SERVICES_QPN 1
#define CLASS_AT 1
#define METHOD_AT 3
#define TID_AT 8
#define METHOD_IS_RESPONSE 0x80

struct mad_port {
    struct live *live;
    struct fabric_port *model; /* NULL with no cable, and then so are the next two */
    struct fabric_sa_client *sa;
    struct fabric_qp *qp;
    GSList *agents; /* the latest first */
};

struct mad_agent {
    struct mad_port *port;
    struct mad_registration registration;
    uint32_t tid_prefix;
    GHashTable *requests; /* by their transaction id on the wire */
};

struct request {
    uint64_t tid;
    struct mad_agent *agent;
    struct fabric_timer timer;
    uint32_t retries_left;
    struct ib_user_mad_hdr header;
    uint8_t bytes[IBWAY_MAD_SIZE]; /* as the agent gave them */
    bool is_answered;              /* by a management agent, whose response is in `bytes` */
};

static void request_free(void *data)
{
    struct request *request = data;

    fabric_timer_set(request->agent->port->live->fabric, &request->timer, IBWAY_NEVER);
    g_free(request);
}

/* The receiver may send again, or unregister. */
static void finish(struct request *request, struct ib_user_mad_hdr header, const uint8_t *bytes,
                   size_t size)
{
    const struct mad_registration *registration = &request->agent->registration;

    g_hash_table_steal(request->agent->requests, &request->tid);
    fabric_timer_set(request->agent->port->live->fabric, &request->timer, IBWAY_NEVER);
    registration->receive(registration->data, &header, bytes,
                          registration->reassembles ? size : MIN(size, IBWAY_MAD_SIZE));
    g_free(request);
}

/* A response that nothing waits for is dropped: it is late, a repeat, or had no timeout. */
static struct request *request_for(const struct mad_port *port, const uint8_t *bytes)
{
    uint64_t tid = ibway_get64(bytes + TID_AT);

    for (const GSList *item = port->agents; item; item = item->next) {
        const struct mad_agent *agent = item->data;

        if (agent->tid_prefix == tid >> 32)
            return g_hash_table_lookup(agent->requests, &tid);
    }
    return NULL;
}

/* The SA and the management agents answer from where they were asked. */
static void finish_as_asked(struct request *request, const uint8_t *bytes, size_t size)
{
    const struct ib_user_mad_hdr *asked = &request->header;

    finish(
        request,
        (struct ib_user_mad_hdr){
            .qpn = asked->qpn, .lid = asked->lid, .sl = asked->sl, .pkey_index = asked->pkey_index},
        bytes, size);
}

static void on_sa_response(void *data, const uint8_t *bytes, size_t size)
{
    struct request *request = size >= MAD_HEADER_SIZE ? request_for(data, bytes) : NULL;

    if (request)
        finish_as_asked(request, bytes, size);
}

static bool shares_methods(const struct mad_registration *a, const struct mad_registration *b)
{
    return a->class == b->class && (a->methods[0] & b->methods[0] || a->methods[1] & b->methods[1]);
}

static struct mad_agent *server_of(const struct mad_port *port,
                                   const struct mad_registration *wanted)
{
    for (const GSList *item = port->agents; item; item = item->next)
        if (shares_methods(&((struct mad_agent *)item->data)->registration, wanted))
            return item->data;
    return NULL;
}

static bool on_packet(void *data, const struct fabric_packet *packet)
{
    const struct mad_port *port = data;

    if (packet->size != IBWAY_MAD_SIZE)
        return true;

    uint8_t method = packet->bytes[METHOD_AT];
    struct ib_user_mad_hdr header = {
        .qpn = htobe32(packet->source_qpn),
        .lid = htobe16(packet->slid),
        .sl = packet->to.sl,
        .path_bits = fabric_packet_received(packet, port->model).path_bits,
        .grh_present = packet->grh,
        .pkey_index = (uint16_t)port_find_pkey(port->model, packet->pkey),
    };

    if (packet->grh) {
        memcpy(header.gid, packet->sgid.raw, sizeof(header.gid));
        header.hop_limit = UINT8_MAX;
        header.traffic_class = packet->to.traffic_class;
        header.flow_label = htobe32(packet->to.flow_label);
    }
    if (method & METHOD_IS_RESPONSE) {
        struct request *request = request_for(port, packet->bytes);

        if (request)
            finish(request, header, packet->bytes, packet->size);
        return true;
    }

    struct mad_registration wanted = {.class = packet->bytes[CLASS_AT]};

    wanted.methods[method / 64] = UINT64_C(1) << method % 64;

    const struct mad_agent *server = server_of(port, &wanted);

    if (server)
        server->registration.receive(server->registration.data, &header, packet->bytes,
                                     packet->size);
    return true;
}

void mad_ports_open(struct adapter *adapter)
{
    static const struct fabric_qp_calls calls = {.receive = on_packet};
    struct live *live = adapter->host->live;

    adapter->mad_ports = g_new0(struct mad_port *, adapter->port_count);
    for (unsigned i = 0; i < adapter->port_count; i++) {
        struct mad_port *port = adapter->mad_ports[i] = g_new0(struct mad_port, 1);
        struct fabric_qp_config config = {.calls = &calls,
                                          .data = port,
                                          .qkey = IBWAY_QKEY,
                                          .qpn = GENERAL_SERVICES_QPN,
                                          .bystander = true};

        port->live = live;
        port->model = adapter_port(adapter, i + 1);
        if (port->model) {
            port->sa = fabric_sa_open(live->fabric, port->model, on_sa_response, port);
            port->qp = fabric_qp_open(live->fabric, port->model, &config);
        }
    }
}

void mad_ports_close(struct adapter *adapter)
{
    for (unsigned i = 0; i < adapter->port_count; i++) {
        struct mad_port *port = adapter->mad_ports[i];

        g_assert(!port->agents);
        g_clear_pointer(&port->sa, fabric_sa_close);
        g_clear_pointer(&port->qp, fabric_qp_close);
        g_free(port);
    }
    g_clear_pointer(&adapter->mad_ports, g_free);
}

struct mad_agent *mad_register(struct adapter *adapter, unsigned number,
                               const struct mad_registration *registration)
{
    struct mad_port *port = adapter->mad_ports[number - 1];
    const struct mad_agent *other = server_of(port, registration);
    bool yields = registration->is_idle != NULL;

    if (other && !yields &&
        !(other->registration.is_idle && other->registration.is_idle(other->registration.data)))
        return NULL;

    struct mad_agent *agent = g_new(struct mad_agent, 1);

    *agent =
        (struct mad_agent){port, *registration, ++port->live->kernel->last_id,
                           g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, request_free)};
    port->agents = (yields ? g_slist_append : g_slist_prepend)(port->agents, agent);
    return agent;
}

void mad_unregister(struct mad_agent *agent)
{
    agent->port->agents = g_slist_remove(agent->port->agents, agent);
    g_hash_table_unref(agent->requests);
    g_free(agent);
}

bool mad_is_displaced(const struct mad_agent *agent)
{
    return server_of(agent->port, &agent->registration) != agent;
}

struct ib_user_mad_hdr mad_header_to(const struct ibway_route *to, uint16_t pkey_index)
{
    struct ib_user_mad_hdr header = {
        .qpn = htobe32(to->qpn),
        .qkey = htobe32(IBWAY_QKEY),
        .lid = htobe16(to->dlid),
        .sl = to->sl,
        .path_bits = to->path_bits,
        .grh_present = !ibway_gid_is_zero(&to->dgid),
        .hop_limit = to->hop_limit,
        .traffic_class = to->traffic_class,
        .flow_label = htobe32(to->flow_label),
        .pkey_index = pkey_index,
    };

    memcpy(header.gid, to->dgid.raw, sizeof(header.gid));
    return header;
}

static struct fabric_send send_of(const struct ib_user_mad_hdr *header)
{
    struct ib_uverbs_ah_attr address = {
        .grh = {.flow_label = be32toh(header->flow_label),
                .sgid_index = header->gid_index,
                .hop_limit = header->hop_limit,
                .traffic_class = header->traffic_class},
        .dlid = be16toh(header->lid),
        .sl = header->sl,
        .src_path_bits = header->path_bits,
        .is_global = header->grh_present,
    };
    uint32_t qkey = be32toh(header->qkey);

    memcpy(address.grh.dgid, header->gid, sizeof(address.grh.dgid));
    return send_to(&address, be32toh(header->qpn), qkey & QKEY_USE_OWN ? IBWAY_QKEY : qkey);
}

static void transmit(struct request *request)
{
    const struct mad_port *port = request->agent->port;
    struct fabric *fabric = port->live->fabric;
    struct fabric_send send = send_of(&request->header);
    uint64_t timeout_ns = request->header.timeout_ms * IBWAY_MS;
    uint8_t wire[IBWAY_MAD_SIZE];

    memcpy(wire, request->bytes, sizeof(wire));
    ibway_put64(wire + TID_AT, request->tid);
    send.bytes = wire;
    send.size = sizeof(wire);
    if (port->model && agents_serve(wire)) {
        request->is_answered = agents_answer(port->live->agents, port->model, send.to.dlid, wire);
        if (request->is_answered)
            memcpy(request->bytes, wire, sizeof(wire));
    } else if (port->model && wire[CLASS_AT] == IBWAY_SA_CLASS) {
        if (send.to.qpn == GENERAL_SERVICES_QPN && send.qkey == IBWAY_QKEY)
            fabric_sa_send_to(port->sa, &send.to, request->header.pkey_index, wire, sizeof(wire));
    } else if (port->model) {
        port->qp->config.pkey_index = request->header.pkey_index;
        fabric_qp_send(port->qp, &send);
    }
    if (timeout_ns > 0)
        fabric_timer_set(fabric, &request->timer,
                         fabric_now(fabric) + (request->is_answered ? 0 : timeout_ns));
}

static void on_timer(struct fabric_timer *timer)
{
    struct request *request = IBWAY_OWNER(timer, struct request, timer);

    if (request->is_answered) {
        finish_as_asked(request, request->bytes, IBWAY_MAD_SIZE);
    } else if (request->retries_left-- > 0) {
        transmit(request);
    } else {
        request->header.status = ETIMEDOUT;
        finish(request, request->header, request->bytes, MAD_HEADER_SIZE);
    }
}

int mad_send(struct mad_agent *agent, const struct ib_user_mad_hdr *header,
             const uint8_t bytes[IBWAY_MAD_SIZE])
{
    const struct fabric_port *port = agent->port->model;
    uint64_t tid = ibway_get64(bytes + TID_AT);

    if (!agent->registration.keeps_tid && !(bytes[METHOD_AT] & METHOD_IS_RESPONSE))
        tid = (uint64_t)agent->tid_prefix << 32 | (uint32_t)tid;
    if (g_hash_table_contains(agent->requests, &tid) ||
        (port && header->grh_present && !fabric_port_gid(port, header->gid_index)))
        return EINVAL;

    struct request *request = g_new(struct request, 1);

    *request = (struct request){tid, agent, {.fire = on_timer}, header->retries, *header};
    memcpy(request->bytes, bytes, sizeof(request->bytes));
    transmit(request);
    if (header->timeout_ms > 0)
        g_hash_table_insert(agent->requests, &request->tid, request);
    else
        g_free(request);
    return 0;
}
