/* Switches and cables that fail, return or retrain, and the SM's sweep that follows. */
#include "sim/fabric/cables.h"
#include "sim/fabric/groups.h"
#include "sim/fabric/manager.h"
#include "sim/fabric/port_changes.h"
#include "sim/fabric/ports.h"
#include "sim/fabric/routes.h"
#include "sim/fabric/watch.h"

static const struct topology_node *switch_at(const struct fabric_subnet *subnet, uint32_t position)
{
    return subnet->fabric->topology->switches
        ->pdata[subnet->state->cabled->first_switch + position];
}

static uint8_t rate_of(struct link link)
{
    return ibway_link_rate_code(link.lanes, link.speed->lane_mbps);
}

/* Gives the switch's cables a state of their own, so that they can differ from the topology. */
static struct cable_state *touch(struct fabric *fabric, const struct topology_port *end)
{
    const struct topology_node *node = end->node;
    struct port_state *state = port_of_switch(fabric, node->index)->state;

    if (state->cables)
        return &state->cables[end->number];
    state->cables = g_new0(struct cable_state, node->port_count + 1U);
    for (guint i = 0; i < node->ports->len; i++) {
        const struct topology_port *each = node->ports->pdata[i];

        state->cables[each->number] =
            (struct cable_state){false, true, topology_link_rate(each), {each->speed, each->lanes}};
    }
    return &state->cables[end->number];
}

static bool has_power(const struct fabric *fabric, const struct topology_node *node)
{
    return !node->is_switch || port_of_switch(fabric, node->index)->active;
}

/* Whether the cable at a switch's end would train, given an SM. */
static bool is_whole(const struct fabric *fabric, const struct topology_port *end)
{
    const struct cable_state *state = cable_state_of(fabric, end);

    return (!state || !state->is_pulled) && has_power(fabric, end->node) &&
           has_power(fabric, end->peer->node);
}

static void route_anew(const struct fabric_subnet *subnet)
{
    struct fabric *fabric = subnet->fabric;

    for (uint32_t position = 0; position < subnet->state->cabled->switch_count; position++) {
        const GPtrArray *ends = switch_at(subnet, position)->ports;

        for (guint i = 0; i < ends->len; i++) {
            struct cable_state *state = cable_state_of(fabric, ends->pdata[i]);

            if (!state)
                break;
            state->is_active = is_whole(fabric, ends->pdata[i]);
            state->routed_rate = state->is_active ? rate_of(state->link) : 0;
        }
    }
    routes_clear(fabric);
    routes_init(fabric);
    cables_find_parts(fabric);
}

/* A site has standby SMs, so the part with the most hosts' ports keeps one. Returns if it moves. */
static bool move_sm(struct fabric_subnet *subnet)
{
    const struct fabric *fabric = subnet->fabric;
    uint32_t now = fabric->parts[sm_switch_port(subnet)->state->node->index], best = now;

    if (subnet->state->cabled->sm_switch)
        return false;

    uint32_t *weights = g_new0(uint32_t, fabric->topology->switches->len);

    for (const struct fabric_port *port = fabric->ports; port->host; port++)
        if (port->subnet == subnet && has_power(fabric, edge_of(port)))
            weights[fabric->parts[edge_of(port)->index]]++;
    for (uint32_t part = 0; part < fabric->topology->switches->len; part++)
        if (weights[part] > weights[best])
            best = part;
    g_free(weights);
    if (best == now)
        return false;
    subnet->state->sm_switch = best - subnet->state->cabled->first_switch;
    subnet->sm_lid = sm_switch_port(subnet)->lid;
    return true;
}

/* The SM has dropped a port that it could not reach, so one that it finds again must rejoin. */
static void visit(struct fabric *fabric, struct fabric_port *port, const struct fabric_port *sm)
{
    bool returns = port->cut_off;

    port->cut_off = !sm->active || !fabric_reachable(sm, port);
    if (returns && !port->cut_off && port->active) {
        groups_leave_all(fabric, port);
        fabric_raise(fabric, port, IBWAY_PROMPT_REREGISTER);
    }
}

static void sweep(struct fabric_timer *timer)
{
    struct fabric_subnet *subnet = &IBWAY_OWNER(timer, struct subnet_state, sweep)->visible;
    struct fabric *fabric = subnet->fabric;
    struct fabric_port *end = fabric->ports + fabric->port_count;

    if (subnet->sa_down)
        return;
    subnet->state->needs_sweep = false;
    route_anew(subnet);

    bool moved = move_sm(subnet);

    for (struct fabric_port *port = fabric->ports; port < end; port++)
        if (port->subnet == subnet && !port->ethernet)
            visit(fabric, port, sm_switch_port(subnet));
    if (moved)
        start_new_sm(subnet, FABRIC_CHANGE_SM_FAILOVER);
    /* Only an SM can make a port active. */
    for (struct fabric_port *port = fabric->ports; port < end; port++)
        if (port->subnet == subnet && port->state->cable && port->physical == port &&
            !port->ethernet)
            port_set_down(fabric, port, DOWN_CABLE,
                          (port->cut_off && !port->active) ||
                              !is_whole(fabric, port->state->cable->peer));
    tell_observers(fabric, &(struct fabric_change){FABRIC_CHANGE_CABLING, .subnet = subnet});
}

static void request_sweep(struct fabric *fabric, const struct topology_node *node)
{
    struct subnet_state *subnet = &fabric->subnets[node->subnet];

    cables_find_parts(fabric);
    subnet->needs_sweep = true;
    subnet->sweep.fire = sweep;
    if (!ibway_timer_running(&subnet->sweep.timer))
        fabric_timer_set(fabric, &subnet->sweep, fabric->now_ns + FABRIC_SWEEP_NS);
    tell_observers(fabric,
                   &(struct fabric_change){FABRIC_CHANGE_CABLING, .subnet = &subnet->visible});
}

/* NULL if a switch is at the far end, or a port that has given up its cable. */
static struct fabric_port *adapter_at(const struct fabric *fabric, const struct topology_port *end)
{
    struct fabric_port *port = cable_port(fabric, end->peer);

    return port->state->cable && port->physical == port && !port->ethernet ? port : NULL;
}

/* Sets a cable's state at both ends. It carries nothing until the sweep. */
static void interrupt(struct fabric *fabric, const struct topology_port *end,
                      struct cable_state state)
{
    state.is_active = false;
    *touch(fabric, end) = state;
    if (end->peer->node->is_switch)
        *touch(fabric, end->peer) = state;
    else if (adapter_at(fabric, end))
        port_set_down(fabric, adapter_at(fabric, end), DOWN_CABLE, true);
}

void fabric_set_switch_up(struct fabric *fabric, const struct topology_node *node, bool up)
{
    if (has_power(fabric, node) == up)
        return;
    port_of_switch(fabric, node->index)->active = up;
    for (guint i = 0; i < node->ports->len; i++)
        interrupt(fabric, node->ports->pdata[i], *touch(fabric, node->ports->pdata[i]));
    request_sweep(fabric, node);
}

void fabric_set_cable_up(struct fabric *fabric, const struct topology_port *end, bool up)
{
    struct cable_state state = *touch(fabric, end);

    if (state.is_pulled != up)
        return;
    state.is_pulled = !up;
    interrupt(fabric, end, state);
    request_sweep(fabric, end->node);
}

void fabric_retrain_cable(struct fabric *fabric, const struct topology_port *end,
                          const struct link_speed *speed, uint8_t lanes)
{
    struct cable_state state = *touch(fabric, end);
    struct fabric_port *adapter = adapter_at(fabric, end);

    if (adapter) {
        fabric_retrain(fabric, adapter, speed ? speed : adapter->speed, lanes);
        return;
    }
    state.link = (struct link){speed ? speed : state.link.speed, lanes ? lanes : state.link.lanes};
    interrupt(fabric, end, state);
    request_sweep(fabric, end->node);
}
