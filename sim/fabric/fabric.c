/* Builds a fabric from a topology, and frees it. */
#include "sim/fabric/addresses.h"
#include "sim/fabric/clock.h"
#include "sim/fabric/ports.h"
#include "sim/fabric/queue_pairs.h"
#include "sim/fabric/routes.h"
#include "sim/fabric/sa_service.h"
#include "sim/fabric/wire.h"

static struct fabric_port *add_port(struct fabric *fabric, const struct topology_node *node,
                                    const struct topology_port *cable)
{
    uint32_t index = fabric->port_count++;
    struct fabric_port *port = &fabric->ports[index];
    struct port_state *state = &fabric->port_states[index];
    struct fabric_subnet *subnet = fabric_subnet(fabric, node->subnet);

    *state = (struct port_state){.node = node, .cable = cable};
    state->guid = cable ? cable->guid : node->guid;
    /* A switch's management port is not a link, and has the least that the specification asks. */
    *port = (struct fabric_port){
        .subnet = subnet,
        .index = index,
        .device = node->device,
        .device_guid = node->guid,
        .number = cable ? cable->number : 0,
        .device_port_count = node->port_count,
        .active = true,
        .lid = cable ? cable->lid : node->lid,
        .lmc = cable ? cable->lmc : 0,
        .mtu_code = cable ? subnet->state->cabled->mtu_code : ibway_mtu_code(1024),
        .lanes = cable ? cable->lanes : 4,
        .speed = cable ? cable->speed : link_speed_find("SDR", NULL),
        .gid = ibway_gid_make(subnet->prefix, state->guid),
        .physical = port,
        .pkeys = g_new(uint16_t, 1),
        .pkey_count = 1,
        .state = state,
    };
    port->rate_code = ibway_link_rate_code(port->lanes, port->speed->lane_mbps);
    port->pkeys[0] = IBWAY_PKEY_FULL | IBWAY_PKEY_DEFAULT;
    index_lids(port, port);
    g_hash_table_insert(fabric->by_guid, &state->guid, port);
    if (cable)
        g_hash_table_insert(fabric->by_cable, (void *)cable, port);
    return port;
}

static void add_host(struct fabric *fabric, uint32_t index)
{
    const struct topology_host *cabled = &fabric->topology->hosts[index];
    struct fabric_host *host = &fabric->hosts[index];

    *host = (struct fabric_host){
        .name = cabled->name,
        .index = index,
        .port_count = cabled->ports->len,
        .ports = &fabric->ports[fabric->port_count],
        .state = &fabric->host_states[index],
    };
    for (guint i = 0; i < cabled->ports->len; i++) {
        const struct topology_port *cable = cabled->ports->pdata[i];
        struct fabric_port *port = add_port(fabric, cable->node, cable);

        port->host = host;
        port->ordinal = i + 1;
    }
}

static void add_ports(struct fabric *fabric)
{
    const struct topology *topology = fabric->topology;
    size_t count = topology->switches->len;

    for (guint i = 0; i < topology->adapters->len; i++)
        count += ((struct topology_node *)topology->adapters->pdata[i])->ports->len;
    fabric->ports = g_new(struct fabric_port, count);
    fabric->port_states = g_new(struct port_state, count);
    for (uint32_t i = 0; i < topology->host_count; i++)
        add_host(fabric, i);
    for (guint i = 0; i < topology->adapters->len; i++) {
        const struct topology_node *node = topology->adapters->pdata[i];

        for (guint j = 0; !node->device && j < node->ports->len; j++)
            add_port(fabric, node, node->ports->pdata[j]);
    }
    for (guint i = 0; i < topology->switches->len; i++)
        add_port(fabric, topology->switches->pdata[i], NULL);
}

static void add_subnet(struct fabric *fabric, uint32_t index)
{
    const struct topology_subnet *cabled = &fabric->topology->subnets[index];

    fabric->subnets[index] = (struct subnet_state){
        .visible = {fabric, cabled->name, index,
                    cabled->prefix ? cabled->prefix : FABRIC_GID_PREFIX,
                    .state = &fabric->subnets[index]},
        .cabled = cabled,
        .by_lid = g_ptr_array_new(),
        .groups = g_ptr_array_new_with_free_func(g_free),
    };
}

/* Unless it was placed, the SM runs in the first switch, so that no host's faults take it along. */
static void start_sm(struct fabric_subnet *subnet)
{
    const struct topology_subnet *cabled = subnet->state->cabled;
    uint32_t index = cabled->sm_switch ? cabled->sm_switch->index : cabled->first_switch;

    subnet->state->sm_switch = index - cabled->first_switch;
    subnet->sm_lid =
        cabled->switch_count ? port_of_switch(subnet->fabric, index)->lid : free_lid(subnet, 0);
}

struct fabric *fabric_new(const struct topology *topology, uint64_t seed)
{
    struct fabric *fabric = g_new(struct fabric, 1);

    *fabric = (struct fabric){
        .topology = topology,
        .seed = seed,
        .hosts = g_new(struct fabric_host, topology->host_count),
        .host_states = g_new0(struct host_state, topology->host_count),
        .by_guid = g_hash_table_new(g_int64_hash, g_int64_equal),
        .by_alias = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        .by_cable = g_hash_table_new(NULL, NULL),
        .in_guid_order = g_ptr_array_new(),
        .drop_rules = g_ptr_array_new_with_free_func(drop_rule_free),
        .listeners = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_queue_free),
    };
    for (uint32_t i = 0; i < topology->subnet_count; i++)
        add_subnet(fabric, i);
    add_ports(fabric);
    for (uint32_t i = 0; i < topology->subnet_count; i++)
        start_sm(fabric_subnet(fabric, i));
    addresses_init(fabric);
    routes_init(fabric);
    sa_init(fabric);
    return fabric;
}

void fabric_free(struct fabric *fabric)
{
    if (!fabric)
        return;
    for (uint32_t i = 0; i < fabric->port_count; i++) {
        close_queue_pairs(&fabric->ports[i]);
        g_clear_pointer(&fabric->port_states[i].memberships, g_array_unref);
        g_clear_pointer(&fabric->port_states[i].gids, g_array_unref);
        g_slist_free(fabric->port_states[i].sharers);
        g_free(fabric->port_states[i].cables);
        g_free(fabric->ports[i].pkeys);
    }
    for (uint32_t i = 0; i < fabric_host_count(fabric); i++) {
        g_slist_free_full(fabric->host_states[i].watches, g_rc_box_release);
        g_free(fabric->host_states[i].device_names);
        g_free(fabric->hosts[i].addresses);
    }
    clock_clear(fabric);
    sa_clear(fabric);
    routes_clear(fabric);
    g_clear_pointer(&fabric->parts, g_rc_box_release);
    for (uint32_t i = 0; i < fabric->topology->subnet_count; i++) {
        g_ptr_array_unref(fabric->subnets[i].by_lid);
        g_ptr_array_unref(fabric->subnets[i].groups);
    }
    g_hash_table_unref(fabric->by_guid);
    g_hash_table_unref(fabric->by_alias);
    g_hash_table_unref(fabric->by_cable);
    g_ptr_array_unref(fabric->in_guid_order);
    g_hash_table_unref(fabric->ip_owners);
    g_array_unref(fabric->claims);
    g_ptr_array_unref(fabric->drop_rules);
    g_hash_table_unref(fabric->listeners);
    g_clear_pointer(&fabric->taps, g_array_unref);
    g_clear_pointer(&fabric->observers, g_array_unref);
    g_free(fabric->hosts);
    g_free(fabric->host_states);
    g_free(fabric->ports);
    g_free(fabric->port_states);
    g_free(fabric);
}
