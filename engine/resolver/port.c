/* Ports: acting on the difference between two readings, and sharing addresses among endpoints. */
#include "engine/resolver/port.h"

#include "engine/resolver/from_sa.h"
#include "engine/resolver/wake.h"

#include <string.h>

/* One change raises several events, and should cost the SA one join. */
#define REJOIN_NS IBWAY_MS

enum { MAX_ADDRESSES = 4096, MAX_LMC = 7 };

#define port_address_at(port, i) (&g_array_index((port)->addresses, struct port_address, i))

struct endpoint *port_endpoint(const struct port *port, uint16_t pkey)
{
    for (unsigned i = 0; i < port->endpoints->len; i++)
        if (!pkey || ibway_same_partition(endpoint_at(port, i)->local.pkey, pkey))
            return endpoint_at(port, i);
    return NULL;
}

static bool is_assigned(const struct port *port, const struct endpoint *ep,
                        const struct ibway_addr *addr)
{
    for (unsigned i = 0; i < port->addresses->len; i++)
        if (ibway_addr_equal(&port_address_at(port, i)->addr, addr) &&
            port_endpoint(port, port_address_at(port, i)->pkey) == ep)
            return true;
    return false;
}

static void assign(struct port *port, const struct port_address *address)
{
    struct endpoint *ep = port_endpoint(port, address->pkey);

    if (!ep || announcer_find(&ep->announcer, &address->addr) >= 0)
        return;
    announcer_add(&ep->announcer, &address->addr, ep->groups.ever_joined, ep->groups.attached);
    wake_for_address(ep, &address->addr);
}

static void reassign_addresses(struct port *port)
{
    for (unsigned e = 0; e < port->endpoints->len; e++) {
        struct endpoint *ep = endpoint_at(port, e);

        for (unsigned i = ep->announcer.addresses->len; i-- > 0;)
            if (!is_assigned(port, ep, announcer_address(&ep->announcer, i)))
                announcer_remove(&ep->announcer, i);
    }
    for (unsigned i = 0; i < port->addresses->len; i++)
        assign(port, port_address_at(port, i));
}

bool port_on_address(struct port *port, const struct ibway_addr *addr, uint16_t pkey, bool added)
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
        return false;

    if (added) {
        g_array_append_val(port->addresses, address);
        assign(port, &address);
    } else {
        g_array_remove_index(port->addresses, index);
    }
    if (ep && added)
        endpoint_open(ep);
    else if (ep && !is_assigned(port, ep, addr))
        announcer_remove(&ep->announcer, (unsigned)announcer_find(&ep->announcer, addr));
    return true;
}

/* A table may hold both memberships of a partition, and the full one is the better. */
static size_t best_pkey_index(const struct ibway_port_info *info, size_t first)
{
    for (size_t i = first; i < info->pkey_count; i++)
        if (info->pkeys[i] == (info->pkeys[first] | IBWAY_PKEY_FULL))
            return i;
    return first;
}

static void distrust(struct endpoint *ep, bool moved)
{
    learn_distrust(&ep->local.cache, moved, time_now(&ep->local));
}

static struct endpoint *take_endpoint(GPtrArray *endpoints, uint16_t pkey)
{
    for (unsigned i = 0; i < endpoints->len; i++)
        if (ibway_same_partition(((struct endpoint *)endpoints->pdata[i])->local.pkey, pkey))
            return g_ptr_array_remove_index(endpoints, i);
    return NULL;
}

static void order_choices(struct port *port)
{
    struct endpoint **link = &port->first_choice;

    *link = NULL;
    for (int full = 1; full >= 0; full--) {
        for (unsigned i = 0; i < port->endpoints->len; i++) {
            if (!(endpoint_at(port, i)->local.pkey & IBWAY_PKEY_FULL) == !full) {
                *link = endpoint_at(port, i);
                link = &(*link)->next_choice;
            }
        }
    }
    *link = port->first_choice;
}

/* Returns the endpoints whose partitions have gone. */
static GPtrArray *match_endpoints_to_table(struct port *port)
{
    const struct ibway_port_info *info = port_info(port);
    GPtrArray *old = port->endpoints;

    port->endpoints = g_ptr_array_new();
    for (size_t i = 0; i < info->pkey_count; i++) {
        if (!(info->pkeys[i] & ~IBWAY_PKEY_FULL) || port_endpoint(port, info->pkeys[i]))
            continue;

        uint16_t index = (uint16_t)best_pkey_index(info, i);
        struct endpoint *ep = take_endpoint(old, info->pkeys[i]);

        if (!ep)
            ep = endpoint_new(&port->clients, port->waiters, info->pkeys[index], index);
        if (ep->local.pkey_index != index)
            endpoint_close(ep);
        if (ep->local.pkey != info->pkeys[index])
            distrust(ep, true);
        ep->local.pkey = info->pkeys[index];
        ep->local.pkey_index = index;
        g_ptr_array_add(port->endpoints, ep);
    }
    order_choices(port);
    reassign_addresses(port);
    return old;
}

/* Lookups that name no partition go on in those that are left. */
static void remove_endpoints(const struct port *port, GPtrArray *gone)
{
    for (unsigned i = 0; i < gone->len; i++) {
        struct endpoint *ep = gone->pdata[i];

        probe(port->clients.local.context, PROBE_PARTITION_REMOVED);
        ep->next_choice = port->first_choice;
        wake_all_to_fail(ep, IBWAY_CAUSE_PARTITION_REMOVED);
        endpoint_free(ep);
    }
    g_ptr_array_free(gone, TRUE);
}

/* Drops the SA's answers to all that was asked so far, and asks again what is still wanted. */
static void restart_sa(struct port *port)
{
    struct sa_client *sa = &port->clients.sa;

    sa_client_restart(sa);
    port->clients.fabric_size = (struct fabric_size){sa};
    for (unsigned i = 0; i < port->endpoints->len; i++) {
        sa_client_ask_again(sa, &endpoint_at(port, i)->local);
        table_forget(&endpoint_at(port, i)->table, true);
    }
    qos_plan(&port->clients.qos);
}

static void go_down(struct port *port)
{
    struct local_port *local = &port->clients.local;
    size_t waiting = port->waiters->for_clients.total;

    local->info.active = false;
    for (unsigned i = 0; i < port->endpoints->len; i++) {
        wake_all_to_fail(endpoint_at(port, i), IBWAY_CAUSE_PORT_DOWN);
        endpoint_close(endpoint_at(port, i));
    }
    if (port->waiters->for_clients.total != waiting)
        probe(local->context, PROBE_PORT_DOWN_WITH_WAITERS);
    restart_sa(port);
    ibway_timers_stop(&local->context->timers, &port->clients.budget.timer);
    g_assert(!local->sa_queries);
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
    change.moved = change.gid || a->requires_grh != b->requires_grh || a->lid != b->lid ||
                   a->lmc != b->lmc || a->mtu_code != b->mtu_code || a->rate_code != b->rate_code;
    change.any = change.moved || a->sm_lid != b->sm_lid || a->sm_sl != b->sm_sl ||
                 a->gid_count != b->gid_count ||
                 memcmp(a->gids, b->gids, a->gid_count * sizeof(*a->gids)) != 0 ||
                 a->pkey_count != b->pkey_count ||
                 memcmp(a->pkeys, b->pkeys, a->pkey_count * sizeof(*a->pkeys)) != 0;
    return change;
}

static void free_tables(struct port *port)
{
    g_free((void *)port_info(port)->gids);
    g_free((void *)port_info(port)->pkeys);
}

static void store_reading(struct port *port, const struct ibway_port_info *info)
{
    struct ibway_port_info copy = *info;

    copy.gids = g_memdup2(info->gids, info->gid_count * sizeof(*info->gids));
    copy.pkeys = g_memdup2(info->pkeys, info->pkey_count * sizeof(*info->pkeys));
    free_tables(port);
    port->clients.local.info = copy;
}

/* A prompt with no difference to show still counts: the port may have changed and changed back. */
static void renew_endpoints(struct port *port, struct change change, enum urgency urgency)
{
    restart_sa(port);
    for (unsigned i = 0; i < port->endpoints->len; i++) {
        struct endpoint *ep = endpoint_at(port, i);

        distrust(ep, change.moved);
        if (change.gid)
            endpoint_close(ep);
        ep->announcer.urgency = MAX(ep->announcer.urgency, urgency);
        if (ep->qp.qpn)
            endpoint_join(ep, REJOIN_NS);
        else
            groups_plan(&ep->groups);
        endpoint_open(ep);
    }
}

struct port *port_new(struct waiters *waiters, uint32_t id, const struct ibway_port_info *info)
{
    struct port *port = g_new0(struct port, 1);
    struct local_port *local = &port->clients.local;

    local->context = waiters->context;
    local->id = id;
    local->info = (struct ibway_port_info){
        .device_guid = info->device_guid,
        .number = info->number,
        .device_port_count = info->device_port_count,
        .ethernet = info->ethernet,
    };
    memcpy(local->info.device, info->device, sizeof(local->info.device));
    sa_client_init(&port->clients.sa, local);
    port->clients.fabric_size.sa = &port->clients.sa;
    port->clients.qos.sa = &port->clients.sa;
    port->clients.checks.context = local->context;
    port->clients.preload.secret = &local->context->secret;
    /* A daemon that starts cannot know what has happened to the port, so peers must ask afresh. */
    local->epoch = (uint8_t)ibway_hash(&local->context->secret, &id, sizeof(id));
    port->waiters = waiters;
    port->addresses = g_array_new(FALSE, FALSE, sizeof(struct port_address));
    port->endpoints = g_ptr_array_new();
    return port;
}

static bool is_usable(const struct ibway_port_info *info)
{
    return info->active && info->gid_count && info->pkey_count && info->lmc <= MAX_LMC &&
           (info->ethernet || (info->lid && info->lid <= IBWAY_MAX_UNICAST_LID));
}

void port_on_reading(struct port *port, const struct ibway_port_info *info,
                     enum ibway_port_prompt prompt)
{
    struct local_port *local = &port->clients.local;
    bool was_active = local->info.active;

    if (!is_usable(info)) {
        if (was_active) {
            port_notice(local, IBWAY_NOTICE_PORT_DOWN, 0, 0);
            go_down(port);
        }
        return;
    }

    struct change change = compare(&local->info, info);
    bool reaches_every_host = prompt == IBWAY_PROMPT_SM_CHANGE ||
                              prompt == IBWAY_PROMPT_REREGISTER ||
                              prompt == IBWAY_PROMPT_PKEY_CHANGE || prompt == IBWAY_PROMPT_NONE;
    bool returned =
        !was_active || prompt == IBWAY_PROMPT_PORT_ACTIVE || prompt == IBWAY_PROMPT_PORT_ERROR;

    if (returned || info->sm_lid != local->info.sm_lid || prompt == IBWAY_PROMPT_SM_CHANGE ||
        prompt == IBWAY_PROMPT_REREGISTER)
        qos_forget(&port->clients.qos);
    local->epoch += returned;
    store_reading(port, info);
    if (was_active && !change.any && prompt == IBWAY_PROMPT_NONE)
        return;
    if (change.moved)
        probe(local->context, PROBE_LOCAL_MOVE);
    port_notice(local, was_active ? IBWAY_NOTICE_PORT_CHANGED : IBWAY_NOTICE_PORT_UP, 0, 0);

    GPtrArray *gone = match_endpoints_to_table(port);

    for (unsigned i = 0; (!was_active || change.moved) && i < port->endpoints->len; i++)
        endpoint_at(port, i)->local.cache.up_ns = local->context->now_ns;
    renew_endpoints(port, change,
                    reaches_every_host && !change.moved ? ANNOUNCE_SPREAD : ANNOUNCE_QUICKLY);
    remove_endpoints(port, gone);
}

void port_on_options(struct port *port, const struct ibway_resolver_options *old)
{
    const struct ibway_resolver_options *new = &port->clients.local.context->options;
    bool regroup = old->route_prot != new->route_prot || old->min_mtu_code != new->min_mtu_code ||
                   old->min_rate_code != new->min_rate_code ||
                   (port_info(port)->ethernet && !ibway_gid_equal(&old->sa_gid, &new->sa_gid));
    bool resize = old->resolve_depth != new->resolve_depth || old->send_depth != new->send_depth ||
                  old->recv_depth != new->recv_depth;

    if (old->multicast_rate != new->multicast_rate)
        port->clients.budget.full_ns = 0;
    for (unsigned i = 0; (regroup || resize) && i < port->endpoints->len; i++) {
        struct endpoint *ep = endpoint_at(port, i);

        if (regroup)
            distrust(ep, true);
        endpoint_close(ep);
        endpoint_open(ep);
    }
    if (regroup)
        restart_sa(port);
    else if (old->qos_service_ids.automatic != new->qos_service_ids.automatic)
        qos_plan(&port->clients.qos);
    if (old->verify_rate != new->verify_rate) {
        port->clients.checks.next_ns = 0;
        checks_run(&port->clients.checks);
    }
}

/*
 * Endpoints take turns, so that a flood in one partition leaves the others their share of the
 * multicasts. After each such turn comes an extra one for an endpoint where some other owner waits,
 * so that a flood in every partition does not hold that owner up for a whole round.
 */
static bool send_request(struct port *port, bool extra)
{
    struct budget *budget = &port->clients.budget;
    unsigned count = port->endpoints->len;
    uint64_t before_ns = budget->full_ns;

    for (unsigned i = 0; i < count; i++) {
        unsigned at = (port->turns[extra] + i) % count;
        struct address_client *client = &endpoint_at(port, at)->address;

        if ((extra && !ibway_turns_has_other(&client->multicasts, budget->last_owner)) ||
            !address_send(client, budget))
            continue;
        if (budget->full_ns != before_ns) {
            port->turns[extra] = at + 1;
            port->extra_turn_is_due = !extra;
        }
        return true;
    }
    return false;
}

void port_send(struct port *port)
{
    unsigned count = port->endpoints->len;

    if (!port_info(port)->active)
        return;
    for (unsigned i = 0; i < count; i++)
        responder_send(&endpoint_at(port, i)->responder);
    send_to_sa(&port->clients.sa);
    while ((port->extra_turn_is_due && send_request(port, true)) || send_request(port, false))
        continue;
}

void port_free(struct port *port)
{
    go_down(port);
    for (unsigned i = 0; i < port->endpoints->len; i++)
        endpoint_free(endpoint_at(port, i));
    g_ptr_array_free(port->endpoints, TRUE);
    g_array_free(port->addresses, TRUE);
    ibway_timers_stop(&port->waiters->context->timers, &port->preload_timer);
    preload_destroy(&port->clients.preload);
    free_tables(port);
    g_free(port);
}
