/* Reading the cache, the queries and the port for one lookup. */
#include "engine/resolver/facts.h"

/* Only the SA knows which SL a class of service has, even on the way to ourselves. */
static bool loops_back_locally(const struct waiter *waiter)
{
    const struct local_endpoint *ep = &waiter->ep->local;
    const struct path_key *key = &waiter->key;

    return !port_has_sa(ep->port) || (ep->context->options.loopback_prot == IBWAY_LOOPBACK_LOCAL &&
                                      !key->qos_class && !key->traffic_class && !key->service_id);
}

static bool check_is_due(const struct local_endpoint *ep, uint64_t confirmed_ns, uint64_t now_ns)
{
    uint64_t interval_ns = (uint64_t)ep->context->options.verify_interval_s * IBWAY_SECOND;

    return confirmed_ns < ep->cache.distrust_ns ||
           (interval_ns && now_ns - confirmed_ns > interval_ns);
}

static bool can_check(const struct waiter *waiter, const struct ibway_addr *addr, uint64_t now_ns)
{
    struct question key = question_of(FAILED_CHECK, addr, NULL);
    uint64_t until_ns = waiter->check_until_ns ? waiter->check_until_ns : IBWAY_NEVER;

    return now_ns < MIN(until_ns, waiter->deadline_ns) && waiter_has_room(waiter) &&
           !negative_cache_has(&waiter->ep->failures, &key, now_ns);
}

static enum ibway_proof proof_of_binding(const struct view *view, const struct waiter *waiter,
                                         uint64_t now_ns)
{
    const struct binding *binding = view->found.binding;

    if (!binding || binding->origin == IBWAY_ORIGIN_PRELOAD ||
        !check_is_due(&waiter->ep->local, binding->heard_ns, now_ns))
        return IBWAY_CONFIRMED;
    return can_check(waiter, &view->target, now_ns) ? IBWAY_CHECKABLE : IBWAY_UNCHECKABLE;
}

static bool has_preloaded_path(const struct found *found)
{
    return found->path && found->path->origin == IBWAY_ORIGIN_PRELOAD && !found->suspect;
}

/* With no SA, a RoCE path says nothing of its peer but the GID, so it cannot go stale. */
static enum ibway_proof proof_of_peer(const struct view *view, const struct waiter *waiter,
                                      uint64_t now_ns)
{
    const struct peer *peer = view->found.peer;

    if (!peer || has_preloaded_path(&view->found) || !view->facts.has_sa ||
        !check_is_due(&waiter->ep->local, peer_confirmed_ns(peer), now_ns))
        return IBWAY_CONFIRMED;

    struct ibway_addr gid = ibway_addr_of_gid(&peer->gid);

    return peer->qpn && waiter->ep->qp.handle && can_check(waiter, &gid, now_ns)
               ? IBWAY_CHECKABLE
               : IBWAY_UNCHECKABLE;
}

static void view_path(struct view *view, const struct waiter *waiter)
{
    struct found *found = &view->found;
    struct ibway_facts *facts = &view->facts;

    facts->group_has_path = waiter->role != FOR_REPLY && found->peer &&
                            path_key_is_plain(&found->key) && !has_preloaded_path(found) &&
                            groups_path(&waiter->ep->groups, found->peer, &view->group_path);

    /* The cached copy of a group's path only marks the peer as READY. */
    if (found->path && found->path->origin == IBWAY_ORIGIN_GROUP && !facts->group_has_path)
        found->path = NULL;
    if (found->path)
        facts->path = found->suspect ? IBWAY_PATH_SUSPECT : IBWAY_PATH_CACHED;
    if (facts->path != IBWAY_PATH_CACHED) {
        struct ibway_addr addr = found_path_addr(found, &view->target);

        facts->path_asked = query_find(&waiter->ep->local, QUERY_PATH, &addr, &found->key) != NULL;
    }
}

void view_take(struct view *view, const struct waiter *waiter, uint64_t now_ns)
{
    const struct local_endpoint *ep = &waiter->ep->local;
    struct ibway_facts *facts = &view->facts;

    view->own = endpoint_owns(waiter->ep, &waiter->target);
    view->target = view->own && waiter->target.type != IBWAY_ADDR_LID
                       ? ibway_addr_of_gid(&ep->port->info.gids[0])
                       : waiter->target;
    *facts = (struct ibway_facts){
        .loopback = view->own && loops_back_locally(waiter),
        .has_sa = port_has_sa(ep->port),
        .sa_is_late = ep->port->sa_away || now_ns >= waiter->deadline_ns,
    };
    if (facts->loopback) {
        view->found = (struct found){0};
        return;
    }

    view->found = cache_find(&ep->cache, &view->target, &waiter->key, waiter->started_ns, now_ns);
    if (view->found.needs_address) {
        facts->needs_address = true;
        facts->address_asked = query_find(ep, QUERY_ADDRESS, &view->target, NULL) != NULL;
        return;
    }
    facts->peer_known = view->found.binding || (view->found.peer && view->found.peer->lid);
    facts->binding = proof_of_binding(view, waiter, now_ns);
    facts->peer = proof_of_peer(view, waiter, now_ns);
    view_path(view, waiter);
}
