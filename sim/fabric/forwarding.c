/* The switches' forwarding tables, and the way that a packet takes by them. */
#include "sim/fabric/forwarding.h"

#include "sim/fabric/ports.h"
#include "sim/fabric/routes.h"

struct fabric_port *forwarding_target(const struct fabric_subnet *subnet, uint16_t dlid)
{
    struct fabric_port *port = fabric_port_by_lid(subnet, dlid);

    if (!port && dlid == subnet->sm_lid)
        port = sm_switch_port(subnet);
    return port && port->active ? port : NULL;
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

    const struct topology_port *equals[UINT8_MAX];
    size_t count = route_exits(fabric, from, goal, equals);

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

bool forwarding_loses(const struct fabric_packet *packet)
{
    const struct fabric_subnet *subnet = packet->subnet;

    if (!subnet->fabric->parts || !sm_switch_port(subnet))
        return false;

    const struct fabric_port *from = packet->from ? packet->from : sm_switch_port(subnet);
    const struct fabric_port *to = forwarding_target(subnet, packet->to.dlid);

    /* A host's port that is down has a fate of its own, but the SM is gone with its switch. */
    if (!to)
        return packet->to.dlid == subnet->sm_lid;
    if (!subnet->state->needs_sweep)
        return !fabric_reachable(from, to);
    return !forwarding_follow(subnet->fabric, from, packet->to.dlid, NULL, NULL).node;
}
