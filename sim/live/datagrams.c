/* Programs' queue pairs, as queue pairs of the fabric model. */
#include "sim/live/live.h"

#include <infiniband/verbs.h>

#define FIRST_QPN 0x1000

struct group {
    struct ibway_gid mgid;
    uint16_t mlid;
};

/* It has a number and may have groups before it has a port, and so before the model knows of it. */
struct pair {
    struct connection *owner;
    struct adapter *adapter;
    uint32_t qpn;
    struct live_qp settings;
    struct fabric_qp *model;
    GArray *groups;
    GArray *completions; /* of struct live_message: those held back */
    uint32_t in_model;   /* sends that the model has yet to complete */
    bool has_doomed;     /* a bad send waits for those, to keep its place in the order */
    uint32_t doomed_sequence;
};

static struct pair *pair_of(const struct connection *owner, uint32_t qpn)
{
    struct pair *pair = g_hash_table_lookup(owner->live->pairs, GUINT_TO_POINTER(qpn));

    return pair && pair->owner == owner ? pair : NULL;
}

static void release_completions(struct pair *pair)
{
    for (unsigned i = 0; i < pair->completions->len; i++)
        connection_send(pair->owner, g_array_index(pair->completions, struct live_message, i),
                        NULL);
    pair->owner->host->sends_in_flight -= pair->completions->len;
    g_array_set_size(pair->completions, 0);
}

static void complete(struct pair *pair, uint32_t sequence, enum ibv_wc_status status)
{
    struct live_message sent = {
        .type = LIVE_SENT, .error = status, .id = pair->qpn, .value = sequence};

    g_array_append_val(pair->completions, sent);
    if (!pair->owner->host->holds_completions)
        release_completions(pair);
}

static void complete_doomed(struct pair *pair)
{
    if (!pair->has_doomed || pair->in_model > 0)
        return;
    pair->has_doomed = false;
    pair->owner->host->sends_in_flight++;
    complete(pair, pair->doomed_sequence, IBV_WC_SUCCESS);
}

static void on_model_failed(void *data)
{
    struct pair *pair = data;

    connection_send(pair->owner, (struct live_message){.type = LIVE_QP_FATAL, .id = pair->qpn},
                    NULL);
}

static void on_model_sent(void *data, uint64_t token, enum fabric_completion completion)
{
    struct pair *pair = data;

    /* The program must learn of the error no later than of its effect. */
    if (completion == FABRIC_SEND_FLUSHED)
        on_model_failed(pair);
    pair->in_model--;
    complete(pair, (uint32_t)token,
             completion == FABRIC_SEND_OK ? IBV_WC_SUCCESS : IBV_WC_GENERAL_ERR);
    complete_doomed(pair);
}

static bool on_model_receive(void *data, const struct fabric_packet *packet)
{
    struct pair *pair = data;
    const struct fabric_port *port = pair->model->port;
    uint8_t payload[sizeof(struct live_route) + LIVE_MAX_MTU];
    struct live_route route;

    if (!pair->settings.receives || packet->size > LIVE_MAX_MTU)
        return true;
    if (connection_is_behind(pair->owner))
        return false;

    memset(&route, 0, sizeof(route));
    route.sgid = packet->sgid;
    route.dgid = packet->to.dgid;
    route.qpn = packet->source_qpn;
    route.flow_label = packet->to.flow_label;
    route.immediate = packet->immediate;
    route.lid = packet->slid;
    route.path_bits = fabric_packet_is_multicast(packet) ? 0 : packet->to.dlid - port->lid;
    route.sl = packet->to.sl;
    route.traffic_class = packet->to.traffic_class;
    route.hop_limit = packet->to.hop_limit;
    route.global = packet->grh;
    route.has_immediate = packet->has_immediate;
    memcpy(payload, &route, sizeof(route));
    if (packet->size > 0)
        memcpy(payload + sizeof(route), packet->bytes, packet->size);
    connection_send(pair->owner,
                    (struct live_message){
                        .type = LIVE_PACKET, .id = pair->qpn, .size = sizeof(route) + packet->size},
                    payload);
    return true;
}

static void leave_model(struct pair *pair)
{
    g_clear_pointer(&pair->model, fabric_qp_close);
    pair->owner->host->sends_in_flight -= pair->in_model + pair->completions->len;
    g_array_set_size(pair->completions, 0);
    pair->in_model = 0;
    pair->has_doomed = false;
}

static void enter_model(struct pair *pair, struct fabric_port *port)
{
    static const struct fabric_qp_calls calls = {on_model_receive, on_model_sent, on_model_failed};
    struct fabric_qp_config config = {.calls = &calls,
                                      .data = pair,
                                      .qkey = pair->settings.qkey,
                                      .pkey_index = pair->settings.pkey_index,
                                      .qpn = pair->qpn};

    pair->model = fabric_qp_open(pair->owner->live->fabric, port, &config);
    for (unsigned i = 0; i < pair->groups->len; i++) {
        const struct group *group = &g_array_index(pair->groups, struct group, i);

        fabric_qp_attach(pair->model, &group->mgid, group->mlid);
    }
}

static void pair_free(struct pair *pair)
{
    leave_model(pair);
    pair->owner->host->queue_pairs--;
    g_array_unref(pair->groups);
    g_array_unref(pair->completions);
    g_free(pair);
}

void on_create_qp(struct connection *from, const struct live_message *message, const void *payload)
{
    struct live *live = from->live;
    struct adapter *adapter = adapter_find(from->host, message->id);

    (void)payload;
    if (!adapter) {
        connection_reply(from, EIO, 0);
        return;
    }
    do
        live->last_qpn = MAX((live->last_qpn + 1) % IBWAY_MULTICAST_QPN, FIRST_QPN);
    while (g_hash_table_contains(live->pairs, GUINT_TO_POINTER(live->last_qpn)));

    struct pair *pair = g_new(struct pair, 1);

    *pair = (struct pair){.owner = from,
                          .adapter = adapter,
                          .qpn = live->last_qpn,
                          .groups = g_array_new(FALSE, FALSE, sizeof(struct group)),
                          .completions = g_array_new(FALSE, FALSE, sizeof(struct live_message))};
    g_hash_table_insert(live->pairs, GUINT_TO_POINTER(pair->qpn), pair);
    from->host->queue_pairs++;
    connection_reply(from, 0, pair->qpn);
}

static int modify(struct pair *pair, const struct live_qp *settings)
{
    if (settings->port > pair->adapter->info.port_count || settings->pkey_index >= LIVE_PKEYS)
        return EINVAL;

    struct fabric_port *port = adapter_port(pair->adapter, settings->port);

    pair->settings = *settings;
    if (!settings->receives)
        leave_model(pair);
    else if (!pair->model && port)
        enter_model(pair, port);
    else if (pair->model)
        pair->model->config.qkey = settings->qkey;
    return 0;
}

void on_modify_qp(struct connection *from, const struct live_message *message, const void *payload)
{
    struct pair *pair = pair_of(from, message->id);

    connection_reply(from, pair ? modify(pair, payload) : EIO, 0);
}

void on_destroy_qp(struct connection *from, const struct live_message *message, const void *payload)
{
    struct pair *pair = pair_of(from, message->id);

    (void)payload;
    if (pair) {
        g_hash_table_remove(from->live->pairs, GUINT_TO_POINTER(pair->qpn));
        pair_free(pair);
    }
    connection_reply(from, 0, 0);
}

static int change_groups(struct pair *pair, struct group group, bool attach)
{
    const struct group *groups = (const struct group *)pair->groups->data;
    unsigned at = 0;

    while (at < pair->groups->len &&
           !(groups[at].mlid == group.mlid && ibway_gid_equal(&groups[at].mgid, &group.mgid)))
        at++;

    bool attached = at < pair->groups->len;

    if (attach == attached)
        return attach ? 0 : EINVAL;
    if (attach)
        g_array_append_val(pair->groups, group);
    else
        g_array_remove_index(pair->groups, at);
    if (pair->model && attach)
        fabric_qp_attach(pair->model, &group.mgid, group.mlid);
    else if (pair->model)
        fabric_qp_detach(pair->model, &group.mgid, group.mlid);
    return 0;
}

void on_attach_or_detach(struct connection *from, const struct live_message *message,
                         const void *payload)
{
    struct pair *pair = pair_of(from, message->id);
    struct group group = {*(const struct ibway_gid *)payload, (uint16_t)message->value};
    int error = pair ? change_groups(pair, group, message->type == LIVE_ATTACH) : EIO;

    connection_reply(from, error, pair ? pair->groups->len : 0);
}

static struct fabric_send send_of(const struct live_message *message,
                                  const struct live_route *route)
{
    return (struct fabric_send){
        .token = message->value,
        .to = {.dgid = route->dgid,
               .qpn = route->qpn,
               .flow_label = route->flow_label,
               .dlid = route->lid,
               .sl = route->sl,
               .path_bits = route->path_bits,
               .hop_limit = route->hop_limit,
               .traffic_class = route->traffic_class},
        .qkey = route->qkey,
        .grh = route->global,
        .has_immediate = route->has_immediate,
        .immediate = route->immediate,
        .bytes = (const uint8_t *)(route + 1),
        .size = message->size - sizeof(*route),
    };
}

void on_send(struct connection *from, const struct live_message *message, const void *payload)
{
    struct pair *pair = pair_of(from, message->id);

    if (!pair || pair->has_doomed)
        return;
    if (!pair->model || message->size < sizeof(struct live_route)) {
        pair->has_doomed = true;
        pair->doomed_sequence = message->value;
        complete_doomed(pair);
        return;
    }

    struct fabric_send send = send_of(message, payload);

    pair->in_model++;
    from->host->sends_in_flight++;
    fabric_qp_send(pair->model, &send);
}

void on_overflow(struct connection *from, const struct live_message *message, const void *payload)
{
    (void)message;
    (void)payload;
    from->host->overflows++;
}

void datagrams_drop(struct live *live, const struct connection *owner,
                    const struct adapter *adapter)
{
    GHashTableIter walk;
    struct pair *pair;

    g_hash_table_iter_init(&walk, live->pairs);
    while (g_hash_table_iter_next(&walk, NULL, (void **)&pair))
        if (pair->owner == owner || pair->adapter == adapter) {
            g_hash_table_iter_remove(&walk);
            pair_free(pair);
        }
}

void datagrams_hold_completions(struct live_host *host, bool held)
{
    GHashTableIter walk;
    struct pair *pair;

    host->holds_completions = held;
    g_hash_table_iter_init(&walk, host->live->pairs);
    while (!held && g_hash_table_iter_next(&walk, NULL, (void **)&pair))
        if (pair->owner->host == host)
            release_completions(pair);
}

static bool ignore_packet(void *data, const struct fabric_packet *packet)
{
    (void)data;
    (void)packet;
    return true;
}

void datagrams_inject(struct live *live, struct fabric_host *from, struct fabric_host *to,
                      const uint8_t *bytes, size_t size)
{
    static const struct fabric_qp_calls calls = {.receive = ignore_packet};
    struct fabric_qp_config config = {.calls = &calls, .qpn = FIRST_QPN - 1, .bystander = true};
    struct fabric_qp *stranger = fabric_qp_open(live->fabric, from->ports, &config);
    struct fabric_send send = {.to = {.dgid = to->ports->gid, .dlid = to->ports->lid},
                               .qkey = IBWAY_QKEY,
                               .grh = true,
                               .bytes = bytes,
                               .size = size};
    GHashTableIter walk;
    struct pair *pair;

    g_hash_table_iter_init(&walk, live->pairs);
    while (g_hash_table_iter_next(&walk, NULL, (void **)&pair))
        if (pair->model && pair->model->port == to->ports) {
            send.to.qpn = pair->qpn;
            fabric_qp_send(stranger, &send);
        }
    fabric_qp_close(stranger);
}
