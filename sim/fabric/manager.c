/* What can happen to a subnet's SM: it falls silent, restarts, or gives way to a standby. */
#include "sim/fabric/manager.h"

#include "sim/fabric/groups.h"
#include "sim/fabric/port_changes.h"
#include "sim/fabric/ports.h"
#include "sim/fabric/sa_service.h"
#include "sim/fabric/watch.h"

void fabric_set_sa_down(struct fabric_subnet *subnet, bool down)
{
    struct fabric *fabric = subnet->fabric;

    if (subnet->sa_down == down)
        return;
    subnet->sa_down = down;
    fabric->sa.stats.down = false;
    for (uint32_t i = 0; i < fabric->topology->subnet_count; i++)
        fabric->sa.stats.down |= fabric_subnet(fabric, i)->sa_down;
    sa_forget_queue(subnet);
    if (!down && subnet->state->needs_sweep)
        fabric_timer_set(fabric, &subnet->state->sweep, fabric->now_ns + FABRIC_SWEEP_NS);
    tell_observers(fabric,
                   &(struct fabric_change){down ? FABRIC_CHANGE_SA_DOWN : FABRIC_CHANGE_SA_UP,
                                           .subnet = subnet});
}

/*
 * Each port takes the next one's LID, among those of its LMC. So every LID changes and every old
 * one leads to the wrong host, while the set in use, which later lines depend on, stays the same.
 */
static void rotate_lids(const struct fabric_subnet *subnet, uint8_t lmc)
{
    struct fabric *fabric = subnet->fabric;
    struct fabric_port **ports = g_new(struct fabric_port *, fabric->port_count);
    uint16_t *lids = g_new(uint16_t, fabric->port_count);
    size_t count = 0;

    for (uint32_t i = 0; i < fabric->port_count; i++)
        if (fabric->ports[i].subnet == subnet && !fabric->ports[i].cut_off &&
            fabric->ports[i].host && !fabric->ports[i].ethernet && fabric->ports[i].lmc == lmc &&
            fabric->ports[i].physical == &fabric->ports[i])
            ports[count++] = &fabric->ports[i];
    for (size_t i = 0; i < count; i++)
        lids[i] = ports[(i + 1) % count]->lid;
    if (count == 1 && free_lid(subnet, lmc))
        lids[0] = free_lid(subnet, lmc);
    ports_renumber(fabric, ports, lids, count);
    g_free(lids);
    g_free(ports);
}

void start_new_sm(const struct fabric_subnet *subnet, enum fabric_change_type type)
{
    struct fabric *fabric = subnet->fabric;

    sa_forget_queue(subnet);
    for (uint32_t i = 0; i < fabric->port_count; i++) {
        struct fabric_port *port = &fabric->ports[i];

        if (!known_in(subnet, port))
            continue;
        groups_leave_all(fabric, port);
        if (type == FABRIC_CHANGE_SM_FAILOVER)
            fabric_raise(fabric, port, IBWAY_PROMPT_SM_CHANGE);
        fabric_raise(fabric, port, IBWAY_PROMPT_REREGISTER);
    }
    tell_observers(fabric, &(struct fabric_change){type, .subnet = subnet});
}

void fabric_restart_sm(struct fabric_subnet *subnet, bool new_lids)
{
    for (uint8_t lmc = 0; new_lids && lmc <= TOPOLOGY_MAX_LMC; lmc++)
        rotate_lids(subnet, lmc);
    start_new_sm(subnet, FABRIC_CHANGE_SM_RESTART);
}

/* The standby is in the next switch that the SM knows, or else on a node that the topology lacks.
 */
void fabric_fail_over_sm(struct fabric_subnet *subnet)
{
    struct subnet_state *state = subnet->state;
    uint32_t count = state->cabled->switch_count, before = state->sm_switch;

    do
        state->sm_switch = count ? (state->sm_switch + 1) % count : 0;
    while (state->sm_switch != before && !known_port(sm_switch_port(subnet)));
    subnet->sm_lid = state->sm_switch != before ? sm_switch_port(subnet)->lid : free_lid(subnet, 0);
    start_new_sm(subnet, FABRIC_CHANGE_SM_FAILOVER);
}
