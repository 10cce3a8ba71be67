/* Packets between two ports: whether and when each arrives. */
#include "sim/fabric/wire.h"

#include "engine/base/random.h"
#include "sim/fabric/forwarding.h"
#include "sim/fabric/groups.h"

#include <string.h>

struct tap {
    fabric_tap *call;
    void *data;
};

struct drop_rule {
    uint64_t count;
    uint32_t kinds;
    bool to_all;
    struct host_set to;
};

void fabric_add_tap(struct fabric *fabric, fabric_tap *tap, void *data)
{
    struct tap entry = {tap, data};

    if (!fabric->taps)
        fabric->taps = g_array_new(false, false, sizeof entry);
    g_array_append_val(fabric->taps, entry);
}

void fabric_remove_tap(struct fabric *fabric, fabric_tap *tap, void *data)
{
    for (guint i = fabric->taps ? fabric->taps->len : 0; i-- > 0;) {
        const struct tap *entry = &g_array_index(fabric->taps, struct tap, i);

        if (entry->call == tap && entry->data == data)
            g_array_remove_index(fabric->taps, i);
    }
}

const struct fabric_traffic *fabric_traffic(const struct fabric *fabric)
{
    return &fabric->traffic;
}

void packet_trace(struct fabric *fabric, const struct packet *packet, enum fabric_fate fate,
                  const struct fabric_port *at)
{
    fabric->traffic.fates[fate]++;
    for (guint i = 0; fabric->taps && i < fabric->taps->len; i++) {
        const struct tap *tap = &g_array_index(fabric->taps, struct tap, i);

        tap->call(tap->data, &packet->visible, fate, at);
    }
}

void drop_rule_free(void *rule)
{
    host_set_clear(&((struct drop_rule *)rule)->to);
    g_free(rule);
}

static bool same_hosts(const struct host_set *a, const struct host_set *b)
{
    for (uint32_t i = 0; a->count == b->count && i < a->count; i++)
        if (!host_set_has(b, host_set_at(a, i)))
            return false;
    return a->count == b->count;
}

/* A spent rule is kept, since packets under way point to its hosts. */
void fabric_drop_next(struct fabric *fabric, uint64_t count, uint32_t kinds,
                      const struct host_set *to)
{
    for (guint i = 0; i < fabric->drop_rules->len; i++) {
        struct drop_rule *rule = fabric->drop_rules->pdata[i];

        if (!count && !to) {
            rule->kinds &= ~kinds;
        } else if (rule->kinds == kinds && rule->to_all == !to &&
                   (!to || same_hosts(&rule->to, to))) {
            rule->count = count;
            return;
        }
    }
    if (!count)
        return;

    struct drop_rule *rule = g_new(struct drop_rule, 1);

    *rule = (struct drop_rule){.count = count, .kinds = kinds, .to_all = !to};
    if (to)
        host_set_copy(&rule->to, to);
    g_ptr_array_add(fabric->drop_rules, rule);
}

bool fabric_is_reliable(const struct fabric *fabric, const struct fabric_host *host, uint32_t kinds)
{
    const struct fabric_impairments *impairments = &fabric->impairments;

    for (guint i = 0; i < fabric->drop_rules->len; i++) {
        const struct drop_rule *rule = fabric->drop_rules->pdata[i];

        if (rule->count && rule->kinds & kinds)
            return false;
    }
    return !impairments->loss_ppm && !impairments->duplicate_ppm && !impairments->delay.max_ns &&
           !host->state->failing_sends;
}

static bool set_has_port(const struct host_set *set, const struct fabric_port *port)
{
    return port && port->host && host_set_has(set, port->host->index);
}

/* Returns whether the packet is dropped for everyone. `party` is the one port that it concerns. */
static bool apply_drop_rules(struct fabric *fabric, struct packet *packet,
                             const struct fabric_port *party)
{
    bool multicast = fabric_packet_is_multicast(&packet->visible);

    for (guint i = 0; i < fabric->drop_rules->len; i++) {
        struct drop_rule *rule = fabric->drop_rules->pdata[i];

        if (!rule->count || !(rule->kinds & 1U << packet->visible.kind) ||
            !(rule->to_all || multicast || set_has_port(&rule->to, party)))
            continue;
        if (rule->count != FABRIC_ALWAYS)
            rule->count--;
        if (rule->to_all || !multicast)
            return true;
        packet->missed_by = g_slist_prepend(packet->missed_by, &rule->to);
    }
    return false;
}

static enum fabric_fate departure(const struct fabric_packet *packet)
{
    const struct fabric_port *from = packet->from;

    if (!from)
        return FABRIC_SENT;
    if (!from->active || from->ethernet || from->remote)
        return FABRIC_SENDER_DOWN;
    if (from->requires_grh && !packet->grh)
        return FABRIC_NO_GRH;
    if (packet->size > ibway_mtu_bytes(from->mtu_code))
        return FABRIC_TOO_LONG;
    if (!(packet->pkey & IBWAY_PKEY_DEFAULT))
        return FABRIC_WRONG_PKEY;
    if (fabric_packet_is_multicast(packet) &&
        !span_find(from->state->memberships, &packet->to.dgid, packet->to.dlid))
        return FABRIC_NO_GROUP;
    return FABRIC_SENT;
}

struct fabric_port *packet_addressee(const struct fabric_packet *packet)
{
    return fabric_addressee(packet->subnet, packet->to.dlid, packet->grh ? &packet->to.dgid : NULL);
}

struct packet *packet_launch(struct fabric *fabric, const struct fabric_packet *header,
                             const struct fabric_port *client_port)
{
    struct packet *packet = g_malloc(sizeof *packet + header->size);
    struct fabric_packet *visible = &packet->visible;

    *packet = (struct packet){
        .visible = *header,
        .references = 1,
        .loss_ppm = fabric->impairments.loss_ppm,
        .duplicate_ppm = fabric->impairments.duplicate_ppm,
        .delay = fabric->impairments.delay,
    };
    if (header->size)
        memcpy(packet->bytes, header->bytes, header->size);
    visible->bytes = packet->bytes;
    visible->sent_ns = fabric->now_ns;
    visible->kind = packet_kind_of(visible->bytes, visible->size);
    if (visible->from)
        visible->sequence = visible->from->state->packets_sent++;
    packet->draw = ibway_mix(ibway_mix(fabric->seed, visible->from ? visible->from->index + 1 : 0),
                             visible->sequence);
    if (fabric_packet_is_multicast(visible) &&
        (visible->kind == PACKET_ADDR_QUERY || visible->kind == PACKET_ANNOUNCEMENT))
        fabric->traffic.multicasts++;
    packet_trace(fabric, packet, FABRIC_SENT, visible->from);

    enum fabric_fate fate = departure(visible);
    const struct fabric_port *party = client_port ? client_port : packet_addressee(visible);

    if (fabric_packet_is_multicast(visible))
        packet->parts = fabric->parts ? g_rc_box_acquire(fabric->parts) : NULL;
    else if (fate == FABRIC_SENT && forwarding_loses(visible))
        fate = FABRIC_NO_ROUTE;
    if (fate == FABRIC_SENT && !apply_drop_rules(fabric, packet, party))
        return packet;
    packet_trace(fabric, packet, fate == FABRIC_SENT ? FABRIC_DROP_NEXT : fate, NULL);
    fabric_packet_release(visible);
    return NULL;
}

bool chance(uint64_t draw, uint32_t ppm)
{
    return draw % FABRIC_CERTAIN < ppm;
}

uint64_t delay_within(uint64_t draw, const struct delay_range *range)
{
    return range->min_ns + draw % (range->max_ns - range->min_ns + 1);
}

struct journey packet_journey(const struct packet *packet, const struct fabric_port *to)
{
    uint64_t earliest_ns = packet->visible.sent_ns + FABRIC_LATENCY_NS;
    struct journey journey = {FABRIC_DELIVERED, earliest_ns, IBWAY_NEVER};

    if (packet->loss_ppm || packet->duplicate_ppm || packet->delay.max_ns) {
        uint64_t draw = ibway_mix(packet->draw, to ? to->index + 1 : 0);

        if (chance(ibway_mix(draw, 1), packet->loss_ppm))
            journey.fate = FABRIC_LOST;
        journey.arrival_ns += delay_within(ibway_mix(draw, 2), &packet->delay);
        if (chance(ibway_mix(draw, 3), packet->duplicate_ppm))
            journey.duplicate_ns =
                MAX(journey.arrival_ns + 1,
                    earliest_ns + delay_within(ibway_mix(draw, 4), &packet->delay));
    }
    for (const GSList *item = packet->missed_by; item; item = item->next)
        if (set_has_port(item->data, to))
            journey.fate = FABRIC_DROP_NEXT;
    if (to && packet->visible.from && !parts_join(packet->parts, packet->visible.from, to))
        journey.fate = FABRIC_NO_ROUTE;
    return journey;
}

void packet_travel(struct fabric *fabric, struct packet *packet, struct fabric_port *to,
                   void (*arrive)(struct event *event), void *object)
{
    struct journey journey = packet_journey(packet, to);
    const uint64_t times[] = {journey.arrival_ns, journey.duplicate_ns};

    if (journey.fate != FABRIC_DELIVERED) {
        packet_trace(fabric, packet, journey.fate, to);
        return;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(times) && times[i] != IBWAY_NEVER; i++) {
        struct event *event = event_add(fabric, times[i], arrive, packet, object);

        event->port = to;
        event->value = times[i];
    }
}
