/* The steps of a lookup: one function for each that states.c can choose. */
#include "engine/resolver/lookup.h"

#include "engine/cache/evict.h"
#include "engine/query/path.h"
#include "engine/resolver/facts.h"

/* A lookup needs four or five at worst. More means that the peer and the SA keep disagreeing. */
enum { MAX_ROUNDS = 24 };

static struct query *path_query(struct endpoint *ep, const struct ibway_addr *addr,
                                const struct path_key *key)
{
    struct query *query = query_find(&ep->local, QUERY_PATH, addr, key);

    return query ? query : path_query_new(&ep->port->sa, &ep->local, addr, key);
}

static bool failed_lately(const struct endpoint *ep, enum query_kind kind,
                          const struct ibway_addr *addr, const struct path_key *key)
{
    struct question failure =
        question_of(kind == QUERY_ADDRESS ? FAILED_ADDRESS : FAILED_PATH, addr, key);

    return negative_cache_has(&ep->failures, &failure, time_now(&ep->local));
}

/* Why the lookup may not wait for this query, if there is a reason. */
static enum ibway_cause why_not_wait(const struct waiter *waiter, enum query_kind kind,
                                     const struct ibway_addr *addr, const struct path_key *key)
{
    if (time_now(&waiter->ep->local) >= waiter->deadline_ns)
        return waiter->overdue_cause ? waiter->overdue_cause : IBWAY_CAUSE_UNSETTLED;
    if (waiter->rounds >= MAX_ROUNDS)
        return IBWAY_CAUSE_UNSETTLED;
    if (waiter->checking || !failed_lately(waiter->ep, kind, addr, key))
        return IBWAY_CAUSE_NONE;
    probe(waiter->ep->local.context, PROBE_FAILURE_REMEMBERED);
    return kind == QUERY_ADDRESS ? IBWAY_CAUSE_NO_OWNER : IBWAY_CAUSE_SA_NO_PATH;
}

static void wait_for(struct waiter *waiter, enum query_kind kind, const struct ibway_addr *addr,
                     const struct path_key *key)
{
    struct endpoint *ep = waiter->ep;
    enum ibway_cause cause = why_not_wait(waiter, kind, addr, key);
    struct waiter successor;

    if (cause) {
        waiter_fail(waiter, cause);
        return;
    }
    if (waiter->nodelay && !waiter->checking) {
        successor = waiter_make(ep, FOR_CACHE, &waiter->target);
        successor.key = waiter->key;
        successor.source_hash = waiter->source_hash;
        waiter_fail(waiter, IBWAY_CAUSE_NOT_CACHED);
        waiter = &successor;
        if (query_find(&ep->local, kind, addr, key))
            return;
    }
    if (!waiter_has_room(waiter)) {
        probe(ep->local.context, PROBE_REQUEST_TABLE_FULL);
        waiter_fail(waiter, IBWAY_CAUSE_TOO_MANY_REQUESTS);
        return;
    }
    waiter_attach(waiter, kind == QUERY_ADDRESS
                              ? address_query(&ep->address, addr, waiter->source_hash)
                              : path_query(ep, addr, key));
}

/* Waits, but not for long, for the owner to confirm an address. */
static void check(struct waiter *waiter, const struct ibway_addr *addr)
{
    if (!waiter->check_until_ns)
        waiter->check_until_ns = time_now(&waiter->ep->local) + CHECK_NS;
    waiter->checking = true;
    wait_for(waiter, QUERY_ADDRESS, addr, NULL);
}

static void count_hit(const struct waiter *waiter, enum ibway_counter counter)
{
    if (waiter->role == FOR_CLIENT && !waiter->rounds)
        tally(&waiter->ep->local, counter);
}

static void ask_for_path(struct waiter *waiter, const struct view *view)
{
    const struct found *found = &view->found;
    struct ibway_addr addr = found_path_addr(found, &view->target);

    /* The LID's last owner has no path, but the LID may have passed to another port. */
    if (view->target.type == IBWAY_ADDR_LID &&
        failed_lately(waiter->ep, QUERY_PATH, &addr, &found->key))
        addr = view->target;
    if (found->binding)
        count_hit(waiter, IBWAY_COUNTER_ADDRESS_HITS);
    waiter->has_fallback = found->path != NULL;
    waiter->check_until_ns = 0;
    wait_for(waiter, QUERY_PATH, &addr, &found->key);
}

/* A path from the SA that is still good stays in the cache, and the group's goes in `spare`. */
static void build_path(const struct waiter *waiter, struct view *view, struct cached_path *spare)
{
    const struct local_endpoint *ep = &waiter->ep->local;
    struct found *found = &view->found;
    bool keep = view->facts.path == IBWAY_PATH_CACHED && found->path->origin != IBWAY_ORIGIN_GROUP;

    found->path = keep ? spare : &found->peer->path;
    path_pack(&ep->cache, found->path, &view->group_path, IBWAY_ORIGIN_GROUP, time_now(ep));
    view->facts.path = IBWAY_PATH_CACHED;
    view->facts.group_has_path = false;
}

/* Has the SA asked about a path, while its cached copy is served. */
static void refresh(struct endpoint *ep, const struct view *view)
{
    struct ibway_addr addr = found_path_addr(&view->found, &view->target);
    struct query *query = query_find(&ep->local, QUERY_PATH, &addr, &view->found.key);
    struct waiter waiter = waiter_make(ep, FOR_REFRESH, &addr);

    if ((!query || !query->waiters.length) && waiter_has_room(&waiter))
        waiter_attach(&waiter, path_query(ep, &addr, &view->found.key));
}

/* Twice silent, a peer's daemon has probably stopped, and only the SA would notice a new LID. */
static void check_through_sa(const struct waiter *waiter, const struct view *view)
{
    struct endpoint *ep = waiter->ep;
    int32_t rate = ep->local.context->options.verify_rate;
    struct ibway_addr gid = ibway_addr_of_gid(&view->found.peer->gid);
    struct question silent = question_of(
        FAILED_CHECK, view->facts.binding == IBWAY_CONFIRMED ? &gid : &waiter->target, NULL);

    if (!rate || time_now(&ep->local) < ep->port->next_check_ns ||
        (view->found.peer->qpn && ep->qp.handle &&
         negative_cache_streak(&ep->failures, &silent) < 2))
        return;
    ep->port->next_check_ns = time_now(&ep->local) + IBWAY_MINUTE / (uint64_t)rate + 1;
    probe(ep->local.context, PROBE_CHECK_THROUGH_SA);
    refresh(ep, view);
}

static void answer_from_cache(struct waiter *waiter, const struct found *found, bool unverified)
{
    struct ibway_answer answer = {
        .origin = found->path->origin,
        .unverified = unverified,
        .preloaded = found->path->origin == IBWAY_ORIGIN_PRELOAD ||
                     (found->binding && found->binding->origin == IBWAY_ORIGIN_PRELOAD),
    };

    path_unpack(&waiter->ep->local.cache, found->peer, found->path, &answer.path);
    answer.path.service_id = found->key.service_id;
    count_hit(waiter, IBWAY_COUNTER_ROUTE_HITS);
    waiter_finish(waiter, &answer);
}

static void answer_loopback(struct waiter *waiter)
{
    const struct ibway_port_info *port = &waiter->ep->local.port->info;
    const struct ibway_addr *target = &waiter->target;

    /* As from ibacm, the MTU and rate have no selector. */
    struct ibway_answer answer = {
        .origin = IBWAY_ORIGIN_LOCAL,
        .path.dgid = target->type == IBWAY_ADDR_GID ? ibway_addr_gid(target) : port->gids[0],
        .path.sgid = port->gids[0],
        .path.dlid = target->type == IBWAY_ADDR_LID ? ibway_addr_lid(target) : port->lid,
        .path.slid = port->lid | waiter->key.source_bits,
        .path.hop_limit = port->ethernet ? ROCE_HOP_LIMIT : 0,
        .path.reversible = true,
        .path.pkey = waiter->ep->local.pkey,
        .path.mtu = port->mtu_code,
        .path.rate = port->rate_code,
    };

    count_hit(waiter, IBWAY_COUNTER_ROUTE_HITS);
    waiter_finish(waiter, &answer);
}

/* Enters a peer that no packet is needed to know of: our own port, or a GID where there is no SA.
 */
static bool enter_implied_peer(struct endpoint *ep, const struct view *view)
{
    const struct ibway_port_info *port = &ep->local.port->info;

    if (view->own && !view->facts.loopback) {
        struct sender self = {port->gids[0], time_now(&ep->local), ep->qp.qpn, port->lid,
                              ep->groups.count};

        if (learn_sender(&ep->local.cache, &self, NULL, false, true) == LEARNT_PEER_CHANGED)
            path_on_peer_changed(&ep->port->sa, &ep->local, &self.gid);
        return true;
    }
    if (view->own || view->facts.has_sa || view->target.type != IBWAY_ADDR_GID || view->found.peer)
        return false;

    struct ibway_gid gid = ibway_addr_gid(&view->target);

    cache_add_peer(&ep->local.cache, &gid, true);
    return true;
}

static void note_use(struct local_endpoint *ep, const struct found *found)
{
    if (found->binding_expired)
        probe(ep->context, PROBE_BINDING_EXPIRED);
    if (found->path_expired)
        probe(ep->context, PROBE_PATH_EXPIRED);
    if (found->binding)
        cache_use_binding(&ep->cache, found->binding);
    if (found->peer)
        cache_use_peer(&ep->cache, found->peer);
}

void lookup_advance(struct waiter *waiter)
{
    struct endpoint *ep = waiter->ep;
    struct cached_path spare;
    struct ibway_addr gid;
    struct view view;

    waiter->checking = waiter->has_fallback = false;
    view_take(&view, waiter, time_now(&ep->local));
    if (enter_implied_peer(ep, &view))
        view_take(&view, waiter, time_now(&ep->local));
    note_use(&ep->local, &view.found);

    enum ibway_step step = ibway_next_step(&view.facts);

    if (step == IBWAY_STEP_BUILD_PATH) {
        build_path(waiter, &view, &spare);
        step = ibway_next_step(&view.facts);
    }
    switch (step) {
    case IBWAY_STEP_ASK_FOR_ADDRESS:
        wait_for(waiter, QUERY_ADDRESS, &view.target, NULL);
        break;
    case IBWAY_STEP_CHECK_ADDRESS:
        check(waiter, &view.target);
        break;
    case IBWAY_STEP_ASK_FOR_PATH:
        ask_for_path(waiter, &view);
        break;
    case IBWAY_STEP_CHECK_PEER:
        gid = ibway_addr_of_gid(&view.found.peer->gid);
        check(waiter, &gid);
        break;
    case IBWAY_STEP_ANSWER:
        answer_from_cache(waiter, &view.found, false);
        break;
    case IBWAY_STEP_ANSWER_UNVERIFIED:
        if (view.facts.peer != IBWAY_CONFIRMED)
            check_through_sa(waiter, &view);
        answer_from_cache(waiter, &view.found, true);
        break;
    case IBWAY_STEP_ANSWER_SUSPECT:
        probe(ep->local.context, PROBE_SUSPECT_SERVED);
        refresh(ep, &view);
        answer_from_cache(waiter, &view.found, true);
        break;
    case IBWAY_STEP_ANSWER_LOOPBACK:
        answer_loopback(waiter);
        break;
    case IBWAY_STEP_FAIL_NO_PATH:
        waiter_fail(waiter, IBWAY_CAUSE_SA_NO_PATH);
        break;
    case IBWAY_STEP_BUILD_PATH:
        g_assert_not_reached();
    }
}

void lookup_ask_directly(struct waiter *waiter, const struct ibway_path *fields)
{
    struct endpoint *ep = waiter->ep;

    if (!port_has_sa(ep->local.port))
        waiter_fail(waiter, IBWAY_CAUSE_SA_NO_PATH);
    else if (!waiter_has_room(waiter))
        waiter_fail(waiter, IBWAY_CAUSE_TOO_MANY_REQUESTS);
    else
        waiter_attach(waiter, path_query_direct(&ep->port->sa, &ep->local, fields));
}
