/*
 * A lookup's next step. It remembers nothing of the last one: whenever its query ends, it reads
 * the cache afresh, so it is right however the peer or the port has changed in between.
 */
#include "engine/resolver/survey.h"
#include "engine/resolver/waiter.h"

#define CHECK_NS (100 * IBWAY_MS)

/* A lookup needs four or five at worst. More means that the peer and the SA keep disagreeing. */
enum { MAX_ROUNDS = 24 };

/* Waits for a query, unless the lookup may not. */
static void wait_for(struct waiter *waiter, const struct query_key *key)
{
    struct endpoint *ep = waiter->ep;
    bool by_address = key->kind == QUERY_ADDRESS;
    struct waiter successor;

    if (time_now(ep) >= waiter->deadline_ns) {
        waiter_fail(waiter, waiter->overdue_cause ? waiter->overdue_cause : IBWAY_CAUSE_UNSETTLED);
        return;
    }
    if (waiter->rounds >= MAX_ROUNDS) {
        waiter_fail(waiter, IBWAY_CAUSE_UNSETTLED);
        return;
    }
    if (!waiter->checking && setback_is_recent(ep, key)) {
        waiter_fail(waiter, by_address ? IBWAY_CAUSE_NO_OWNER : IBWAY_CAUSE_SA_NO_PATH);
        return;
    }
    if (waiter->nodelay && !waiter->checking) {
        successor = waiter_make(ep, FOR_CACHE, &waiter->target);
        successor.key = waiter->key;
        successor.source_hash = waiter->source_hash;
        waiter_fail(waiter, IBWAY_CAUSE_NOT_CACHED);
        waiter = &successor;
        if (query_find(ep, key->kind, &key->addr, &key->path))
            return;
    }
    if (!waiter_has_room(waiter)) {
        probe(ep->resolver, PROBE_REQUEST_TABLE_FULL);
        waiter_fail(waiter, IBWAY_CAUSE_TOO_MANY_REQUESTS);
        return;
    }
    waiter_attach(waiter, by_address ? address_query(ep, &key->addr, waiter->source_hash)
                                     : route_query(ep, &key->addr, &key->path));
}

static bool check_is_due(const struct endpoint *ep, uint64_t confirmed_ns)
{
    uint64_t interval_ns = (uint64_t)ep->resolver->options.verify_interval_s * IBWAY_SECOND;

    return confirmed_ns < ep->distrust_ns ||
           (interval_ns && time_now(ep) - confirmed_ns > interval_ns);
}

/* Waits for the owner to confirm an address. False if there will be no verdict. */
static bool wait_for_check(struct waiter *waiter, const struct ibway_addr *addr)
{
    struct endpoint *ep = waiter->ep;
    struct query_key key = query_key_of(QUERY_CHECK, addr, NULL);

    if (!waiter->check_until_ns)
        waiter->check_until_ns = time_now(ep) + CHECK_NS;
    if (time_now(ep) >= MIN(waiter->check_until_ns, waiter->deadline_ns) ||
        !waiter_has_room(waiter) || setback_is_recent(ep, &key))
        return false;

    key.kind = QUERY_ADDRESS;
    waiter->checking = true;
    wait_for(waiter, &key);
    return true;
}

/* Has the SA asked about a path, while its cached copy is served. */
static void refresh(struct endpoint *ep, const struct ibway_addr *addr, const struct path_key *key)
{
    struct query *query = query_find(ep, QUERY_PATH, addr, key);
    struct waiter waiter = waiter_make(ep, FOR_REFRESH, addr);

    if ((!query || !query->waiters.length) && waiter_has_room(&waiter))
        waiter_attach(&waiter, route_query(ep, addr, key));
}

static void check_through_sa(struct endpoint *ep, const struct survey *survey,
                             const struct ibway_addr *target)
{
    int32_t rate = ep->resolver->options.verify_rate;
    struct sa_link *sa = &ep->port->sa;
    struct ibway_addr addr = survey_route_addr(survey, target);

    if (!rate || time_now(ep) < sa->next_check_ns || !port_has_sa(ep->port))
        return;
    sa->next_check_ns = time_now(ep) + IBWAY_MINUTE / (uint64_t)rate + 1;
    probe(ep->resolver, PROBE_CHECK_THROUGH_SA);
    refresh(ep, &addr, &survey->key);
}

/* The peer's own record is overdue. True if the lookup now waits for it. */
static bool check_peer(struct waiter *waiter, const struct survey *survey, bool address_silent)
{
    struct endpoint *ep = waiter->ep;
    struct ibway_addr gid = ibway_addr_of_gid(&survey->peer->gid);
    bool can_ask = survey->peer->qpn && ep->qp;

    if (can_ask && !address_silent && wait_for_check(waiter, &gid))
        return true;

    /* Twice silent, its daemon has probably stopped, and only the SA would notice a new LID. */
    struct query_key key = query_key_of(QUERY_CHECK, address_silent ? &waiter->target : &gid, NULL);

    if (!can_ask || setback_streak(ep, &key) > 1)
        check_through_sa(ep, survey, &waiter->target);
    return false;
}

static void answer_loopback(struct waiter *waiter)
{
    const struct ibway_port_info *port = &waiter->ep->port->info;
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
        .path.pkey = waiter->ep->pkey,
        .path.mtu = port->mtu_code,
        .path.rate = port->rate_code,
    };

    if (waiter->role == FOR_CLIENT && !waiter->rounds)
        tally(waiter->ep, IBWAY_COUNTER_ROUTE_HITS);
    waiter_finish(waiter, &answer);
}

/* Only the SA knows which SL a class of service has, even on the way to ourselves. */
static bool loops_back_locally(const struct waiter *waiter)
{
    const struct path_key *key = &waiter->key;

    return !port_has_sa(waiter->ep->port) ||
           (waiter->ep->resolver->options.loopback_prot == IBWAY_LOOPBACK_LOCAL &&
            !key->qos_class && !key->traffic_class && !key->service_id);
}

/* Enters our own port as a peer, and returns the address to look it up by. */
static struct ibway_addr self_as_peer(struct endpoint *ep, const struct ibway_addr *target)
{
    const struct ibway_port_info *port = &ep->port->info;
    struct origin self = {port->gids[0], time_now(ep), ep->qpn, port->lid, ep->group_count};

    learn_peer(ep, &self, true);
    return target->type == IBWAY_ADDR_LID ? *target : ibway_addr_of_gid(&self.gid);
}

/*
 * A group's path is cheap, so it is built each time, and follows the groups as they are joined.
 * The cached copy only marks the peer as READY.
 */
static void use_group(const struct waiter *waiter, struct survey *survey, struct cached_path *built)
{
    struct endpoint *ep = waiter->ep;
    struct ibway_path path;

    if (survey->path && survey->path->origin == IBWAY_ORIGIN_GROUP)
        survey->path = NULL;
    if (waiter->role == FOR_REPLY || !survey->peer || !path_key_is_plain(&survey->key) ||
        (survey->path && survey->path->origin == IBWAY_ORIGIN_PRELOAD && !survey->suspect) ||
        !group_path(ep, survey->peer, &path))
        return;

    struct cached_path *slot = survey->path && !survey->suspect ? built : &survey->peer->path;

    path_pack(ep, slot, &path, IBWAY_ORIGIN_GROUP, time_now(ep));
    survey->path = slot;
    survey->suspect = false;
}

/* True if the lookup now waits for the SA, or has failed. Otherwise a suspect path must do. */
static bool wait_for_path(struct waiter *waiter, const struct survey *survey,
                          const struct ibway_addr *target)
{
    struct endpoint *ep = waiter->ep;
    struct ibway_addr addr = survey_route_addr(survey, target);

    if (!port_has_sa(ep->port)) {
        waiter_fail(waiter, IBWAY_CAUSE_SA_NO_PATH);
        return true;
    }
    if (survey->path && (ep->port->sa.away || time_now(ep) >= waiter->deadline_ns)) {
        probe(ep->resolver, PROBE_SUSPECT_SERVED);
        refresh(ep, &addr, &survey->key);
        return false;
    }

    struct query_key key = query_key_of(QUERY_PATH, &addr, &survey->key);

    /* The LID's last owner has no path, but the LID may have passed to another port. */
    if (target->type == IBWAY_ADDR_LID && setback_is_recent(ep, &key))
        key.addr = *target;
    if (waiter->role == FOR_CLIENT && !waiter->rounds && survey->binding)
        tally(ep, IBWAY_COUNTER_ADDRESS_HITS);
    waiter->has_fallback = survey->path != NULL;
    waiter->check_until_ns = 0;
    wait_for(waiter, &key);
    return true;
}

static void answer_from_cache(struct waiter *waiter, const struct survey *survey, bool unverified)
{
    struct ibway_answer answer = {
        .origin = survey->path->origin,
        .unverified = unverified,
        .preloaded = survey->path->origin == IBWAY_ORIGIN_PRELOAD ||
                     (survey->binding && survey->binding->origin == IBWAY_ORIGIN_PRELOAD),
    };

    path_unpack(waiter->ep, survey->peer, survey->path, &answer.path);
    answer.path.service_id = survey->key.service_id;
    if (waiter->role == FOR_CLIENT && !waiter->rounds)
        tally(waiter->ep, IBWAY_COUNTER_ROUTE_HITS);
    waiter_finish(waiter, &answer);
}

static void note_use(struct endpoint *ep, const struct survey *survey)
{
    if (survey->binding_expired)
        probe(ep->resolver, PROBE_BINDING_EXPIRED);
    if (survey->path_expired)
        probe(ep->resolver, PROBE_PATH_EXPIRED);
    if (survey->binding)
        cache_use_binding(&ep->cache, survey->binding);
    if (survey->peer)
        cache_use_peer(&ep->cache, survey->peer);
}

static void advance_remote(struct waiter *waiter, const struct ibway_addr *target)
{
    struct endpoint *ep = waiter->ep;
    struct survey survey = survey_take(ep, target, &waiter->key, waiter->started_ns, time_now(ep));
    struct cached_path built;

    note_use(ep, &survey);
    if (survey.needs_address) {
        struct query_key key = query_key_of(QUERY_ADDRESS, target, NULL);

        wait_for(waiter, &key);
        return;
    }

    bool address_due = survey.binding && survey.binding->origin != IBWAY_ORIGIN_PRELOAD &&
                       check_is_due(ep, survey.binding->heard_ns);

    if (address_due && wait_for_check(waiter, target))
        return;

    use_group(waiter, &survey, &built);
    if ((!survey.path || survey.suspect) && wait_for_path(waiter, &survey, target))
        return;
    g_assert(survey.path);

    /* With no SA, a RoCE path says nothing of its peer but the GID, so it cannot go stale. */
    bool peer_due = survey.path->origin != IBWAY_ORIGIN_PRELOAD && port_has_sa(ep->port) &&
                    check_is_due(ep, peer_confirmed_ns(survey.peer));

    if (peer_due && !survey.suspect && check_peer(waiter, &survey, address_due))
        return;
    answer_from_cache(waiter, &survey, address_due || peer_due || survey.suspect);
}

void lookup_advance(struct waiter *waiter)
{
    struct endpoint *ep = waiter->ep;

    waiter->checking = waiter->has_fallback = false;
    if (!endpoint_owns(ep, &waiter->target)) {
        if (waiter->target.type == IBWAY_ADDR_GID && !port_has_sa(ep->port)) {
            struct ibway_gid gid = ibway_addr_gid(&waiter->target);

            cache_add_peer(ep, &gid, true);
        }
        advance_remote(waiter, &waiter->target);
    } else if (loops_back_locally(waiter)) {
        answer_loopback(waiter);
    } else {
        struct ibway_addr self = self_as_peer(ep, &waiter->target);

        advance_remote(waiter, &self);
    }
}
