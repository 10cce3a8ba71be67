/* The steps of a lookup: one function for each that states.c can choose. */
#include "engine/resolver/lookup.h"

#include "engine/cache/evict.h"
#include "engine/query/path.h"
#include "engine/resolver/choices.h"
#include "engine/resolver/derive.h"
#include "engine/resolver/facts.h"
#include "engine/resolver/refresh.h"

/* A lookup needs four or five at worst. More means that the peer and the SA keep disagreeing. */
enum { MAX_ROUNDS = 24 };
/* Time for a daemon to be restarted, join its group and announce itself. */
#define RESTART_NS (750 * IBWAY_MS)
/* Time for one multicast to a peer that has never been heard, and may well run no daemon. */
#define SEEK_NS (20 * IBWAY_MS)

static bool failed_lately(const struct endpoint *ep, enum failure_kind kind,
                          const struct ibway_addr *addr, const struct path_key *key)
{
    struct question failure = question_of(kind, addr, key);
    bool failed = negative_cache_has(&ep->failures, &failure, time_now(&ep->local));

    if (failed)
        probe(ep->local.context, PROBE_FAILURE_REMEMBERED);
    return failed;
}

/* Why the lookup may not wait for this query, if there is a reason. */
static enum ibway_cause why_not_wait(const struct waiter *waiter, enum query_kind kind,
                                     const struct ibway_addr *addr, const struct path_key *key)
{
    const struct endpoint *ep = waiter->ep;

    if (time_now(&ep->local) >= waiter->deadline_ns)
        return waiter->overdue_cause ? waiter->overdue_cause : IBWAY_CAUSE_UNSETTLED;
    if (waiter->rounds >= MAX_ROUNDS)
        return IBWAY_CAUSE_UNSETTLED;
    if (waiter->checking)
        return IBWAY_CAUSE_NONE;
    if (waiter->sa_failed ||
        (ep->port->sa.cannot_send && kind == QUERY_ADDRESS && !ep->groups.attached))
        return IBWAY_CAUSE_NO_UMAD;
    if (kind == QUERY_PATH)
        return !waiter->awaits_sample && failed_lately(ep, FAILED_PATH, addr, key)
                   ? IBWAY_CAUSE_SA_NO_PATH
                   : IBWAY_CAUSE_NONE;
    if (failed_lately(ep, FAILED_OFF_LINK, addr, NULL))
        return IBWAY_CAUSE_OFF_LINK;
    return failed_lately(ep, FAILED_ADDRESS, addr, NULL) ? IBWAY_CAUSE_NO_OWNER : IBWAY_CAUSE_NONE;
}

static void attach(struct waiter *waiter, enum query_kind kind, const struct ibway_addr *addr,
                   const struct path_key *key)
{
    struct endpoint *ep = waiter->ep;
    uint64_t at_most_ns = IBWAY_NEVER;
    struct query *query;

    if (kind == QUERY_PATH) {
        if (!(query = query_find(&ep->local, QUERY_PATH, addr, key)))
            query = path_query_new(&ep->port->sa, &ep->local, addr, key);
    } else {
        query = address_query(&ep->address, addr, waiter->source_hash);
        at_most_ns = query->off_link ? choices_off_link_ns(waiter) : choices_patience_ns(waiter);
    }
    if (waiter->checking)
        at_most_ns = waiter->check_until_ns - time_now(&ep->local);
    waiter_attach(waiter, query, at_most_ns);
}

/* A NODELAY lookup is answered now, and a waiter of our own takes its place. */
static struct waiter hand_over(struct waiter *waiter)
{
    struct waiter successor = waiter_make(waiter->ep, FOR_CACHE, &waiter->target);

    successor.key = waiter->key;
    successor.source_guid = waiter->source_guid;
    successor.source_hash = waiter->source_hash;
    successor.owner = waiter->owner;
    successor.service_id = waiter->service_id;
    successor.any_partition = waiter->any_partition;
    successor.any_port = waiter->any_port;
    successor.link_local = waiter->link_local;
    waiter_fail(waiter, IBWAY_CAUSE_NOT_CACHED);
    return successor;
}

static void wait_for(struct waiter *waiter, enum query_kind kind, const struct ibway_addr *addr,
                     const struct path_key *key)
{
    struct endpoint *ep = waiter->ep;
    enum ibway_cause cause = why_not_wait(waiter, kind, addr, key);
    struct waiter successor;

    if (cause) {
        lookup_fail(waiter, cause, ibway_cause_info(cause)->status);
        return;
    }
    if (waiter->nodelay && !waiter->checking) {
        successor = hand_over(waiter);
        waiter = &successor;
        if (query_find(&ep->local, kind, addr, key))
            return;
    }
    if (waiter_has_room(waiter)) {
        attach(waiter, kind, addr, key);
    } else {
        probe(ep->local.context, PROBE_REQUEST_TABLE_FULL);
        waiter_fail(waiter, IBWAY_CAUSE_TOO_MANY_REQUESTS);
    }
}

/* Waits, but not for long, for the owner to confirm an address. */
static void check(struct waiter *waiter, const struct ibway_addr *addr)
{
    if (!waiter->check_until_ns)
        waiter->check_until_ns = time_now(&waiter->ep->local) + CHECK_NS;
    waiter->checking = true;
    wait_for(waiter, QUERY_ADDRESS, addr, NULL);
}

/* Hosts are upgraded together, so a peer from a saved cache may be in the middle of a restart. */
static void check_peer(struct waiter *waiter, const struct peer *peer)
{
    struct ibway_addr gid = ibway_addr_of_gid(&peer->gid);
    uint64_t now_ns = time_now(&waiter->ep->local);

    if (!peer->qpn)
        waiter->check_until_ns = now_ns + SEEK_NS;
    else if (!waiter->check_until_ns &&
             peer_confirmed_ns(peer) < waiter->ep->local.cache.restored_ns)
        waiter->check_until_ns = now_ns + MIN(RESTART_NS, (waiter->deadline_ns - now_ns) / 2);
    check(waiter, &gid);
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
        failed_lately(waiter->ep, FAILED_PATH, &addr, &found->key))
        addr = view->target;
    if (found->binding)
        count_hit(waiter, IBWAY_COUNTER_ADDRESS_HITS);
    if (view->is_sample && !view->facts.path_asked)
        derive_on_asked(waiter->ep, found->peer, &found->key);
    waiter->has_fallback = found->path != NULL;
    waiter->check_until_ns = 0;
    wait_for(waiter, QUERY_PATH, &addr, &found->key);
}

static void await_samples(struct waiter *waiter, const struct view *view)
{
    struct query *sample = derive_awaited_sample(waiter->ep, &view->found.key);

    probe(waiter->ep->local.context, PROBE_SAMPLE_AWAITED);
    waiter->has_fallback = view->found.path != NULL;
    waiter->awaits_sample = true;
    waiter->check_until_ns = 0;
    wait_for(waiter, QUERY_PATH, &sample->key.addr, &sample->key.path);
}

/* A path from the SA that is still good stays in the cache. */
static void build_path(const struct waiter *waiter, struct view *view)
{
    struct local_endpoint *ep = &waiter->ep->local;
    struct found *found = &view->found;

    if (view->built.origin == IBWAY_ORIGIN_DERIVED)
        probe(ep->context, PROBE_PATH_DERIVED);
    if (view->facts.path != IBWAY_PATH_CACHED || path_is_built(found->path))
        *cache_add_path(&ep->cache, found->peer, &found->key) = view->built;
    found->path = &view->built;
    view->facts.path = IBWAY_PATH_CACHED;
    view->facts.can_build_path = false;
}

/* The lookup cannot wait for the SA's word, but the next one should have it. */
static void settle_in_background(struct endpoint *ep, const struct view *view)
{
    const struct found *found = &view->found;
    struct ibway_addr addr = found_path_addr(found, &view->target);

    if (view->facts.path == IBWAY_PATH_SUSPECT) {
        probe(ep->local.context, PROBE_SUSPECT_SERVED);
        refresh_path(ep, &addr, &found->key);
    } else if (!view->facts.path_asked) {
        checks_add(&ep->port->checks, ep, found->peer, &found->key);
    }
}

static void answer_from_cache(struct waiter *waiter, const struct view *view, bool unverified)
{
    struct endpoint *ep = waiter->ep;
    const struct found *found = &view->found;
    struct path_key asked = found->key;
    struct ibway_answer answer = {
        .origin = found->path->origin,
        .unverified = unverified,
        .preloaded = found->path->origin == IBWAY_ORIGIN_PRELOAD ||
                     (found->binding && found->binding->origin == IBWAY_ORIGIN_PRELOAD),
    };

    path_unpack(&ep->local.cache, found->peer, &found->key, found->path, &answer.path);
    answer.path.service_id = waiter->service_id;
    if (waiter->refusals)
        found->peer->first_shared = true;
    if (ep->local.context->options.qos_service_ids.automatic)
        asked.service_id = waiter->service_id;
    if (waiter->role == FOR_CLIENT && !unverified)
        audit_on_use(ep, found->peer, &asked, found->path);
    if (found->binding && found->binding->contested) {
        probe(ep->local.context, PROBE_ADDRESS_CONTESTED);
        found->binding->contested = false;
        refresh_claims(ep, &view->target);
    }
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
        .path.service_id = waiter->service_id,
        .path.sgid = port->gids[waiter->key.source_index],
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
        struct sender self = {port->gids[0],    time_now(&ep->local),
                              ep->qp.qpn,       port->lid,
                              ep->groups.count, port_description(ep->local.port)};

        learn_sender(&ep->local.cache, &self, NULL, false, true);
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

/* An alias GID can be taken from the port while a lookup from it waits. */
static bool has_lost_its_source(const struct waiter *waiter)
{
    const struct ibway_port_info *port = &waiter->ep->local.port->info;
    uint16_t index = waiter->key.source_index;

    return index &&
           (index >= port->gid_count || ibway_gid_guid(&port->gids[index]) != waiter->source_guid);
}

void lookup_advance(struct waiter *waiter)
{
    struct endpoint *ep = waiter->ep;
    struct view view;

    if (has_lost_its_source(waiter)) {
        waiter_fail(waiter, IBWAY_CAUSE_NO_ENDPOINT);
        return;
    }
    waiter->checking = waiter->has_fallback = waiter->awaits_sample = false;
    view_take(&view, waiter, time_now(&ep->local));
    if (enter_implied_peer(ep, &view) ||
        (!view.own && learn_from_files(&ep->local.cache, &view.target, view.facts.needs_address)))
        view_take(&view, waiter, time_now(&ep->local));
    note_use(&ep->local, &view.found);

    enum ibway_step step = ibway_next_step(&view.facts);

    if (step == IBWAY_STEP_BUILD_PATH) {
        build_path(waiter, &view);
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
    case IBWAY_STEP_AWAIT_SAMPLES:
        await_samples(waiter, &view);
        break;
    case IBWAY_STEP_CHECK_PEER:
        check_peer(waiter, view.found.peer);
        break;
    case IBWAY_STEP_CONFIRM_WITH_SA:
        if (!view.facts.path_asked)
            checks_start(&ep->port->checks);
        ask_for_path(waiter, &view);
        break;
    case IBWAY_STEP_ANSWER:
        answer_from_cache(waiter, &view, false);
        break;
    case IBWAY_STEP_ANSWER_UNVERIFIED:
        settle_in_background(ep, &view);
        answer_from_cache(waiter, &view, true);
        break;
    case IBWAY_STEP_FAIL_UNCONFIRMED:
        probe(ep->local.context, PROBE_UNCONFIRMED_REFUSED);
        settle_in_background(ep, &view);
        waiter_fail(waiter, IBWAY_CAUSE_UNCONFIRMED);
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

void lookup_fail(struct waiter *waiter, enum ibway_cause cause, enum ibway_status status)
{
    if (choices_on_failure(waiter, cause))
        lookup_advance(waiter);
    else
        waiter_finish(waiter, &(struct ibway_answer){.status = status, .cause = cause});
}

void lookup_ask_directly(struct waiter *waiter, const struct ibway_path *fields)
{
    struct endpoint *ep = waiter->ep;

    if (!port_has_sa(ep->local.port))
        waiter_fail(waiter, IBWAY_CAUSE_SA_NO_PATH);
    else if (!waiter_has_room(waiter))
        waiter_fail(waiter, IBWAY_CAUSE_TOO_MANY_REQUESTS);
    else
        waiter_attach(waiter, path_query_direct(&ep->port->sa, &ep->local, fields), IBWAY_NEVER);
}
