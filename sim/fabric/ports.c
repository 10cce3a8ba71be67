/* Finds hosts and ports by what names them, and says which partitions join two ports. */
#include "sim/fabric/ports.h"

void index_lids(const struct fabric_port *port, struct fabric_port *owner)
{
    guint end = port->lid + (1U << port->lmc);
    GPtrArray *by_lid = port->subnet->state->by_lid;

    if (by_lid->len < end)
        g_ptr_array_set_size(by_lid, (gint)end);
    for (guint lid = port->lid; lid < end; lid++)
        by_lid->pdata[lid] = owner;
    /* The table ends at the highest LID, which is what switches report. */
    while (by_lid->len && !by_lid->pdata[by_lid->len - 1])
        g_ptr_array_set_size(by_lid, (gint)by_lid->len - 1);
}

uint16_t free_lid(const struct fabric_subnet *subnet, uint8_t lmc)
{
    uint32_t count = 1U << lmc;

    for (uint32_t base = count; base + count - 1 <= IBWAY_MAX_UNICAST_LID; base += count) {
        uint32_t lid = base;

        while (lid < base + count && lid != subnet->sm_lid &&
               !fabric_port_by_lid(subnet, (uint16_t)lid))
            lid++;
        if (lid == base + count)
            return (uint16_t)base;
    }
    return 0;
}

const struct topology *fabric_topology(const struct fabric *fabric)
{
    return fabric->topology;
}

uint32_t fabric_host_count(const struct fabric *fabric)
{
    return fabric->topology->host_count;
}

struct fabric_host *fabric_host(const struct fabric *fabric, uint32_t index)
{
    return index < fabric_host_count(fabric) ? &fabric->hosts[index] : NULL;
}

struct fabric_host *fabric_find_host(const struct fabric *fabric, const char *name)
{
    uint32_t number = topology_find_host(fabric->topology, name);

    return number ? &fabric->hosts[number - 1] : NULL;
}

uint32_t fabric_port_count(const struct fabric *fabric)
{
    return fabric->port_count;
}

struct fabric_port *fabric_port(const struct fabric *fabric, uint32_t index)
{
    return index < fabric->port_count ? &fabric->ports[index] : NULL;
}

struct fabric_port *port_of_switch(const struct fabric *fabric, uint32_t index)
{
    return &fabric->ports[fabric->port_count - fabric->topology->switches->len + index];
}

struct fabric_port *sm_switch_port(const struct fabric_subnet *subnet)
{
    const struct subnet_state *state = subnet->state;

    return state->cabled->switch_count
               ? port_of_switch(subnet->fabric, state->cabled->first_switch + state->sm_switch)
               : NULL;
}

struct fabric_port *port_by_guid(const struct fabric *fabric, uint64_t guid)
{
    struct fabric_port *port = g_hash_table_lookup(fabric->by_guid, &guid);

    return port ? port : g_hash_table_lookup(fabric->by_alias, &guid);
}

struct fabric_port *fabric_port_by_gid(const struct fabric *fabric, const struct ibway_gid *gid)
{
    struct fabric_port *port = port_by_guid(fabric, ibway_gid_guid(gid));
    uint64_t prefix = ibway_gid_prefix(gid);

    return port && (prefix == ibway_gid_prefix(&port->gid) ||
                    (prefix == FABRIC_GID_PREFIX && !port->remote))
               ? port
               : NULL;
}

struct fabric_port *fabric_addressee(const struct fabric_subnet *subnet, uint16_t dlid,
                                     const struct ibway_gid *dgid)
{
    struct fabric_port *physical = fabric_port_by_lid(subnet, dlid);
    struct fabric_port *named = physical && physical->state->sharers && dgid
                                    ? fabric_port_by_gid(subnet->fabric, dgid)
                                    : NULL;

    return named && named->physical == physical && !named->remote ? named : physical;
}

const struct ibway_gid *fabric_port_gid(const struct fabric_port *port, uint32_t index)
{
    const GArray *gids = port->state->gids;

    if (index == 0)
        return &port->gid;
    return gids && index < gids->len ? &g_array_index(gids, struct ibway_gid, index) : NULL;
}

void port_set_gid(struct fabric_port *port, uint64_t prefix, uint64_t guid)
{
    GArray *gids = port->state->gids;

    port->gid = ibway_gid_make(prefix, guid);
    for (guint i = 0; gids && i < gids->len; i++) {
        struct ibway_gid *gid = &g_array_index(gids, struct ibway_gid, i);

        *gid = ibway_gid_make(prefix, i ? ibway_gid_guid(gid) : guid);
    }
}

const char *port_name(const struct fabric_port *port)
{
    return port->host ? port->host->name : port->state->node->description;
}

struct fabric_port *fabric_port_by_lid(const struct fabric_subnet *subnet, uint16_t lid)
{
    const GPtrArray *by_lid = subnet->state->by_lid;

    return lid < by_lid->len ? by_lid->pdata[lid] : NULL;
}

uint16_t fabric_port_pkey(const struct fabric_port *port, uint16_t partition)
{
    uint16_t found = 0;

    /* A table may hold a partition twice, and then full membership counts. */
    for (size_t i = 0; i < port->pkey_count; i++)
        if (port->pkeys[i] & IBWAY_PKEY_DEFAULT && ibway_same_partition(port->pkeys[i], partition))
            found |= port->pkeys[i];
    return found;
}

void fabric_read_port(G_GNUC_UNUSED const struct fabric *fabric, const struct fabric_port *port,
                      struct ibway_port_info *info)
{
    const GArray *gids = port->state->gids;

    *info = (struct ibway_port_info){
        .device_guid = port->device_guid,
        .number = port->number,
        .device_port_count = port->device_port_count,
        .active = port->active,
        .ethernet = port->ethernet,
        .lid = port->lid,
        .lmc = port->lmc,
        .sm_lid = port->ethernet ? 0 : port->subnet->sm_lid,
        .subnet_timeout = port->ethernet ? 0 : FABRIC_SUBNET_TIMEOUT,
        .mtu_code = port->mtu_code,
        .rate_code = port->rate_code,
        .gids = gids ? &g_array_index(gids, struct ibway_gid, 0) : &port->gid,
        .gid_count = gids ? gids->len : 1,
        .pkeys = port->pkeys,
        .pkey_count = port->pkey_count,
        .requires_grh = port->requires_grh,
    };
    g_strlcpy(info->device, port->device ? port->device : "", sizeof info->device);
}

struct fabric_subnet *fabric_subnet(const struct fabric *fabric, uint32_t index)
{
    return index < fabric->topology->subnet_count
               ? &((struct fabric *)fabric)->subnets[index].visible
               : NULL;
}

struct fabric_port *known_port(struct fabric_port *port)
{
    return port && port->active && !port->ethernet && !port->cut_off ? port : NULL;
}

struct fabric_port *known_in(const struct fabric_subnet *subnet, struct fabric_port *port)
{
    return port && port->subnet == subnet ? known_port(port) : NULL;
}

/* OpenSM takes the lowest, but compares them in network order on a little-endian machine. */
static uint16_t pkey_rank(uint16_t pkey)
{
    return GUINT16_SWAP_LE_BE(pkey & IBWAY_PKEY_DEFAULT);
}

uint16_t common_pkey(const struct fabric_port *a, const struct fabric_port *b)
{
    uint16_t best = 0;

    for (size_t i = 0; i < a->pkey_count; i++) {
        uint16_t ours = a->pkeys[i], theirs = fabric_port_pkey(b, ours);

        if (theirs && (ours | theirs) & IBWAY_PKEY_FULL &&
            (!best || pkey_rank(ours) < pkey_rank(best)))
            best = ours;
    }
    return best;
}

bool ports_see_each_other(const struct fabric_port *a, const struct fabric_port *b)
{
    return a == b || common_pkey(a, b);
}
