/* Reading the cache, the queries and the port for one lookup. */
#include "engine/resolver/facts.h"

#include "engine/resolver/derive.h"

/* A lookup that has waited for this many samples, none of which had a path, asks for its own. */
enum { MOST_SAMPLE_ROUNDS = 8 };

/* Only the SA knows the SL of a class, or the hop limit of a GRH, even on the way to ourselves. */
static bool loops_back_locally(const struct waiter *waiter)
{
    const struct local_endpoint *ep = &waiter->ep->local;
    const struct path_key *key = &waiter->key;

    return !port_has_sa(ep->port) || (ep->context->options.loopback_prot == IBWAY_LOOPBACK_LOCAL &&
                                      !port_description(ep->port).is_virtual && !key->qos_class &&
                                      !key->traffic_class && !key->service_id);
}

static bool check_is_due(const struct waiter *waiter, uint64_t confirmed_ns, uint64_t now_ns)
{
    const struct local_endpoint *ep = &waiter->ep->local;
    uint64_t interval_ns = (uint64_t)ep->context->options.verify_interval_s * IBWAY_SECOND;

    return confirmed_ns < MAX(ep->cache.distrust_ns, ep->cache.restored_ns) ||
           (waiter->confirm && confirmed_ns < waiter->started_ns) ||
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
        !check_is_due(waiter, binding->heard_ns, now_ns))
        return IBWAY_CONFIRMED;
    return can_check(waiter, &view->target, now_ns) ? IBWAY_CHECKABLE : IBWAY_UNCHECKABLE;
}

static bool has_preloaded_path(const struct found *found)
{
    return found->path && found->path->origin == IBWAY_ORIGIN_PRELOAD && !found->suspect;
}

/*
 * A peer that has never been heard may have announced itself before we began to listen. Finding its
 * daemon spares the SA a query in every interval. A daemon that starts later will be heard.
 */
static bool is_worth_seeking(const struct view *view, const struct waiter *waiter)
{
    return !view->found.peer->was_sought && waiter->ep->groups.attached &&
           !view->facts.sa_is_late && waiter->ep->local.context->options.verify_rate < 0;
}

/* With no SA, a RoCE path says nothing of its peer but the GID, so it cannot go stale. */
static enum ibway_proof proof_of_peer(const struct view *view, const struct waiter *waiter,
                                      uint64_t now_ns)
{
    const struct peer *peer = view->found.peer;

    if (!peer || has_preloaded_path(&view->found) || !view->facts.has_sa ||
        !check_is_due(waiter, peer_confirmed_ns(peer), now_ns))
        return IBWAY_CONFIRMED;
    /* However slow the SA was, a lookup that has just had its answer will get no better word. */
    if (peer->asked_ns >= MAX(waiter->started_ns, waiter->ep->local.cache.distrust_ns) &&
        now_ns - waiter->sa_heard_ns <= CHECK_NS)
        return IBWAY_CONFIRMED;

    struct ibway_addr gid = ibway_addr_of_gid(&peer->gid);

    return (peer->qpn || is_worth_seeking(view, waiter)) && waiter->ep->qp.handle &&
                   can_check(waiter, &gid, now_ns)
               ? IBWAY_CHECKABLE
               : IBWAY_UNCHECKABLE;
}

/* A path with a doubt of its own, beside those that the cache has of all its records. */
static void doubt_path(struct view *view, const struct waiter *waiter, uint64_t now_ns)
{
    struct found *found = &view->found;
    const struct endpoint *ep = waiter->ep;
    const struct cached_path *path = found->path;

    if (path && path_is_from_sa(path) && path->fetched_ns < ep->local.port->suspect_ns)
        found->suspect = true;
    if (path && waiter->confirm && path->fetched_ns < waiter->started_ns)
        found->suspect = true;
    if (path || !found->key.service_id || ep->port->qos.known ||
        !ep->local.context->options.qos_service_ids.automatic)
        return;

    /* Until a new SM says whether it has QoS, the last known path is that with no service ID. */
    struct path_key key = found->key;

    key.service_id = 0;
    found->path =
        cache_find(&ep->local.cache, &view->target, &key, waiter->started_ns, now_ns).path;
    if (found->path && !ep->port->qos.was_off && found->path->origin != IBWAY_ORIGIN_PRELOAD)
        found->path = NULL;
    found->suspect = true;
}

/* Only its own packets say which groups a peer is in. Once they stop, the SA knows better. */
static bool has_outlived_its_group(const struct found *found, const struct waiter *waiter,
                                   uint64_t now_ns)
{
    bool sa_has_spoken = (found->path && path_is_from_sa(found->path)) ||
                         found->peer->asked_ns > found->peer->heard_ns;

    return sa_has_spoken && check_is_due(waiter, found->peer->heard_ns, now_ns);
}

static void view_group(struct view *view, const struct waiter *waiter, uint64_t now_ns)
{
    const struct found *found = &view->found;
    struct ibway_path path;

    if (!found->peer || !path_key_is_plain(&found->key) || has_preloaded_path(found) ||
        has_outlived_its_group(found, waiter, now_ns) ||
        !groups_path(&waiter->ep->groups, found->peer, &path))
        return;
    path_pack(&waiter->ep->local.cache, &view->built, &path, IBWAY_ORIGIN_GROUP, now_ns);
    view->facts.can_build_path = true;
}

/* Samples that another owner has yet to send may be behind any number of its other queries. */
static bool may_await_sample(const struct waiter *waiter, const struct path_key *key)
{
    const struct query *sample = derive_awaited_sample(waiter->ep, key);

    return sample && (sample->tries || sample->owner == waiter->owner) &&
           waiter->rounds < MOST_SAMPLE_ROUNDS && !waiter->nodelay;
}

/* A derived path needs the peer itself to be heard: the SA does not confirm what it told us. */
static void view_pattern(struct view *view, const struct waiter *waiter, uint64_t now_ns)
{
    struct found *found = &view->found;
    bool has_better = found->path && found->path->origin != IBWAY_ORIGIN_DERIVED && !found->suspect;

    if (has_better || waiter->confirm || !found->peer ||
        (view->facts.peer == IBWAY_CONFIRMED &&
         check_is_due(waiter, found->peer->heard_ns, now_ns)))
        return;

    enum derivation derivation = derive_path(waiter->ep, found, &view->built);

    view->facts.can_build_path = derivation == DERIVE_NOW;
    view->is_sample = derivation == DERIVE_SAMPLING || derivation == DERIVE_DOUBTFUL;
    view->facts.samples_are_out = view->is_sample && may_await_sample(waiter, &found->key);
    if (derivation == DERIVE_DOUBTFUL &&
        (!found->path || found->path->origin == IBWAY_ORIGIN_DERIVED)) {
        found->path = &view->built;
        found->suspect = true;
    }
}

static void view_path(struct view *view, const struct waiter *waiter, uint64_t now_ns)
{
    struct found *found = &view->found;
    struct ibway_facts *facts = &view->facts;

    if (waiter->role != FOR_REPLY)
        view_group(view, waiter, now_ns);
    if (!facts->can_build_path)
        view_pattern(view, waiter, now_ns);

    /* The cached copy of a built path only marks the peer as READY. */
    if (found->path && found->path != &view->built && path_is_built(found->path) &&
        !facts->can_build_path)
        found->path = NULL;
    if (found->path)
        facts->path = found->suspect ? IBWAY_PATH_SUSPECT : IBWAY_PATH_CACHED;
    if (facts->path != IBWAY_PATH_CACHED || facts->peer != IBWAY_CONFIRMED) {
        struct ibway_addr addr = found_path_addr(found, &view->target);

        facts->path_asked = query_find(&waiter->ep->local, QUERY_PATH, &addr, &found->key) != NULL;
    }
}

/* A virtual function shares its LID, which names the physical port. */
static bool is_own(const struct waiter *waiter)
{
    return endpoint_owns(waiter->ep, &waiter->target) &&
           (waiter->target.type != IBWAY_ADDR_LID ||
            !port_description(waiter->ep->local.port).is_virtual);
}

static void view_address(struct view *view, const struct waiter *waiter, uint64_t now_ns)
{
    const struct local_endpoint *ep = &waiter->ep->local;
    struct ibway_facts *facts = &view->facts;
    enum ibway_proof proof = proof_of_binding(view, waiter, now_ns);

    facts->binding_is_due = proof == IBWAY_CHECKABLE;
    /* An address that neither its owner nor the neighbour table confirms may be anyone's now. */
    facts->needs_address = view->found.needs_address || proof == IBWAY_UNCHECKABLE;
    if (facts->needs_address)
        facts->address_asked = query_find(ep, QUERY_ADDRESS, &view->target, NULL) != NULL;
}

/* A peer from a saved cache is confirmed as surely as one that was not there would be found. */
static void insist_on_proof(struct ibway_facts *facts, const struct waiter *waiter, uint64_t now_ns)
{
    facts->needs_certainty = true;
    facts->sa_may_confirm = true;
    facts->sa_is_late = waiter->sa_failed || now_ns >= waiter->deadline_ns;
}

void view_take(struct view *view, const struct waiter *waiter, uint64_t now_ns)
{
    const struct local_endpoint *ep = &waiter->ep->local;
    struct ibway_facts *facts = &view->facts;
    struct found *found = &view->found;

    view->own = is_own(waiter);
    view->is_sample = false;
    view->target = waiter->target;
    if (view->own && (view->target.type == IBWAY_ADDR_NAME || ibway_addr_is_ip(&view->target)))
        view->target = ibway_addr_of_gid(&ep->port->info.gids[0]);
    *facts = (struct ibway_facts){
        .loopback = view->own && loops_back_locally(waiter),
        .has_sa = port_has_sa(ep->port),
        .sa_is_late = ep->port->sa_away || waiter->sa_failed ||
                      (now_ns >= waiter->deadline_ns && waiter->sa_overdue),
        .needs_certainty = waiter->confirm || waiter->owner == IBWAY_OWNER_KERNEL,
    };
    if (facts->loopback) {
        *found = (struct found){0};
        return;
    }

    *found = cache_find(&ep->cache, &view->target, &waiter->key, waiter->started_ns, now_ns);
    view_address(view, waiter, now_ns);
    if (facts->needs_address)
        return;
    doubt_path(view, waiter, now_ns);
    facts->peer_known = found->binding || (found->peer && found->peer->lid);
    facts->peer = proof_of_peer(view, waiter, now_ns);
    view_path(view, waiter, now_ns);
    if (facts->peer != IBWAY_CONFIRMED)
        facts->sa_may_confirm =
            facts->path_asked || waiter->confirm || checks_may_start(&waiter->ep->port->checks);
    if (facts->peer != IBWAY_CONFIRMED && peer_confirmed_ns(found->peer) < ep->cache.restored_ns)
        insist_on_proof(facts, waiter, now_ns);
}

enum ibway_state view_state(struct view *view, struct waiter *waiter, uint64_t now_ns)
{
    waiter->started_ns = now_ns;
    waiter->deadline_ns = IBWAY_NEVER;
    view_take(view, waiter, now_ns);
    return waiter->ep->local.port->info.active ? ibway_state_of(&view->facts) : IBWAY_STATE_INIT;
}
