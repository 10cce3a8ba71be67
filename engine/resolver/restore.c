/* Puts saved records back. A record never replaces one that this resolver has learnt itself. */
#include "engine/resolver/restore.h"

#include "engine/cache/evict.h"
#include "engine/resolver/derive.h"
#include "engine/resolver/saved.h"

static uint64_t past(const struct context *context, uint64_t at_ns)
{
    return MIN(at_ns, context->now_ns);
}

/* The question about QoS that the port has planned still goes out, in case the answer has changed.
 */
static void restore_port(struct port_clients *port, const struct ibway_saved_port *saved)
{
    struct context *context = port->local.context;

    context->last_qp = MAX(context->last_qp, MIN(saved->last_qp, INT32_MAX));
    port->local.suspect_ns = past(context, saved->suspect_ns);
    port->local.highest_lid = saved->highest_lid;
    port->local.epoch = saved->epoch;
    port->local.paths_differ |= saved->paths_differ;
    port->auditor.next_ns = saved->next_audit_ns;
    port->qos.known = saved->qos_known;
    port->qos.on = saved->qos_on;
    port->qos.was_off = saved->qos_was_off;
    port->local.fabric_ports = MIN(saved->fabric_ports, IBWAY_MAX_UNICAST_LID);
    port->sa.reported = saved->sa_silent;
    port->sa.latency_ns = past(context, saved->sa_latency_ns);
    if (saved->sa_answered_ns != IBWAY_NEVER)
        port->sa.answered_ns = past(context, saved->sa_answered_ns);
    if (saved->sa_silent)
        qos_plan(&port->qos);
}

static void restore_endpoint(struct local_endpoint *ep, const struct ibway_saved_endpoint *saved)
{
    ep->cache.distrust_ns = past(ep->context, saved->distrust_ns);
    ep->cache.moved_ns = past(ep->context, saved->moved_ns);
    ep->cache.up_ns = past(ep->context, saved->up_ns);
    ep->cache.restored_ns = past(ep->context, saved->restored_ns);
}

static void restore_peer(struct local_endpoint *ep, const struct ibway_gid *gid,
                         const struct ibway_saved_peer *saved)
{
    struct cache *cache = &ep->cache;

    if (cache_peer(cache, gid) || cache->peers.size >= (uint32_t)cache->options->cache_size ||
        saved->lid > IBWAY_MAX_UNICAST_LID)
        return;

    struct peer *peer = cache_insert_peer(cache, gid);

    peer->heard_ns = past(ep->context, saved->heard_ns);
    peer->asked_ns = past(ep->context, saved->asked_ns);
    peer->qpn = saved->qpn;
    peer->group = MIN(saved->group, MAX_GROUPS);
    peer->rate_code = saved->rate_code;
    peer->mtu_code = saved->mtu_code;
    peer->epoch = saved->epoch;
    peer->is_physical = saved->is_physical;
    peer->is_virtual = saved->is_virtual;
    cache_set_lid(cache, peer, saved->lid);
    peer->first_shared = saved->first_shared;
    if (saved->named_by_lid && saved->lid)
        cache_name_by_lid(cache, peer);
    if (saved->used)
        cache_use_peer(cache, peer);
}

static void restore_binding(struct local_endpoint *ep, struct peer *peer,
                            const struct ibway_saved *saved)
{
    const struct ibway_addr *addr = &saved->binding.addr;
    struct cache *cache = &ep->cache;

    if ((addr->type != IBWAY_ADDR_NAME && !ibway_addr_is_ip(addr)) || cache_binding(cache, addr) ||
        (saved->origin != IBWAY_ORIGIN_PEER && saved->origin != IBWAY_ORIGIN_NEIGHBOUR))
        return;

    struct binding *binding = cache_add_binding(cache, addr, peer, false);

    if (!binding)
        return;
    binding->origin = saved->origin;
    binding->heard_ns = past(ep->context, saved->learnt_ns);
    binding->qpn = saved->binding.qpn;
    binding->lid = saved->binding.lid;
    if (saved->binding.is_alias)
        cache_set_alias(cache, peer, addr);
    if (saved->binding.used)
        cache_use_binding(cache, binding);
}

static void restore_path(struct local_endpoint *ep, struct peer *peer,
                         const struct ibway_saved *saved)
{
    struct cache *cache = &ep->cache;

    if ((saved->origin != IBWAY_ORIGIN_SA && saved->origin != IBWAY_ORIGIN_TABLE) ||
        saved->key.source_index >= cache->port->gid_count || cache_path(cache, peer, &saved->key))
        return;
    path_pack(cache, cache_add_path(cache, peer, &saved->key), &saved->path, saved->origin,
              past(ep->context, saved->learnt_ns));
}

static void restore_pattern(struct endpoint *ep, const struct ibway_saved *saved)
{
    const struct context *context = ep->local.context;
    struct pattern pattern = {.mtu_ceiling = saved->pattern.mtu_ceiling,
                              .highest_rate = saved->pattern.highest_rate,
                              .highest_mtu = saved->pattern.highest_mtu,
                              .any_rate = saved->pattern.any_rate,
                              .samples = PATTERN_SAMPLES,
                              .confirmed_ns = past(context, saved->pattern.confirmed_ns)};

    if (saved->key.source_index)
        return;
    path_pack(&ep->local.cache, &pattern.first, &saved->path, IBWAY_ORIGIN_SA,
              past(context, saved->learnt_ns));
    derive_restore(ep, &saved->key, &pattern);
}

/* The queue pair stays open and attached, so peers notice nothing and the SA is asked nothing. */
static void restore_queue_pair(struct endpoint *ep, const struct ibway_saved_queue_pair *saved)
{
    struct groups *groups = &ep->groups;
    bool joined = saved->mlid && !ep->local.port->info.ethernet;

    if (ep->qp.handle || !ep->local.port->info.active || !saved->handle)
        return;
    ep->qp.handle = saved->handle;
    if (!saved->qpn)
        return;
    groups->mlid = (uint16_t)saved->mlid;
    groups->attached = groups->ever_joined = saved->mlid != 0;
    for (unsigned i = 0; i < groups->count; i++)
        joined &= ibway_gid_equal(&saved->groups[i].mgid, &groups->all[i].record.mgid);
    if (!joined) {
        endpoint_on_opened(ep, saved->qpn);
        return;
    }
    queue_pair_on_opened(&ep->qp, saved->qpn);
    for (unsigned i = 0; i < groups->count; i++)
        groups->all[i] = (struct group){saved->groups[i], true};
}

static void restore_on_endpoint(struct endpoint *ep, const struct ibway_saved *saved)
{
    struct peer *peer = cache_peer(&ep->local.cache, &saved->gid);

    if (saved->kind == IBWAY_SAVED_ENDPOINT)
        restore_endpoint(&ep->local, &saved->endpoint);
    else if (saved->kind == IBWAY_SAVED_PEER)
        restore_peer(&ep->local, &saved->gid, &saved->peer);
    else if (saved->kind == IBWAY_SAVED_BINDING && peer)
        restore_binding(&ep->local, peer, saved);
    else if (saved->kind == IBWAY_SAVED_PATH && peer)
        restore_path(&ep->local, peer, saved);
    else if (saved->kind == IBWAY_SAVED_PATTERN)
        restore_pattern(ep, saved);
    else if (saved->kind == IBWAY_SAVED_QUEUE_PAIR)
        restore_queue_pair(ep, &saved->queue_pair);
    else if (saved->kind == IBWAY_SAVED_COUNTER && saved->index < IBWAY_COUNTER_COUNT)
        ep->local.tally.counters[saved->index] = saved->count;
}

void on_restore(struct waiters *waiters, struct port *port, const struct ibway_saved *saved)
{
    struct endpoint *ep = port && saved->pkey ? port_endpoint(port, saved->pkey) : NULL;

    /* A port that has gone from full to limited membership, or back, has other paths. */
    if (ep && ep->local.pkey == saved->pkey)
        restore_on_endpoint(ep, saved);
    else if (port && saved->kind == IBWAY_SAVED_PORT)
        restore_port(&port->clients, &saved->port);
    else if (port && saved->kind == IBWAY_SAVED_FILE_PATH)
        preload_add_path(&port->clients.preload, &saved->path,
                         past(waiters->context, saved->learnt_ns));
    else if (!port && saved->kind == IBWAY_SAVED_COUNTER && saved->index < IBWAY_COUNTER_COUNT)
        waiters->context->totals.counters[saved->index] = saved->count;
    else if (!port && saved->kind == IBWAY_SAVED_FAILURES && saved->index < IBWAY_CAUSE_COUNT)
        waiters->failures[saved->index] = saved->count;
}
