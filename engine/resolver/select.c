/* Matching a lookup to the ports and their partitions. */
#include "engine/resolver/select.h"

#include "engine/resolver/choices.h"

enum { MULTICAST_GID = 0xff };

static struct ibway_addr select_target(const struct ibway_lookup *lookup)
{
    if (lookup->target.type != IBWAY_ADDR_NONE && !(lookup->flags & IBWAY_LOOKUP_QUERY_SA))
        return lookup->target;
    if (lookup->hint.dlid)
        return ibway_addr_of_lid(lookup->hint.dlid);
    if (!ibway_gid_is_zero(&lookup->hint.dgid))
        return ibway_addr_of_gid(&lookup->hint.dgid);
    return (struct ibway_addr){IBWAY_ADDR_NONE};
}

/*
 * A LID does not name a GID, so a path that has both is for its GID. Only under LMC does the LID
 * say more, by choosing among the paths to that port.
 */
static struct ibway_addr prefer_gid(const struct ibway_port_info *port,
                                    const struct ibway_lookup *lookup,
                                    const struct ibway_addr *target)
{
    const struct ibway_path *hint = &lookup->hint;

    if (lookup->target.type != IBWAY_ADDR_NONE || ibway_gid_is_zero(&hint->dgid) ||
        hint->dlid & lmc_mask(port))
        return *target;
    return ibway_addr_of_gid(&hint->dgid);
}

static bool on_subnet_of(const struct local_port *port, const struct ibway_gid *gid)
{
    for (size_t i = 0; i < port->info.gid_count; i++)
        if (ibway_gid_prefix(&port->info.gids[i]) == ibway_gid_prefix(gid))
            return true;
    return false;
}

/* `any_subnet` admits a GID with another prefix: a link-local one, or one behind a router. */
static bool port_fits(const struct local_port *port, const struct ibway_lookup *lookup,
                      bool any_subnet)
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

    return ibway_gid_is_zero(&dgid) || on_subnet_of(port, &dgid) ||
           (any_subnet && !port->info.ethernet && dgid.raw[0] != MULTICAST_GID);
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

static struct endpoint *select_endpoint(const GPtrArray *ports, const struct ibway_lookup *lookup,
                                        bool any_subnet, enum ibway_cause *cause)
{
    for (unsigned p = 0; p < ports->len; p++) {
        const struct port *port = port_at(ports, p);
        struct endpoint *ep = port->first_choice;

        if (!port_fits(&port->clients.local, lookup, any_subnet))
            continue;
        if (!port_info(port)->active && would_fit_if_up(port, lookup))
            *cause = IBWAY_CAUSE_PORT_DOWN;
        for (unsigned e = 0; port_info(port)->active && ep && e < port->endpoints->len; e++) {
            if (endpoint_fits(ep, lookup))
                return ep;
            ep = ep->next_choice;
        }
    }
    return NULL;
}

static int source_index(const struct local_port *port, const struct ibway_lookup *lookup)
{
    struct ibway_gid sgid =
        lookup->source.type == IBWAY_ADDR_GID ? ibway_addr_gid(&lookup->source) : lookup->hint.sgid;

    return ibway_gid_is_zero(&sgid) || port->info.ethernet ? 0
                                                           : MAX(port_gid_index(port, &sgid), 0);
}

static struct path_key select_key(const struct endpoint *ep, const struct ibway_lookup *lookup)
{
    const struct local_port *port = ep->local.port;
    const struct ibway_path *hint = &lookup->hint;
    struct path_key key = {
        .source_index = (uint16_t)source_index(port, lookup),
        .source_bits = hint->slid & lmc_mask(&port->info),
        .service_id = endpoint_key_service(ep, hint->service_id),
    };

    /* A path that is built from a group is the same for every class. */
    if (port->context->options.route_prot != IBWAY_ROUTE_ACM && port_has_sa(port)) {
        key.qos_class = hint->qos_class & 0xfff;
        key.traffic_class = hint->traffic_class;
    }
    return key;
}

static bool names_no_partition(const struct ibway_lookup *lookup)
{
    return !lookup->hint.pkey && !(lookup->flags & IBWAY_LOOKUP_QUERY_SA) &&
           lookup->source.type != IBWAY_ADDR_NAME && !ibway_addr_is_ip(&lookup->source);
}

static bool names_no_port(const struct ibway_lookup *lookup, const struct ibway_addr *target)
{
    return !lookup->port && lookup->source.type == IBWAY_ADDR_NONE && !lookup->hint.slid &&
           ibway_gid_is_zero(&lookup->hint.sgid) && !(lookup->flags & IBWAY_LOOKUP_QUERY_SA) &&
           target->type != IBWAY_ADDR_LID;
}

enum ibway_cause select_waiter(const GPtrArray *ports, const struct ibway_lookup *lookup,
                               struct waiter *waiter)
{
    struct ibway_addr target = select_target(lookup);
    enum ibway_cause cause = IBWAY_CAUSE_NO_ENDPOINT;

    if (target.type == IBWAY_ADDR_NONE ||
        (target.type == IBWAY_ADDR_LID && !ibway_addr_lid(&target)))
        return IBWAY_CAUSE_BAD_REQUEST;

    struct endpoint *ep = select_endpoint(ports, lookup, false, &cause);

    if (!ep && !(ep = select_endpoint(ports, lookup, true, &cause)))
        return cause;

    const struct ibway_port_info *port = &ep->local.port->info;

    target = prefer_gid(port, lookup, &target);

    bool any_port = ports->len > 1 && !port->ethernet && names_no_port(lookup, &target);
    struct ibway_gid given = ibway_addr_gid(&target);

    if (target.type == IBWAY_ADDR_GID)
        target = addr_on_subnet(port, &target);
    *waiter = waiter_make(ep, FOR_CLIENT, &target);
    waiter->cookie = lookup->cookie;
    waiter->owner = lookup->owner;
    waiter->key = select_key(ep, lookup);
    waiter->service_id = lookup->hint.service_id;
    waiter->source_guid = ibway_gid_guid(&port->gids[waiter->key.source_index]);
    waiter->source_hash = lookup->source.type ? ibway_addr_hash(&lookup->source) : 0;
    waiter->nodelay = lookup->flags & IBWAY_LOOKUP_NODELAY;
    waiter->confirm = lookup->flags & IBWAY_LOOKUP_CONFIRM;
    waiter->any_partition = (any_port || ep->next_choice != ep) && names_no_partition(lookup);
    waiter->any_port = any_port;
    waiter->link_local =
        any_port && target.type == IBWAY_ADDR_GID && ibway_gid_prefix(&given) == LINK_LOCAL_PREFIX;
    choices_start(waiter);
    if (lookup->max_wait_ns && lookup->max_wait_ns < waiter->deadline_ns - waiter->started_ns)
        waiter->deadline_ns = waiter->started_ns + lookup->max_wait_ns;
    return IBWAY_CAUSE_NONE;
}
