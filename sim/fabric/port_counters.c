/* Follows packets along their routes to count them, and encodes the performance attributes. */
#include "sim/fabric/port_counters.h"

#include "engine/base/bytes.h"
#include "sim/fabric/attributes.h"
#include "sim/fabric/ports.h"

#include <string.h>

/* The local, base and datagram headers, and the invariant CRC. */
#define DATAGRAM_OVERHEAD 32
#define GRH_SIZE 40
#define ALL_PORTS 0xff

enum { CLASS_PORT_INFO = 0x01, PORT_COUNTERS = 0x12, PORT_COUNTERS_EXTENDED = 0x1d };
enum { CAN_SELECT_ALL_PORTS = 1 << 8, HAS_EXTENDED_COUNTERS = 1 << 9 };

/* Each counter of what was sent is followed by that of what was received. */
enum counter {
    SENT_WORDS,
    RECEIVED_WORDS,
    SENT_PACKETS,
    RECEIVED_PACKETS,
    SENT_UNICASTS,
    RECEIVED_UNICASTS,
    SENT_MULTICASTS,
    RECEIVED_MULTICASTS,
    LINK_DOWNED,
    COUNTER_COUNT,
};

struct field {
    uint16_t attribute;
    enum counter counter;
    uint8_t select_bit; /* in CounterSelect */
    uint8_t offset;
    uint8_t size; /* a counter stops at the most that its field holds */
};

static const struct field fields[] = {
    {PORT_COUNTERS, LINK_DOWNED, 2, 7, 1},
    {PORT_COUNTERS, SENT_WORDS, 12, 24, 4},
    {PORT_COUNTERS, RECEIVED_WORDS, 13, 28, 4},
    {PORT_COUNTERS, SENT_PACKETS, 14, 32, 4},
    {PORT_COUNTERS, RECEIVED_PACKETS, 15, 36, 4},
    {PORT_COUNTERS_EXTENDED, SENT_WORDS, 0, 8, 8},
    {PORT_COUNTERS_EXTENDED, RECEIVED_WORDS, 1, 16, 8},
    {PORT_COUNTERS_EXTENDED, SENT_PACKETS, 2, 24, 8},
    {PORT_COUNTERS_EXTENDED, RECEIVED_PACKETS, 3, 32, 8},
    {PORT_COUNTERS_EXTENDED, SENT_UNICASTS, 4, 40, 8},
    {PORT_COUNTERS_EXTENDED, RECEIVED_UNICASTS, 5, 48, 8},
    {PORT_COUNTERS_EXTENDED, SENT_MULTICASTS, 6, 56, 8},
    {PORT_COUNTERS_EXTENDED, RECEIVED_MULTICASTS, 7, 64, 8},
};

struct end_counters {
    uint64_t values[COUNTER_COUNT];
    /* The last multicast sent here, which crosses a cable once however many receive it. */
    const struct fabric_port *multicast_from;
    uint64_t multicast_sequence;
};

struct port_counters {
    struct fabric *fabric;
    GHashTable *ends; /* of struct end_counters, by struct topology_port */
};

/* Packets on their way. */
struct load {
    struct port_counters *counters;
    uint64_t packets;
    uint64_t bytes;
    const struct fabric_packet *multicast; /* NULL for unicasts */
};

static struct end_counters *counters_at(struct port_counters *counters,
                                        const struct topology_port *end)
{
    struct end_counters *found = g_hash_table_lookup(counters->ends, end);

    if (!found) {
        found = g_new0(struct end_counters, 1);
        g_hash_table_insert(counters->ends, (void *)end, found);
    }
    return found;
}

static void cross_cable(void *data, const struct topology_port *out)
{
    const struct load *load = data;
    const struct fabric_packet *multicast = load->multicast;
    struct end_counters *ends[] = {counters_at(load->counters, out),
                                   counters_at(load->counters, out->peer)};

    if (multicast) {
        if (ends[0]->multicast_from == multicast->from &&
            ends[0]->multicast_sequence >= multicast->sequence)
            return;
        ends[0]->multicast_from = multicast->from;
        ends[0]->multicast_sequence = multicast->sequence;
    }
    for (size_t received = 0; received < G_N_ELEMENTS(ends); received++) {
        uint64_t *values = ends[received]->values + received;

        values[SENT_WORDS] += (load->bytes + 3) / 4;
        values[SENT_PACKETS] += load->packets;
        values[multicast ? SENT_MULTICASTS : SENT_UNICASTS] += load->packets;
    }
}

void port_counters_add(struct port_counters *counters, const struct fabric_port *from,
                       uint16_t dlid, uint64_t packets, uint64_t bytes)
{
    forwarding_follow(counters->fabric, from, dlid, cross_cable,
                      &(struct load){counters, packets, bytes});
}

/* The model passes a table from the SA as one packet, and the wire would carry its segments. */
static struct load load_of(struct port_counters *counters, const struct fabric_packet *packet)
{
    struct load load = {counters, 1, packet->size};

    if (!packet->from) {
        size_t records = MAX(packet->size, IBWAY_MAD_SIZE) - IBWAY_SA_HEADER_SIZE;

        load.packets = (records + IBWAY_SA_SEGMENT_SIZE - 1) / IBWAY_SA_SEGMENT_SIZE;
        load.bytes = IBWAY_MAD_SIZE;
    }
    load.bytes = load.packets * (load.bytes + DATAGRAM_OVERHEAD + (packet->grh ? GRH_SIZE : 0) +
                                 (packet->has_immediate ? sizeof packet->immediate : 0));
    load.multicast = fabric_packet_is_multicast(packet) ? packet : NULL;
    return load;
}

/* A unicast is counted along its whole way as it leaves, and a multicast as each copy arrives. */
static void on_packet(void *data, const struct fabric_packet *packet, enum fabric_fate fate,
                      const struct fabric_port *at)
{
    struct port_counters *counters = data;
    struct fabric *fabric = counters->fabric;
    struct load load = load_of(counters, packet);
    const struct fabric_port *from =
        packet->from ? packet->from : forwarding_target(packet->subnet, packet->subnet->sm_lid);

    if (!from || packet->qkey == FABRIC_PROBE_QKEY)
        return;
    if (fate == FABRIC_SENT && !load.multicast)
        forwarding_follow(fabric, from, packet->to.dlid, cross_cable, &load);
    else if (fate == FABRIC_SENT && cable_is_up(fabric, from->physical->state->cable))
        cross_cable(&load, from->physical->state->cable);
    else if (fate == FABRIC_DELIVERED && load.multicast)
        forwarding_follow(fabric, from, at->lid, cross_cable, &load);
}

static void on_change(void *data, const struct fabric_change *change)
{
    if (change->type != FABRIC_CHANGE_STATE || change->port->active || !change->port->state->cable)
        return;

    const struct topology_port *end = change->port->state->cable;

    counters_at(data, end)->values[LINK_DOWNED]++;
    counters_at(data, end->peer)->values[LINK_DOWNED]++;
}

struct port_counters *port_counters_new(struct fabric *fabric)
{
    struct port_counters *counters = g_new(struct port_counters, 1);

    *counters = (struct port_counters){fabric, g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    fabric_add_tap(fabric, on_packet, counters);
    fabric_observe(fabric, on_change, counters);
    return counters;
}

void port_counters_free(struct port_counters *counters)
{
    fabric_remove_tap(counters->fabric, on_packet, counters);
    g_hash_table_unref(counters->ends);
    g_free(counters);
}

static uint64_t read_counter(struct port_counters *counters, const struct topology_node *node,
                             uint8_t port_number, enum counter counter, bool clear)
{
    uint64_t sum = 0;

    for (guint i = 0; i < node->ports->len; i++) {
        const struct topology_port *end = node->ports->pdata[i];

        if (port_number != ALL_PORTS && port_number != end->number)
            continue;

        uint64_t *value = &counters_at(counters, end)->values[counter];

        if (clear)
            *value = 0;
        sum += *value;
    }
    return sum;
}

static void put_saturated(uint8_t *at, size_t size, uint64_t value)
{
    uint8_t whole[sizeof value];

    ibway_put64(whole, MIN(value, UINT64_MAX >> 8 * (sizeof value - size)));
    memcpy(at, whole + sizeof value - size, size);
}

uint16_t port_counters_answer(struct port_counters *counters, struct place place, uint16_t id,
                              bool clear, uint8_t data[PERFORMANCE_DATA_SIZE])
{
    uint8_t number = data[1] || place.node->is_switch ? data[1] : place.port_number;
    uint16_t selected = clear ? ibway_get16(data + 2) : 0;

    memset(data + 4, 0, PERFORMANCE_DATA_SIZE - 4);
    if (id == CLASS_PORT_INFO && !clear) {
        data[0] = data[1] = 1;
        ibway_put16(data + 2, CAN_SELECT_ALL_PORTS | HAS_EXTENDED_COUNTERS);
        return 0;
    }
    if (id != PORT_COUNTERS && id != PORT_COUNTERS_EXTENDED)
        return MAD_UNSUPPORTED;
    if (number != ALL_PORTS && number > place.node->port_count)
        return MAD_INVALID_FIELD;
    for (const struct field *field = fields; field < fields + G_N_ELEMENTS(fields); field++)
        if (field->attribute == id)
            put_saturated(data + field->offset, field->size,
                          read_counter(counters, place.node, number, field->counter,
                                       selected >> field->select_bit & 1));
    return 0;
}
