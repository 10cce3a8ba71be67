/* Asking other hosts: finding an address's owner, and checking that it still is. */
#include "engine/resolver/state.h"

/* A live host answers in microseconds. After this long, others get their turn. */
#define PATIENCE_NS (20 * IBWAY_MS)
#define FIRST_RESEND_NS (100 * IBWAY_MS)
#define LAST_RESEND_NS (3200 * IBWAY_MS)
/* A new client need not sit out the long backoff that others have earned. */
#define HURRY_NS (500 * IBWAY_MS)

/* Where a unicast would go, if we know. */
static const struct peer *last_owner(const struct query *query)
{
    const struct peer *peer = cache_peer_named(&query->ep->cache, &query->key.addr);

    return peer && peer->qpn && (peer->lid || query->ep->port->info.ethernet) ? peer : NULL;
}

static void enqueue(struct query *query, enum address_step step)
{
    struct endpoint *ep = query->ep;
    GQueue *multicasts = query->tries ? &ep->later_multicasts : &ep->first_multicasts;

    query->address.next = step;
    query_enqueue(query, step == ASK_GROUP ? multicasts : &ep->unicasts, false);
}

/* A peer that runs no daemon still answers ARP and neighbour discovery, over IPoIB. */
static void find_neighbour(const struct query *query)
{
    struct endpoint *ep = query->ep;

    if (!ibway_addr_is_ip(&query->key.addr) || ep->port->info.ethernet)
        return;

    struct ibway_action *action =
        resolver_emit(ep->resolver, IBWAY_ACTION_FIND_NEIGHBOUR, ep->port->id, 0);

    action->neighbour.addr = query->key.addr;
    action->neighbour.pkey = ep->pkey;
}

static void start(struct query *query)
{
    struct endpoint *ep = query->ep;
    const struct binding *binding = cache_binding(&ep->cache, &query->key.addr);
    bool from_neighbour = binding && binding->origin == IBWAY_ORIGIN_NEIGHBOUR;
    bool disowned = binding && binding->origin == IBWAY_ORIGIN_NONE;

    query->tries = 0;
    query->address.owner_asked = query->address.owner_probed = query->address.owner_alive = false;
    if (from_neighbour || !ep->attached)
        find_neighbour(query);

    if (last_owner(query) && !disowned) {
        enqueue(query, ASK_OWNER);
    } else if (from_neighbour) {
        query_dequeue(query);
        query->address.next = ASK_GROUP;
        resolver_start_timer(ep->resolver, &query->timer, TIMER_RESEND, PATIENCE_NS);
    } else {
        enqueue(query, ASK_GROUP);
    }
}

struct query *address_query(struct endpoint *ep, const struct ibway_addr *addr,
                            uint32_t source_hash)
{
    struct query *query = query_find(ep, QUERY_ADDRESS, addr, NULL);

    if (!query) {
        query = query_new(ep, QUERY_ADDRESS, addr, NULL);
        query->address.source_hash = source_hash;
        start(query);
    } else if (query->tries && !query->queue &&
               time_now(ep) - query->address.multicast_ns > HURRY_NS) {
        enqueue(query, ASK_GROUP);
    }
    return query;
}

/* What went out before the join, or on another queue pair, may have reached nobody. */
void address_restart_all(struct endpoint *ep)
{
    GList *queries = query_list(ep, QUERY_ADDRESS);

    for (GList *link = queries; link; link = link->next) {
        struct query *query = link->data;

        if (query->tries || !query->queue)
            start(query);
    }
    g_list_free(queries);
}

void address_on_timer(struct query *query)
{
    enqueue(query, query->address.next);
}

void address_on_overdue(struct attempt *attempt)
{
    if (attempt->query)
        find_neighbour(attempt->query);
    attempt_release(attempt);
}

void address_on_check_over(struct query *query)
{
    struct endpoint *ep = query->ep;
    struct query_key key = query_key_of(QUERY_CHECK, &query->key.addr, NULL);

    if (query->address.owner_alive) {
        probe(ep->resolver, PROBE_ADDRESS_DISOWNED);
        learn_binding_is_wrong(ep, &query->key.addr);
    } else if (query->tries) {
        probe(ep->resolver, PROBE_CHECK_SILENT);
        setback_record(ep, &key);
    }
}

static void send_request(struct endpoint *ep, const struct ibway_route *to, uint64_t tid,
                         const struct ibway_addr *target, const struct ibway_addr *source)
{
    struct ibway_acm_message request = {.tid = tid, .target = *target, .source = *source};

    for (unsigned i = 0; i < ep->group_count; i++)
        if (i == 0 || ep->groups[i].joined)
            request.groups[request.group_count++] = ep->groups[i].record.mgid;

    struct ibway_action *action =
        resolver_emit(ep->resolver, IBWAY_ACTION_SEND, ep->port->id, ep->qp);

    action->send.token = tid;
    action->send.to = *to;
    ibway_acm_encode(&request, action->send.bytes);
    ep->requests_posted++;
}

/* Every hearer binds the source to us, so it must be an address that we still have. */
static struct ibway_addr choose_source(const struct query *query)
{
    const struct endpoint *ep = query->ep;

    for (unsigned i = 0; i < ep->addresses->len; i++)
        if (ibway_addr_hash(address_at(ep, i)) == query->address.source_hash)
            return *address_at(ep, i);
    return ep->addresses->len ? *address_at(ep, 0) : ibway_addr_of_gid(&ep->port->info.gids[0]);
}

static void send_attempt(struct query *query, const struct ibway_route *to,
                         const struct ibway_addr *target)
{
    struct attempt *attempt = attempt_new(query, PATIENCE_NS);
    struct ibway_addr source = choose_source(query);

    attempt->names_target = ibway_addr_equal(target, &query->key.addr);
    send_request(query->ep, to, attempt->tid, target, &source);
}

static void schedule(struct query *query, enum address_step step, uint64_t delay_ns)
{
    query_dequeue(query);
    query->address.next = step;
    resolver_start_timer(query->ep->resolver, &query->timer, TIMER_RESEND, delay_ns);
}

static uint64_t resend_delay_ns(const struct query *query)
{
    return resolver_backoff_ns(query->ep->resolver, FIRST_RESEND_NS, query->tries - 1,
                               LAST_RESEND_NS);
}

static void send_unicast(struct query *query)
{
    struct endpoint *ep = query->ep;
    const struct peer *owner = last_owner(query);

    if (!owner) {
        enqueue(query, ASK_GROUP);
        return;
    }

    struct ibway_route to = group_route(ep, &owner->gid, owner->lid, owner->qpn);
    struct ibway_addr target = query->key.addr;

    if (query->address.next == ASK_OWNER_ALIVE)
        target = ibway_addr_of_gid(&owner->gid);
    else if (target.type == IBWAY_ADDR_GID && owner->alias)
        target = binding_addr(owner->alias);

    if (!query->address.owner_asked)
        tally(ep, IBWAY_COUNTER_CHECKS);
    query->address.owner_asked = true;
    send_attempt(query, &to, &target);
    schedule(query, ASK_GROUP, query->tries ? resend_delay_ns(query) : PATIENCE_NS);
}

static struct ibway_route route_to_group(struct endpoint *ep)
{
    tally(ep, IBWAY_COUNTER_MULTICASTS);
    return group_route(ep, &ep->groups[0].record.mgid, ep->mlid, IBWAY_MULTICAST_QPN);
}

static void send_multicast(struct query *query)
{
    struct endpoint *ep = query->ep;
    struct ibway_route to = route_to_group(ep);
    const struct binding *binding = cache_binding(&ep->cache, &query->key.addr);

    if (!query->tries++)
        tally(ep, IBWAY_COUNTER_ADDRESS_QUERIES);
    query->address.multicast_ns = time_now(ep);
    send_attempt(query, &to, &query->key.addr);

    /* Silence may mean that the owner is away, or that it has given the address up. */
    if (query->address.owner_asked && !query->address.owner_probed && binding &&
        binding_holds(ep, binding)) {
        query->address.owner_probed = true;
        schedule(query, ASK_OWNER_ALIVE, PATIENCE_NS);
    } else {
        schedule(query, ASK_GROUP, resend_delay_ns(query));
    }
}

static void send_announcement(struct endpoint *ep, unsigned index)
{
    struct ibway_route to = route_to_group(ep);

    send_request(ep, &to, ++ep->resolver->last_tid, address_at(ep, index), address_at(ep, index));
    announce_sent(ep, index);
}

/* The token bucket, kept as the time at which it will be full again. */
static bool take_from_budget(struct port *port)
{
    struct ibway_resolver *resolver = port->resolver;
    uint64_t rate = (uint64_t)resolver->options.multicast_rate;
    uint64_t cost_ns = (IBWAY_SECOND + rate - 1) / rate;
    uint64_t debt_ns = MAX(port->budget_full_ns, resolver->now_ns) - resolver->now_ns + cost_ns;

    if (debt_ns <= IBWAY_MULTICAST_BURST * cost_ns) {
        port->budget_full_ns = resolver->now_ns + debt_ns;
        return true;
    }
    probe(resolver, PROBE_BUDGET_EMPTY);
    resolver_start_timer(resolver, &port->budget_timer, TIMER_MAY_SEND,
                         debt_ns - IBWAY_MULTICAST_BURST * cost_ns);
    return false;
}

static bool has_slot(const struct endpoint *ep)
{
    return ep->qpn && ep->requests_posted < (uint32_t)ep->resolver->options.resolve_depth;
}

static bool has_credit(const struct endpoint *ep)
{
    return has_slot(ep) && ep->requests_in_flight < (uint32_t)ep->resolver->options.resolve_depth;
}

/* Sends the endpoint's most pressing multicast, if it has one and may. */
static bool multicast_one(struct endpoint *ep)
{
    if (!ep->attached || ibway_timer_running(&ep->settle_timer) || !has_slot(ep))
        return false;

    int announcement = announce_due(ep);
    GQueue *queue = ep->first_multicasts.length ? &ep->first_multicasts : &ep->later_multicasts;

    if ((announcement < 0 && (!queue->length || !has_credit(ep))) || !take_from_budget(ep->port))
        return false;
    if (announcement >= 0)
        send_announcement(ep, (unsigned)announcement);
    else
        send_multicast(g_queue_peek_head(queue));
    return true;
}

void address_send(struct port *port)
{
    unsigned count = port->endpoints->len;

    for (unsigned i = 0; i < count; i++) {
        struct endpoint *ep = endpoint_at(port, i);

        while (ep->unicasts.length && has_credit(ep))
            send_unicast(g_queue_peek_head(&ep->unicasts));
    }

    /* Endpoints take turns, so that a flood in one partition leaves the others their share. */
    for (unsigned idle = 0, next = port->turn; idle < count; next++) {
        idle++;
        if (multicast_one(endpoint_at(port, next % count))) {
            port->turn = (next + 1) % count;
            idle = 0;
        }
    }
}

static struct attempt *attempt_of(const struct endpoint *ep, uint64_t tid)
{
    struct attempt *attempt = attempt_find(ep->resolver, (uint32_t)tid);

    return attempt && attempt->tid == tid && attempt->ep == ep ? attempt : NULL;
}

void address_on_sent(struct endpoint *ep, uint64_t token, bool ok)
{
    struct attempt *attempt = ok ? NULL : attempt_of(ep, token);

    ep->requests_posted -= ep->requests_posted > 0;
    if (attempt)
        attempt_release(attempt);
}

static void on_owner_alive(struct query *query, const struct origin *from)
{
    const struct peer *owner = last_owner(query);

    /* Ask once more, so that lost packets are not taken for a denial. */
    if (owner && ibway_gid_equal(&owner->gid, &from->gid) && !query->address.owner_alive) {
        query->address.owner_alive = true;
        enqueue(query, ASK_OWNER);
    }
}

void address_on_response(struct endpoint *ep, const struct ibway_acm_message *message,
                         const struct origin *from)
{
    struct attempt *attempt = attempt_of(ep, message->tid);

    if (!attempt) {
        tally(ep, IBWAY_COUNTER_UNMATCHED);
        return;
    }

    struct attempt answered = *attempt;
    struct query *query = attempt->query;

    attempt_release(attempt);
    if (!query || message->status || !from->group)
        return;
    if (learn_is_outdated(ep, from, answered.sent_ns)) {
        probe(ep->resolver, PROBE_ADDRESS_RESPONSE_OUTDATED);
        query_disown_attempts(query);
        start(query);
        return;
    }

    struct ibway_addr owned = query->key.addr;

    if (!answered.names_target && owned.type != IBWAY_ADDR_GID)
        on_owner_alive(query, from);
    learn_from_packet(ep, from, answered.names_target ? &owned : NULL, false);
}
