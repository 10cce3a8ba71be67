/* The state of cables, and which parts the fabric has fallen into. */
#include "sim/fabric/cables.h"

#include "sim/fabric/ports.h"

struct fabric_port *cable_port(const struct fabric *fabric, const struct topology_port *end)
{
    return end->node->is_switch ? port_of_switch(fabric, end->node->index)
                                : g_hash_table_lookup(fabric->by_cable, end);
}

struct cable_state *cable_state_of(const struct fabric *fabric, const struct topology_port *end)
{
    struct cable_state *cables = port_of_switch(fabric, end->node->index)->state->cables;

    return cables ? &cables[end->number] : NULL;
}

static const struct cable_state *state_between_switches(const struct fabric *fabric,
                                                        const struct topology_port *end)
{
    return end->node->is_switch && end->peer->node->is_switch ? cable_state_of(fabric, end) : NULL;
}

/* A virtual function, or a port behind a router, has given up the cable that the topology shows. */
static bool end_is_up(const struct fabric *fabric, const struct topology_port *end)
{
    const struct fabric_port *port = cable_port(fabric, end);

    return port->active && !port->ethernet && port->physical == port;
}

bool cable_is_up(const struct fabric *fabric, const struct topology_port *end)
{
    const struct cable_state *state = state_between_switches(fabric, end);

    return end_is_up(fabric, end) && end_is_up(fabric, end->peer) && (!state || state->is_active);
}

struct link cable_link(const struct fabric *fabric, const struct topology_port *end)
{
    const struct topology_port *adapter_end = end->node->is_switch ? end->peer : end;
    const struct cable_state *state = state_between_switches(fabric, end);

    if (adapter_end->node->is_switch)
        return state ? state->link : (struct link){end->speed, end->lanes};

    const struct fabric_port *port = cable_port(fabric, adapter_end);

    return (struct link){port->speed, port->lanes};
}

const struct topology_node *edge_of(const struct fabric_port *port)
{
    const struct port_state *state = port->physical->state;

    return state->cable ? state->cable->peer->node : state->node;
}

bool parts_join(const uint32_t *parts, const struct fabric_port *a, const struct fabric_port *b)
{
    if (a->subnet != b->subnet)
        return false;
    return !parts || !edge_of(a)->is_switch || parts[edge_of(a)->index] == parts[edge_of(b)->index];
}

bool fabric_reachable(const struct fabric_port *a, const struct fabric_port *b)
{
    return parts_join(a->subnet->fabric->parts, a, b);
}

bool fabric_reaches_sa(const struct fabric_port *port)
{
    return !port->subnet->sa_down && !port->cut_off && !port->subnet->state->needs_sweep;
}

void cables_find_parts(struct fabric *fabric)
{
    const GPtrArray *switches = fabric->topology->switches;
    uint32_t *parts = g_rc_box_alloc(switches->len * sizeof(*parts));
    GQueue frontier = G_QUEUE_INIT;

    for (guint i = 0; i < switches->len; i++)
        parts[i] = UINT32_MAX;
    for (guint first = 0; first < switches->len; first++) {
        if (parts[first] != UINT32_MAX)
            continue;
        parts[first] = first;
        for (const struct topology_node *node = switches->pdata[first]; node;
             node = g_queue_pop_head(&frontier)) {
            for (guint i = 0; i < node->ports->len; i++) {
                const struct topology_port *end = node->ports->pdata[i];
                struct topology_node *far = end->peer->node;

                if (far->is_switch && parts[far->index] == UINT32_MAX && cable_is_up(fabric, end)) {
                    parts[far->index] = first;
                    g_queue_push_tail(&frontier, far);
                }
            }
        }
    }
    g_clear_pointer(&fabric->parts, g_rc_box_release);
    fabric->parts = parts;
}
