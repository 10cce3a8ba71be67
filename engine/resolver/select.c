/* Matching a lookup to the ports and their partitions. */
#include "engine/resolver/select.h"

struct ibway_addr select_target(const struct ibway_lookup *lookup)
{
    if (lookup->target.type != IBWAY_ADDR_NONE)
        return lookup->target;
    if (lookup->hint.dlid)
        return ibway_addr_of_lid(lookup->hint.dlid);
    if (!ibway_gid_is_zero(&lookup->hint.dgid))
        return ibway_addr_of_gid(&lookup->hint.dgid);
    return lookup->target;
}

static bool on_subnet_of(const struct local_port *port, const struct ibway_gid *gid)
{
    for (size_t i = 0; i < port->info.gid_count; i++)
        if (ibway_gid_prefix(&port->info.gids[i]) == ibway_gid_prefix(gid))
            return true;
    return false;
}

static bool port_fits(const struct local_port *port, const struct ibway_lookup *lookup)
{
    const struct ibway_path *hint = &lookup->hint;

    if (lookup->port && lookup->port != port->id)
        return false;
    if (!ibway_gid_is_zero(&hint->sgid))
        return port_has_gid(port, &hint->sgid);
    if (hint->slid)
        return port_has_lid(port, hint->slid);
    if (lookup->port || lookup->source.type != IBWAY_ADDR_NONE)
        return true;

    struct ibway_gid dgid =
        lookup->target.type == IBWAY_ADDR_GID ? ibway_addr_gid(&lookup->target) : hint->dgid;

    return ibway_gid_is_zero(&dgid) || on_subnet_of(port, &dgid);
}

static bool endpoint_fits(const struct endpoint *ep, const struct ibway_lookup *lookup)
{
    if (lookup->hint.pkey && !ibway_same_partition(lookup->hint.pkey, ep->local.pkey))
        return false;
    if (lookup->source.type != IBWAY_ADDR_NONE)
        return endpoint_owns(ep, &lookup->source);

    /* Asking other hosts takes a queue pair, which comes with the first address. */
    return ep->announcer.addresses->len ||
           (lookup->target.type != IBWAY_ADDR_NAME && !ibway_addr_is_ip(&lookup->target));
}

static bool would_fit_if_up(const struct port *port, const struct ibway_lookup *lookup)
{
    for (unsigned i = 0; i < port->addresses->len; i++)
        if (ibway_addr_equal(&g_array_index(port->addresses, struct port_address, i).addr,
                             &lookup->source))
            return true;
    return lookup->source.type == IBWAY_ADDR_NONE;
}

struct endpoint *select_endpoint(const GPtrArray *ports, const struct ibway_lookup *lookup,
                                 enum ibway_cause *cause)
{
    *cause = IBWAY_CAUSE_NO_ENDPOINT;
    for (unsigned p = 0; p < ports->len; p++) {
        const struct port *port = port_at(ports, p);

        if (!port_fits(&port->clients.local, lookup))
            continue;
        if (!port_info(port)->active && would_fit_if_up(port, lookup))
            *cause = IBWAY_CAUSE_PORT_DOWN;
        for (unsigned e = 0; port_info(port)->active && e < port->endpoints->len; e++)
            if (endpoint_fits(endpoint_at(port, e), lookup))
                return endpoint_at(port, e);
    }
    return NULL;
}

/* A service ID holds a port number, and would defeat the cache if it always counted. */
static bool chooses_path(const struct ibway_service_ranges *set, uint64_t service_id)
{
    for (uint32_t i = 0; i < set->count; i++)
        if (service_id >= set->ranges[i].low && service_id <= set->ranges[i].high)
            return true;
    return false;
}

struct path_key select_key(const struct endpoint *ep, const struct ibway_path *hint)
{
    const struct ibway_resolver_options *options = &ep->local.context->options;
    struct path_key key = {.source_bits = hint->slid & lmc_mask(&ep->local.port->info)};

    /* A path that is built from a group is the same for every class. */
    if (options->route_prot == IBWAY_ROUTE_SA && port_has_sa(ep->local.port)) {
        key.qos_class = hint->qos_class & 0xfff;
        key.traffic_class = hint->traffic_class;
        if (chooses_path(&options->qos_service_ids, hint->service_id))
            key.service_id = hint->service_id;
    }
    return key;
}
