/* The SA as a server: requests travel to it, queue, take time, and are answered or dropped. */
#include "sim/fabric/sa_service.h"

#include "sim/fabric/groups.h"
#include "sim/fabric/ports.h"
#include "sim/fabric/wire.h"

#define MAD_METHOD_AT 3

/* A GRcBox, so that its requests can outlast it. */
struct fabric_sa_client {
    struct fabric *fabric; /* NULL once it is closed */
    struct fabric_port *port;
    fabric_sa_receive *receive;
    void *data;
    GList link;
};

struct exchange {
    struct packet *request;
    struct fabric_sa_client *client;
    uint64_t arrived_ns;
    uint64_t ticket;
};

static void exchange_free(void *data)
{
    struct exchange *exchange = data;

    fabric_packet_release(&exchange->request->visible);
    g_rc_box_release(exchange->client);
    g_free(exchange);
}

struct sa_costs *fabric_sa_costs(struct fabric *fabric)
{
    return &fabric->sa.costs;
}

const struct sa_stats *fabric_sa_stats(const struct fabric *fabric)
{
    return &fabric->sa.stats;
}

uint64_t fabric_sa_backlog_ns(const struct fabric *fabric)
{
    uint64_t oldest_ns = fabric->now_ns;

    for (uint32_t i = 0; i < fabric->topology->subnet_count; i++) {
        const GList *oldest = fabric->subnets[i].queue.head;

        if (oldest)
            oldest_ns = MIN(oldest_ns, ((const struct exchange *)oldest->data)->arrived_ns);
    }
    return fabric->now_ns - oldest_ns;
}

void fabric_truncate_tables(struct fabric *fabric, uint64_t count)
{
    fabric->sa.truncations = count;
}

static void response_arrives(struct event *event)
{
    const struct fabric_sa_client *client = event->object;
    const struct fabric_packet *packet = &event->packet->visible;
    enum fabric_fate fate = FABRIC_DELIVERED;

    if (fabric_port_by_lid(packet->subnet, packet->to.dlid) != client->port->physical)
        fate = FABRIC_WRONG_LID;
    else if (!client->port->active)
        fate = FABRIC_RECEIVER_DOWN;
    else if (!fabric_port_pkey(client->port, packet->pkey))
        fate = FABRIC_WRONG_PKEY;
    else if (!client->fabric)
        fate = FABRIC_WRONG_QPN;
    packet_trace(event->fabric, event->packet, fate, client->port);
    if (fate == FABRIC_DELIVERED)
        client->receive(client->data, packet->bytes, packet->size);
}

static size_t after_truncation(struct sa *sa, const struct exchange *exchange, size_t size)
{
    if (!sa->truncations || exchange->request->visible.kind != PACKET_TABLE_QUERY ||
        size < IBWAY_SA_HEADER_SIZE + IBWAY_PATH_SIZE)
        return size;
    if (sa->truncations != FABRIC_ALWAYS)
        sa->truncations--;

    size_t records = (size - IBWAY_SA_HEADER_SIZE) / IBWAY_PATH_SIZE;

    return IBWAY_SA_HEADER_SIZE + records / 2 * IBWAY_PATH_SIZE + IBWAY_PATH_SIZE / 2;
}

static void respond(struct fabric *fabric, const struct exchange *exchange, const uint8_t *bytes,
                    size_t size)
{
    const struct fabric_packet *request = &exchange->request->visible;
    /* It takes its request's number, so that its fate does not hang on other hosts' requests. */
    struct fabric_packet header = {
        .to = {.dlid = request->slid, .qpn = GENERAL_SERVICES_QPN},
        .sequence = request->sequence,
        .source_qpn = GENERAL_SERVICES_QPN,
        .qkey = IBWAY_QKEY,
        .subnet = request->subnet,
        .slid = request->subnet->sm_lid,
        .pkey = IBWAY_PKEY_FULL | IBWAY_PKEY_DEFAULT,
        .bytes = bytes,
        .size = after_truncation(&fabric->sa, exchange, size),
    };
    struct packet *packet = packet_launch(fabric, &header, request->from);

    fabric->sa.stats.answered++;
    if (!packet)
        return;
    packet_travel(fabric, packet, request->from, response_arrives, exchange->client);
    fabric_packet_release(&packet->visible);
}

static uint64_t service_time(const struct sa *sa, const GByteArray *response, size_t records)
{
    uint64_t ns = sa->costs.query_ns + records * sa->costs.record_ns;
    size_t data = response->len - IBWAY_SA_HEADER_SIZE;

    if (response->data[MAD_METHOD_AT] == (IBWAY_SA_GET_TABLE | IBWAY_SA_RESPONSE))
        ns += (data + IBWAY_SA_SEGMENT_SIZE - 1) / IBWAY_SA_SEGMENT_SIZE * sa->costs.segment_ns;
    return ns;
}

/* What an SA that distrusts its hosts keeps from them: the layout of the fabric. */
static bool asks_about_fabric(const struct fabric_packet *request)
{
    struct ibway_sa_header header;

    return request->kind == PACKET_TABLE_QUERY ||
           (ibway_sa_header_decode(&header, request->bytes, request->size) &&
            (header.attribute == IBWAY_SA_LINK || header.attribute == IBWAY_SA_SWITCH_INFO));
}

/* The answer is that of the moment when the work on it begins. */
static enum fabric_fate begin_serving(struct fabric *fabric, struct exchange *exchange)
{
    const struct fabric_packet *request = &exchange->request->visible;
    /* The SA knows who is asking only by the headers. */
    const struct fabric_port *requester = known_port(
        fabric_addressee(request->subnet, request->slid, request->grh ? &request->sgid : NULL));
    struct subnet_state *subnet = request->subnet->state;
    struct sa *sa = &fabric->sa;

    if (fabric->now_ns - exchange->arrived_ns > sa->costs.queue_ns) {
        sa->stats.dropped++;
        return FABRIC_SA_OVERLOADED;
    }
    if (!requester)
        return FABRIC_SENDER_DOWN;
    if (sa->costs.drops_tables && asks_about_fabric(request))
        return FABRIC_SA_REFUSED;

    size_t records = sa_answer(fabric, requester, request->bytes, request->size, subnet->response);

    if (!subnet->response->len)
        return FABRIC_MALFORMED;

    uint64_t busy_ns = service_time(sa, subnet->response, records);

    if (request->kind == PACKET_PATH_QUERY || request->kind == PACKET_TABLE_QUERY)
        sa->stats.records += records;
    sa->stats.busy_ns += busy_ns;
    subnet->serving = exchange;
    fabric_timer_set(fabric, &subnet->served, fabric->now_ns + busy_ns);
    return FABRIC_DELIVERED;
}

static void serve_next(struct subnet_state *subnet)
{
    struct fabric *fabric = subnet->visible.fabric;

    while (!subnet->serving && subnet->queue.length) {
        struct exchange *exchange = g_queue_pop_head(&subnet->queue);
        enum fabric_fate fate = begin_serving(fabric, exchange);

        fabric->sa.stats.queued--;
        if (fate != FABRIC_DELIVERED) {
            packet_trace(fabric, exchange->request, fate, NULL);
            exchange_free(exchange);
        }
    }
}

static void finish_serving(struct fabric_timer *timer)
{
    struct subnet_state *subnet = IBWAY_OWNER(timer, struct subnet_state, served);

    respond(subnet->visible.fabric, subnet->serving, subnet->response->data, subnet->response->len);
    g_clear_pointer(&subnet->serving, exchange_free);
    serve_next(subnet);
}

static void count_request(struct sa_stats *stats, enum packet_kind kind)
{
    stats->requests++;
    stats->path_queries += kind == PACKET_PATH_QUERY || kind == PACKET_TABLE_QUERY;
    stats->tables += kind == PACKET_TABLE_QUERY;
    stats->joins += kind == PACKET_JOIN;
}

static bool is_sa_gid(const struct fabric_subnet *subnet, const struct ibway_gid *gid)
{
    return ibway_gid_prefix(gid) == subnet->prefix && ibway_gid_guid(gid) == FABRIC_SA_GUID;
}

static void request_arrives(struct event *event)
{
    struct fabric *fabric = event->fabric;
    const struct fabric_packet *request = &event->packet->visible;
    struct sa *sa = &fabric->sa;
    enum fabric_fate fate = request->subnet->sa_down ? FABRIC_SA_DOWN : FABRIC_DELIVERED;

    if (request->to.dlid != request->subnet->sm_lid)
        fate = FABRIC_WRONG_LID;
    else if (request->grh && !is_sa_gid(request->subnet, &request->to.dgid))
        fate = FABRIC_WRONG_GID;
    else if (!ibway_same_partition(request->pkey, IBWAY_PKEY_DEFAULT))
        fate = FABRIC_WRONG_PKEY;
    else
        count_request(&sa->stats, request->kind);
    packet_trace(fabric, event->packet, fate, NULL);
    if (fate != FABRIC_DELIVERED)
        return;

    struct exchange *exchange = g_new(struct exchange, 1);

    fabric_packet_keep(request);
    *exchange = (struct exchange){event->packet, g_rc_box_acquire(event->object), fabric->now_ns,
                                  ++sa->tickets};
    if (sa->relay) {
        g_hash_table_insert(sa->relayed, &exchange->ticket, exchange);
        sa->relay(sa->relay_data, exchange->ticket, request);
        return;
    }
    g_queue_push_tail(&request->subnet->state->queue, exchange);
    sa->stats.queued++;
    serve_next(request->subnet->state);
}

struct fabric_sa_client *fabric_sa_open(struct fabric *fabric, struct fabric_port *port,
                                        fabric_sa_receive *receive, void *data)
{
    struct fabric_sa_client *client = g_rc_box_new(struct fabric_sa_client);

    *client = (struct fabric_sa_client){fabric, port, receive, data, {.data = client}};
    g_queue_push_tail_link(&fabric->sa.clients, &client->link);
    return client;
}

void fabric_sa_close(struct fabric_sa_client *client)
{
    g_queue_unlink(&client->fabric->sa.clients, &client->link);
    client->fabric = NULL;
    g_rc_box_release(client);
}

void fabric_sa_send_to(struct fabric_sa_client *client, const struct ibway_route *to,
                       uint16_t pkey_index, const uint8_t *bytes, size_t size)
{
    struct fabric_port *port = client->port;
    struct fabric_packet header = {
        .from = port,
        .subnet = port->subnet,
        .to = {.dgid = to->dgid, .dlid = to->dlid, .qpn = GENERAL_SERVICES_QPN},
        .grh = !ibway_gid_is_zero(&to->dgid),
        .sgid = port->gid,
        .source_qpn = GENERAL_SERVICES_QPN,
        .qkey = IBWAY_QKEY,
        .slid = port->lid,
        .pkey = pkey_index < port->pkey_count ? port->pkeys[pkey_index] : 0,
        .bytes = bytes,
        .size = size,
    };
    struct packet *packet = packet_launch(client->fabric, &header, port);

    if (!packet)
        return;
    packet_travel(client->fabric, packet, NULL, request_arrives, client);
    fabric_packet_release(&packet->visible);
}

void fabric_sa_send(struct fabric_sa_client *client, uint16_t dlid, uint16_t pkey_index,
                    const uint8_t *bytes, size_t size)
{
    struct ibway_route to = {.dlid = dlid};

    if (client->port->requires_grh)
        to.dgid = ibway_gid_make(client->port->subnet->prefix, FABRIC_SA_GUID);
    fabric_sa_send_to(client, &to, pkey_index, bytes, size);
}

void fabric_sa_redirect(struct fabric *fabric, fabric_sa_relay *relay, void *data)
{
    fabric->sa.relay = relay;
    fabric->sa.relay_data = data;
}

static void learn_membership(struct fabric *fabric, const struct fabric_packet *request,
                             const uint8_t *bytes, size_t size)
{
    struct ibway_sa_header header;
    struct ibway_member asked, granted;
    size_t whole = IBWAY_SA_HEADER_SIZE + IBWAY_MEMBER_SIZE;

    if (size < whole || request->size < whole || !ibway_sa_header_decode(&header, bytes, size) ||
        header.attribute != IBWAY_SA_MEMBER || header.status)
        return;
    ibway_member_decode(&asked, request->bytes + IBWAY_SA_HEADER_SIZE);
    ibway_member_decode(&granted, bytes + IBWAY_SA_HEADER_SIZE);

    struct fabric_port *port = known_port(fabric_port_by_gid(fabric, &granted.port_gid));

    if (port && request->kind == PACKET_JOIN)
        group_join(fabric, port, &granted, port != request->from);
    else if (port && request->bytes[MAD_METHOD_AT] == IBWAY_SA_DELETE)
        group_leave(fabric, port, &granted.mgid, asked.join_state);
}

void fabric_sa_reply(struct fabric *fabric, uint64_t ticket, const uint8_t *bytes, size_t size)
{
    const struct exchange *exchange = g_hash_table_lookup(fabric->sa.relayed, &ticket);

    if (exchange && size) {
        learn_membership(fabric, &exchange->request->visible, bytes, size);
        respond(fabric, exchange, bytes, size);
    }
    g_hash_table_remove(fabric->sa.relayed, &ticket);
}

static gboolean is_in_subnet(G_GNUC_UNUSED void *ticket, void *exchange, void *subnet)
{
    return ((const struct exchange *)exchange)->request->visible.subnet == subnet;
}

void sa_forget_queue(const struct fabric_subnet *subnet)
{
    struct fabric *fabric = subnet->fabric;
    struct subnet_state *state = subnet->state;

    fabric->sa.stats.queued -= state->queue.length;
    if (state->serving)
        g_queue_push_head(&state->queue, g_steal_pointer(&state->serving));
    fabric_timer_set(fabric, &state->served, IBWAY_NEVER);
    for (struct exchange *exchange; (exchange = g_queue_pop_head(&state->queue));) {
        packet_trace(fabric, exchange->request, FABRIC_SA_DOWN, NULL);
        exchange_free(exchange);
    }
    g_hash_table_foreach_remove(fabric->sa.relayed, is_in_subnet, &state->visible);
}

void sa_init(struct fabric *fabric)
{
    fabric->sa = (struct sa){
        .costs = {.query_ns = 20 * IBWAY_US,
                  .record_ns = 600,
                  .segment_ns = 5 * IBWAY_US,
                  .queue_ns = 10 * IBWAY_SECOND},
        .qos_rules = g_array_new(false, false, sizeof(struct qos_rule)),
        .relayed = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, exchange_free),
    };
    for (uint32_t i = 0; i < fabric->topology->subnet_count; i++) {
        fabric->subnets[i].served.fire = finish_serving;
        fabric->subnets[i].response = g_byte_array_new();
    }
}

void sa_clear(struct fabric *fabric)
{
    struct sa *sa = &fabric->sa;

    for (uint32_t i = 0; i < fabric->topology->subnet_count; i++) {
        g_clear_pointer(&fabric->subnets[i].serving, exchange_free);
        g_queue_clear_full(&fabric->subnets[i].queue, exchange_free);
        g_byte_array_unref(fabric->subnets[i].response);
    }
    g_hash_table_unref(sa->relayed);
    while (sa->clients.head)
        fabric_sa_close(sa->clients.head->data);
    g_array_unref(sa->qos_rules);
}
