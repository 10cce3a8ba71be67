/* Ports: acting on the difference between two readings, and sharing addresses among endpoints. */
#include "engine/resolver/state.h"

#include <string.h>

/* One change raises several events, and should cost the SA one join. */
#define REJOIN_NS IBWAY_MS

enum { MAX_ADDRESSES = 4096, MAX_LMC = 7 };

#define port_address_at(port, i) (&g_array_index((port)->addresses, struct port_address, i))

struct port *port_find(const struct ibway_resolver *resolver, uint32_t id)
{
    for (unsigned i = 0; i < resolver->ports->len; i++)
        if (port_at(resolver, i)->id == id)
            return port_at(resolver, i);
    return NULL;
}

bool port_has_gid(const struct port *port, const struct ibway_gid *gid)
{
    for (size_t i = 0; i < port->info.gid_count; i++)
        if (ibway_gid_equal(&port->info.gids[i], gid))
            return !ibway_gid_is_zero(gid);
    return false;
}

bool port_has_lid(const struct port *port, uint16_t lid)
{
    return port->info.lid && (lid & ~lmc_mask(port)) == (port->info.lid & ~lmc_mask(port));
}

bool port_has_sa(const struct port *port)
{
    return !port->info.ethernet || !ibway_gid_is_zero(&port->resolver->options.sa_gid);
}

/* ibacm's sum, which takes a subnet timeout of 2^n x 4.096 us as 2^(n - 8) ms. */
uint64_t port_deadline_ns(const struct port *port)
{
    const struct ibway_resolver_options *options = &port->resolver->options;
    uint64_t subnet_ns = (IBWAY_MS << (port->info.subnet_timeout & 0x1f)) >> 8;

    return ((uint64_t)options->retries + 1) *
           ((uint64_t)options->timeout_ms * IBWAY_MS + subnet_ns);
}

/* A pkey of 0 asks for the default: the first in the table. */
struct endpoint *port_endpoint(const struct port *port, uint16_t pkey)
{
    for (unsigned i = 0; i < port->endpoints->len; i++)
        if (!pkey || ibway_same_partition(endpoint_at(port, i)->pkey, pkey))
            return endpoint_at(port, i);
    return NULL;
}

static bool is_assigned(const struct endpoint *ep, const struct ibway_addr *addr)
{
    const struct port *port = ep->port;

    for (unsigned i = 0; i < port->addresses->len; i++)
        if (ibway_addr_equal(&port_address_at(port, i)->addr, addr) &&
            port_endpoint(port, port_address_at(port, i)->pkey) == ep)
            return true;
    return false;
}

static void assign(struct port *port, const struct port_address *address)
{
    struct endpoint *ep = port_endpoint(port, address->pkey);

    if (ep && endpoint_address_index(ep, &address->addr) < 0)
        endpoint_add_address(ep, &address->addr);
}

static void reassign_addresses(struct port *port)
{
    for (unsigned e = 0; e < port->endpoints->len; e++) {
        struct endpoint *ep = endpoint_at(port, e);

        for (unsigned i = ep->addresses->len; i-- > 0;)
            if (!is_assigned(ep, address_at(ep, i)))
                endpoint_remove_address(ep, i);
    }
    for (unsigned i = 0; i < port->addresses->len; i++)
        assign(port, port_address_at(port, i));
}

/* Whatever any of our endpoints had heard of an address that comes or goes here is out of date. */
static void purge_binding(struct ibway_resolver *resolver, const struct ibway_addr *addr)
{
    for (unsigned p = 0; p < resolver->ports->len; p++)
        for (unsigned e = 0; e < port_at(resolver, p)->endpoints->len; e++)
            learn_binding_is_wrong(endpoint_at(port_at(resolver, p), e), addr);
}

void port_on_address(struct port *port, const struct ibway_addr *addr, uint16_t pkey, bool added)
{
    struct port_address address = {*addr, pkey ? pkey | IBWAY_PKEY_FULL : 0};
    struct endpoint *ep = port_endpoint(port, pkey);
    unsigned index = 0;

    while (index < port->addresses->len &&
           (port_address_at(port, index)->pkey != address.pkey ||
            !ibway_addr_equal(&port_address_at(port, index)->addr, addr)))
        index++;
    if (added == (index < port->addresses->len) || index >= MAX_ADDRESSES ||
        addr->type == IBWAY_ADDR_NONE || addr->type == IBWAY_ADDR_LID)
        return;

    purge_binding(port->resolver, addr);
    if (added) {
        g_array_append_val(port->addresses, address);
        assign(port, &address);
    } else {
        g_array_remove_index(port->addresses, index);
    }
    if (ep && added)
        endpoint_open(ep);
    else if (ep && !is_assigned(ep, addr))
        endpoint_remove_address(ep, (unsigned)endpoint_address_index(ep, addr));
}

/* The entry to use for a partition. A table may hold both memberships, and the full one is better.
 */
static size_t best_pkey_index(const struct ibway_port_info *info, size_t first)
{
    for (size_t i = first; i < info->pkey_count; i++)
        if (info->pkeys[i] == (info->pkeys[first] | IBWAY_PKEY_FULL))
            return i;
    return first;
}

static struct endpoint *take_endpoint(GPtrArray *endpoints, uint16_t pkey)
{
    for (unsigned i = 0; i < endpoints->len; i++)
        if (ibway_same_partition(((struct endpoint *)endpoints->pdata[i])->pkey, pkey))
            return g_ptr_array_remove_index(endpoints, i);
    return NULL;
}

static void match_endpoints_to_table(struct port *port)
{
    const struct ibway_port_info *info = &port->info;
    GPtrArray *old = port->endpoints;

    port->endpoints = g_ptr_array_new();
    for (size_t i = 0; i < info->pkey_count; i++) {
        if (!(info->pkeys[i] & ~IBWAY_PKEY_FULL) || port_endpoint(port, info->pkeys[i]))
            continue;

        uint16_t index = (uint16_t)best_pkey_index(info, i);
        struct endpoint *ep = take_endpoint(old, info->pkeys[i]);

        if (!ep)
            ep = endpoint_new(port, info->pkeys[index], index);
        if (ep->pkey_index != index)
            endpoint_close(ep);
        if (ep->pkey != info->pkeys[index])
            endpoint_distrust(ep, true);
        ep->pkey = info->pkeys[index];
        ep->pkey_index = index;
        g_ptr_array_add(port->endpoints, ep);
    }
    for (unsigned i = 0; i < old->len; i++) {
        probe(port->resolver, PROBE_PARTITION_REMOVED);
        endpoint_free(old->pdata[i], IBWAY_CAUSE_PARTITION_REMOVED);
    }
    g_ptr_array_free(old, TRUE);
    reassign_addresses(port);
}

static void go_down(struct port *port)
{
    port->info.active = false;
    for (unsigned i = 0; i < port->endpoints->len; i++) {
        struct endpoint *ep = endpoint_at(port, i);
        size_t waiting = port->resolver->client_waiters;

        query_fail_all(ep, IBWAY_CAUSE_PORT_DOWN);
        endpoint_close(ep);
        if (port->resolver->client_waiters != waiting)
            probe(port->resolver, PROBE_PORT_DOWN_WITH_WAITERS);
    }
    sa_restart(port);
    ibway_timers_stop(&port->resolver->timers, &port->budget_timer);
}

struct change {
    bool gid;   /* the source of our packets: the queue pairs are replaced too */
    bool moved; /* no cached path can still be right */
    bool any;
};

static struct change compare(const struct ibway_port_info *a, const struct ibway_port_info *b)
{
    struct change change = {0};

    if (!a->gid_count)
        return change;
    change.gid = !ibway_gid_equal(&a->gids[0], &b->gids[0]);
    change.moved = change.gid || a->lid != b->lid || a->lmc != b->lmc ||
                   a->mtu_code != b->mtu_code || a->rate_code != b->rate_code;
    change.any = change.moved || a->sm_lid != b->sm_lid || a->sm_sl != b->sm_sl ||
                 a->pkey_count != b->pkey_count ||
                 memcmp(a->pkeys, b->pkeys, a->pkey_count * sizeof(*a->pkeys)) != 0;
    return change;
}

static void free_tables(struct port *port)
{
    g_free((void *)port->info.gids);
    g_free((void *)port->info.pkeys);
}

static void store_reading(struct port *port, const struct ibway_port_info *info)
{
    struct ibway_port_info copy = *info;

    copy.gids = g_memdup2(info->gids, info->gid_count * sizeof(*info->gids));
    copy.pkeys = g_memdup2(info->pkeys, info->pkey_count * sizeof(*info->pkeys));
    free_tables(port);
    port->info = copy;
}

/* A prompt with no difference to show still counts: the port may have changed and changed back. */
static void renew_endpoints(struct port *port, struct change change, enum urgency urgency)
{
    sa_restart(port);
    for (unsigned i = 0; i < port->endpoints->len; i++) {
        struct endpoint *ep = endpoint_at(port, i);

        endpoint_distrust(ep, change.moved);
        if (change.gid)
            endpoint_close(ep);
        ep->urgency = MAX(ep->urgency, urgency);
        if (ep->qpn)
            group_join_all(ep, REJOIN_NS);
        else
            group_plan(ep);
        endpoint_open(ep);
    }
}

static struct port *add_port(struct ibway_resolver *resolver, uint32_t id,
                             const struct ibway_port_info *info)
{
    struct port *port = g_new0(struct port, 1);

    port->resolver = resolver;
    port->id = id;
    port->info = (struct ibway_port_info){
        .device_guid = info->device_guid,
        .number = info->number,
        .device_port_count = info->device_port_count,
        .ethernet = info->ethernet,
    };
    memcpy(port->info.device, info->device, sizeof(port->info.device));
    port->addresses = g_array_new(FALSE, FALSE, sizeof(struct port_address));
    port->endpoints = g_ptr_array_new();
    port->sa.answered_ns = IBWAY_NEVER;
    g_ptr_array_add(resolver->ports, port);
    return port;
}

static bool is_usable(const struct ibway_port_info *info)
{
    return info->active && info->gid_count && info->pkey_count && info->lmc <= MAX_LMC &&
           (info->ethernet || (info->lid && info->lid <= IBWAY_MAX_UNICAST_LID));
}

void port_on_reading(struct ibway_resolver *resolver, uint32_t id,
                     const struct ibway_port_info *info, enum ibway_port_prompt prompt)
{
    struct port *port = port_find(resolver, id);

    if (!port)
        port = add_port(resolver, id, info);

    bool was_active = port->info.active;

    if (!is_usable(info)) {
        if (was_active) {
            resolver_notice(port, IBWAY_NOTICE_PORT_DOWN, 0, 0);
            go_down(port);
        }
        return;
    }

    struct change change = compare(&port->info, info);
    bool reaches_every_host = prompt == IBWAY_PROMPT_SM_CHANGE ||
                              prompt == IBWAY_PROMPT_REREGISTER ||
                              prompt == IBWAY_PROMPT_PKEY_CHANGE || prompt == IBWAY_PROMPT_NONE;

    store_reading(port, info);
    if (was_active && !change.any && prompt == IBWAY_PROMPT_NONE)
        return;
    if (change.moved)
        probe(resolver, PROBE_LOCAL_MOVE);
    resolver_notice(port, was_active ? IBWAY_NOTICE_PORT_CHANGED : IBWAY_NOTICE_PORT_UP, 0, 0);
    match_endpoints_to_table(port);
    renew_endpoints(port, change,
                    reaches_every_host && !change.moved ? ANNOUNCE_SPREAD : ANNOUNCE_QUICKLY);
}

void port_on_options(struct port *port, const struct ibway_resolver_options *old)
{
    const struct ibway_resolver_options *new = &port->resolver->options;
    bool regroup = old->route_prot != new->route_prot || old->min_mtu_code != new->min_mtu_code ||
                   old->min_rate_code != new->min_rate_code ||
                   (port->info.ethernet && !ibway_gid_equal(&old->sa_gid, &new->sa_gid));
    bool resize = old->resolve_depth != new->resolve_depth || old->send_depth != new->send_depth ||
                  old->recv_depth != new->recv_depth;

    if (old->multicast_rate != new->multicast_rate)
        port->budget_full_ns = 0;
    for (unsigned i = 0; (regroup || resize) && i < port->endpoints->len; i++) {
        struct endpoint *ep = endpoint_at(port, i);

        if (regroup)
            endpoint_distrust(ep, true);
        endpoint_close(ep);
        endpoint_open(ep);
    }
    if (regroup)
        sa_restart(port);
}

void port_remove(struct port *port)
{
    go_down(port);
    for (unsigned i = 0; i < port->endpoints->len; i++)
        endpoint_free(endpoint_at(port, i), IBWAY_CAUSE_PORT_DOWN);
    g_ptr_array_remove(port->resolver->ports, port);
    g_ptr_array_free(port->endpoints, TRUE);
    g_array_free(port->addresses, TRUE);
    free_tables(port);
    g_free(port);
}
