/* Forwarding by minimum hops, from a search outwards of each switch that packets are sent to. */
#include "sim/fabric/forwarding.h"

#include "sim/fabric/manager.h"
#include "sim/fabric/ports.h"
#include "sim/fabric/scales.h"

/* How a switch reaches the one that was searched from. */
struct distance {
    uint32_t hops; /* counted from 1; 0 is out of reach */
    uint32_t mbps; /* of the slowest link on the best route */
};

#define MAX_CACHED_DISTANCES (8U * 1024 * 1024)

struct fabric_port *cable_port(const struct fabric *fabric, const struct topology_port *end)
{
    return end->node->is_switch ? port_of_switch(fabric, end->node->index)
                                : g_hash_table_lookup(fabric->by_cable, end);
}

/* A virtual function, or a port behind a router, has given up the cable that the topology shows. */
static bool end_is_up(const struct fabric *fabric, const struct topology_port *end)
{
    const struct fabric_port *port = known_port(cable_port(fabric, end));

    return port && port->physical == port;
}

bool cable_is_up(const struct fabric *fabric, const struct topology_port *end)
{
    return end_is_up(fabric, end) && end_is_up(fabric, end->peer);
}

struct link cable_link(const struct fabric *fabric, const struct topology_port *end)
{
    const struct topology_port *adapter_end = end->node->is_switch ? end->peer : end;

    if (adapter_end->node->is_switch)
        return (struct link){end->speed, end->lanes};

    const struct fabric_port *port = cable_port(fabric, adapter_end);

    return (struct link){port->speed, port->lanes};
}

static bool joins_switches(const struct fabric *fabric, const struct topology_port *end)
{
    return end->peer->node->is_switch && cable_is_up(fabric, end);
}

/* The rate of a route that takes this cable, and then one of `onward_mbps`. */
static uint32_t rate_through(const struct fabric *fabric, const struct topology_port *end,
                             uint32_t onward_mbps)
{
    struct link link = cable_link(fabric, end);

    return MIN(onward_mbps,
               scale_value(SCALE_RATE, ibway_link_rate_code(link.lanes, link.speed->lane_mbps)));
}

static struct distance *search_from(const struct fabric *fabric, const struct topology_node *start)
{
    struct distance *distances = g_new0(struct distance, fabric->topology->switches->len);
    GQueue queue = G_QUEUE_INIT;

    distances[start->index] = (struct distance){1, UINT32_MAX};
    for (const struct topology_node *node = start; node; node = g_queue_pop_head(&queue)) {
        struct distance near = distances[node->index];

        for (guint i = 0; i < node->ports->len; i++) {
            const struct topology_port *end = node->ports->pdata[i];

            if (!joins_switches(fabric, end))
                continue;

            struct distance *far = &distances[end->peer->node->index];

            if (!far->hops) {
                far->hops = near.hops + 1;
                g_queue_push_tail(&queue, end->peer->node);
            }
            if (far->hops == near.hops + 1)
                far->mbps = MAX(far->mbps, rate_through(fabric, end, near.mbps));
        }
    }
    return distances;
}

void forwarding_forget(struct fabric *fabric)
{
    g_clear_pointer(&fabric->distances, g_hash_table_unref);
}

static const struct distance *distances_to(struct fabric *fabric, const struct topology_node *goal)
{
    if (fabric->distances && g_hash_table_size(fabric->distances) >
                                 MAX_CACHED_DISTANCES / fabric->topology->switches->len)
        forwarding_forget(fabric);
    if (!fabric->distances)
        fabric->distances = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    struct distance *distances = g_hash_table_lookup(fabric->distances, goal);

    if (!distances) {
        distances = search_from(fabric, goal);
        g_hash_table_insert(fabric->distances, (void *)goal, distances);
    }
    return distances;
}

struct fabric_port *forwarding_target(const struct fabric_subnet *subnet, uint16_t dlid)
{
    struct fabric_port *port = fabric_port_by_lid(subnet, dlid);

    if (!port && dlid == subnet->sm_lid)
        port = sm_switch_port(subnet);
    return known_port(port);
}

const struct topology_port *forwarding_port(struct fabric *fabric, const struct topology_node *from,
                                            uint16_t dlid)
{
    const struct fabric_port *target = forwarding_target(fabric_subnet(fabric, from->subnet), dlid);

    if (!target)
        return NULL;

    const struct topology_port *last = target->state->cable ? target->state->cable->peer : NULL;
    const struct topology_node *goal = last ? last->node : target->state->node;

    if (goal == from)
        return last;
    if (!goal->is_switch)
        return NULL;

    const struct distance *distances = distances_to(fabric, goal), *here = &distances[from->index];
    const struct topology_port *equals[UINT8_MAX];
    size_t count = 0;

    for (guint i = 0; i < from->ports->len; i++) {
        const struct topology_port *end = from->ports->pdata[i];

        if (!joins_switches(fabric, end))
            continue;

        const struct distance *next = &distances[end->peer->node->index];

        if (next->hops + 1 == here->hops && rate_through(fabric, end, next->mbps) == here->mbps)
            equals[count++] = end;
    }
    return count ? equals[dlid % count] : NULL;
}

struct place forwarding_follow(struct fabric *fabric, const struct fabric_port *from, uint16_t dlid,
                               forwarding_visit *visit, void *data)
{
    const struct fabric_port *target = forwarding_target(from->subnet, dlid);
    const struct topology_port *out = from->physical->state->cable;

    if (target == from->physical)
        return (struct place){target->state->node, out ? out->number : 0};
    if (!out)
        out = forwarding_port(fabric, from->state->node, dlid);
    while (out && cable_is_up(fabric, out)) {
        const struct topology_port *in = out->peer;

        if (visit)
            visit(data, out);
        /* With no switch at all, the SM is at the other end of the cable. */
        if (cable_port(fabric, in) == target || (!target && dlid == from->subnet->sm_lid))
            return (struct place){in->node, in->number};
        out = in->node->is_switch ? forwarding_port(fabric, in->node, dlid) : NULL;
    }
    return (struct place){0};
}
