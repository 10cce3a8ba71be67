/* The client for address requests, which also sends the announcements. */
#include "engine/query/address.h"

/* A live host answers in microseconds. After this long, others get their turn. */
#define PATIENCE_NS (20 * IBWAY_MS)
#define FIRST_RESEND_NS (100 * IBWAY_MS)
#define LAST_RESEND_NS (3200 * IBWAY_MS)
/* A new client need not sit out the long backoff that others have earned. */
#define HURRY_NS (500 * IBWAY_MS)
/* A query that may wait this long for the multicast budget asks about a gateway meanwhile. */
#define BACKLOG_NS (100 * IBWAY_MS)

enum { KEPT_CLAIMS = 4 };

/* What a query sends next. */
enum address_step {
    ASK_OWNER,       /* unicast to where the address was */
    ASK_GROUP,       /* multicast */
    ASK_OWNER_ALIVE, /* unicast for the old owner's GID, which every ibway host answers */
};

struct progress {
    uint32_t source_hash;
    uint8_t next; /* enum address_step */
    bool owner_asked, owner_probed, owner_alive;
    uint64_t multicast_ns;
};

struct address_query {
    struct query query;
    struct progress progress;
};

static struct progress *progress_of(const struct query *query)
{
    g_assert(query->key.kind == QUERY_ADDRESS);
    return &((struct address_query *)query)->progress;
}

/* Where a unicast would go, if we know. */
static const struct peer *last_owner(const struct query *query)
{
    const struct peer *peer = cache_peer_named(&query->ep->cache, &query->key.addr);

    return peer && peer->qpn && (peer->lid || query->ep->port->info.ethernet) ? peer : NULL;
}

static void enqueue(struct address_client *client, struct query *query, enum address_step step)
{
    progress_of(query)->next = step;
    if (step == ASK_GROUP)
        query_enqueue(query, &client->multicasts,
                      query->tries ? IBWAY_PLACE_DEFERRED : IBWAY_PLACE_LAST);
    else
        query_enqueue(query, &client->unicasts, IBWAY_PLACE_LAST);
}

static void schedule(struct query *query, enum address_step step, uint64_t delay_ns)
{
    progress_of(query)->next = step;
    query_resend_after(query, delay_ns);
}

static void ask_kernel(const struct query *query, bool route_only)
{
    struct local_endpoint *ep = query->ep;

    if (!ibway_addr_is_ip(&query->key.addr) || ep->port->info.ethernet)
        return;

    struct ibway_action *action =
        context_emit(ep->context, IBWAY_ACTION_FIND_NEIGHBOUR, ep->port->id, 0);

    action->neighbour.addr = query->key.addr;
    action->neighbour.pkey = ep->pkey;
    action->neighbour.route_only = route_only;
}

/* A peer that runs no daemon still answers ARP and neighbour discovery, over IPoIB. */
static void find_neighbour(const struct query *query)
{
    ask_kernel(query, false);
}

static bool has_backlog(const struct address_client *client)
{
    return client->multicasts.length * IBWAY_SECOND >
           (uint64_t)client->ep->context->options.multicast_rate * BACKLOG_NS;
}

static void start(struct address_client *client, struct query *query)
{
    struct progress *progress = progress_of(query);
    const struct binding *binding = cache_binding(&client->ep->cache, &query->key.addr);
    bool from_neighbour = binding && binding->origin == IBWAY_ORIGIN_NEIGHBOUR;
    bool disowned = binding && binding->origin == IBWAY_ORIGIN_NONE;

    query->tries = 0;
    progress->owner_asked = progress->owner_probed = progress->owner_alive = false;
    if (from_neighbour || !client->groups->attached)
        find_neighbour(query);
    else if (has_backlog(client))
        ask_kernel(query, true);

    if (last_owner(query) && !disowned)
        enqueue(client, query, ASK_OWNER);
    else if (from_neighbour)
        schedule(query, ASK_GROUP, PATIENCE_NS);
    else
        enqueue(client, query, ASK_GROUP);
}

struct query *address_query(struct address_client *client, const struct ibway_addr *addr,
                            uint32_t source_hash)
{
    struct query *query = query_find(client->ep, QUERY_ADDRESS, addr, NULL);

    if (!query) {
        query = query_new(client->ep, sizeof(struct address_query), QUERY_ADDRESS, addr, NULL);
        progress_of(query)->source_hash = source_hash;
        start(client, query);
    } else if (query->tries && !query->turn.queue &&
               time_now(client->ep) - progress_of(query)->multicast_ns > HURRY_NS) {
        enqueue(client, query, ASK_GROUP);
    }
    return query;
}

struct query *address_query_group(struct address_client *client, const struct ibway_addr *addr)
{
    struct query *query =
        query_new(client->ep, sizeof(struct address_query), QUERY_ADDRESS, addr, NULL);

    enqueue(client, query, ASK_GROUP);
    return query;
}

bool address_is_disowned(const struct query *query)
{
    return progress_of(query)->owner_alive;
}

bool address_is_queued(const struct address_client *client, const struct query *query)
{
    return client->groups->attached && !query->tries;
}

void address_restart_all(struct address_client *client)
{
    GList *queries = query_list(client->ep, QUERY_ADDRESS);

    for (GList *link = queries; link; link = link->next) {
        struct query *query = link->data;

        if (query->tries || !query->turn.queue)
            start(client, query);
    }
    g_list_free(queries);
}

void address_on_closed(struct address_client *client)
{
    client->posted = 0;
    attempt_drop_all(client->ep->context, &client->credits);
}

void address_destroy(struct address_client *client)
{
    g_free(client->claims);
}

void address_resend(struct address_client *client, struct query *query)
{
    enqueue(client, query, progress_of(query)->next);
}

void address_on_overdue(struct address_client *client, struct attempt *attempt)
{
    if (attempt->query)
        find_neighbour(attempt->query);
    attempt_release(client->ep->context, attempt);
}

static void send_request(struct address_client *client, const struct ibway_route *to, uint64_t tid,
                         const struct ibway_addr *target, const struct ibway_addr *source)
{
    const struct groups *groups = client->groups;
    struct ibway_acm_message request = {.tid = tid, .target = *target, .source = *source};

    for (unsigned i = 0; i < groups->count; i++)
        if (i == 0 || groups->all[i].joined)
            request.groups[request.group_count++] = groups->all[i].record.mgid;
    queue_pair_send(client->qp, to, tid, &request);
    client->posted++;
}

/* Every hearer binds the source to us, so it must be an address that we still have. */
static struct ibway_addr choose_source(const struct address_client *client, uint32_t source_hash)
{
    const struct announcer *own = client->announcer;

    for (unsigned i = 0; i < own->addresses->len; i++)
        if (ibway_addr_hash(announcer_address(own, i)) == source_hash)
            return *announcer_address(own, i);
    return own->addresses->len ? *announcer_address(own, 0)
                               : ibway_addr_of_gid(&client->ep->port->info.gids[0]);
}

static void send_attempt(struct address_client *client, struct query *query,
                         const struct ibway_route *to, const struct ibway_addr *target)
{
    struct attempt *attempt = attempt_new(query, &client->credits, PATIENCE_NS);
    struct ibway_addr source = choose_source(client, progress_of(query)->source_hash);

    attempt->names_target = ibway_addr_equal(target, &query->key.addr);
    send_request(client, to, attempt->tid, target, &source);
}

static uint64_t resend_delay_ns(const struct query *query)
{
    return context_backoff_ns(query->ep->context, FIRST_RESEND_NS, query->tries - 1,
                              LAST_RESEND_NS);
}

static void send_unicast(struct address_client *client, struct query *query)
{
    struct progress *progress = progress_of(query);
    const struct peer *owner = last_owner(query);

    if (!owner) {
        enqueue(client, query, ASK_GROUP);
        return;
    }

    struct ibway_route to = groups_route(client->groups, &owner->gid, owner->lid, owner->qpn);
    struct ibway_addr target = query->key.addr;
    const struct binding *alias =
        target.type == IBWAY_ADDR_GID ? cache_alias(&client->ep->cache, owner) : NULL;

    if (progress->next == ASK_OWNER_ALIVE)
        target = ibway_addr_of_gid(&owner->gid);
    else if (alias)
        target = binding_addr(alias);

    if (!progress->owner_asked)
        tally(client->ep, IBWAY_COUNTER_CHECKS);
    progress->owner_asked = true;
    send_attempt(client, query, &to, &target);
    schedule(query, ASK_GROUP, query->tries ? resend_delay_ns(query) : PATIENCE_NS);
}

static struct ibway_route route_to_group(struct address_client *client)
{
    const struct groups *groups = client->groups;

    tally(client->ep, IBWAY_COUNTER_MULTICASTS);
    return groups_route(groups, &groups->all[0].record.mgid, groups->mlid, IBWAY_MULTICAST_QPN);
}

static void send_multicast(struct address_client *client, struct query *query)
{
    struct local_endpoint *ep = client->ep;
    struct progress *progress = progress_of(query);
    struct ibway_route to = route_to_group(client);
    const struct binding *binding = cache_binding(&ep->cache, &query->key.addr);

    if (!query->tries++)
        tally(ep, IBWAY_COUNTER_ADDRESS_QUERIES);
    progress->multicast_ns = time_now(ep);
    send_attempt(client, query, &to, &query->key.addr);

    /* Silence may mean that the owner is away, or that it has given the address up. */
    if (progress->owner_asked && !progress->owner_probed && binding &&
        binding_holds(&ep->cache, binding)) {
        progress->owner_probed = true;
        schedule(query, ASK_OWNER_ALIVE, PATIENCE_NS);
    } else {
        schedule(query, ASK_GROUP, resend_delay_ns(query));
    }
}

static void send_announcement(struct address_client *client, unsigned index)
{
    struct ibway_route to = route_to_group(client);
    const struct ibway_addr *addr = announcer_address(client->announcer, index);

    send_request(client, &to, ++client->ep->context->last_tid, addr, addr);
    announcer_on_sent(client->announcer, index, client->groups->all[0].joined);
}

static bool has_slot(const struct address_client *client)
{
    return client->qp->qpn && client->posted < (uint32_t)client->ep->context->options.resolve_depth;
}

static bool has_credit(const struct address_client *client)
{
    return has_slot(client) &&
           client->credits.held.length < (uint32_t)client->ep->context->options.resolve_depth;
}

static bool try_unicast(struct address_client *client)
{
    if (!client->unicasts.length || !has_credit(client))
        return false;
    send_unicast(client, ibway_turns_first(&client->unicasts));
    client->unicast_was_last = true;
    return true;
}

static bool try_multicast(struct address_client *client, struct budget *budget)
{
    const struct groups *groups = client->groups;

    if (!groups->attached || ibway_timer_running(&groups->settle_timer) || !has_slot(client))
        return false;

    int announcement = announcer_due(client->announcer);

    if ((announcement < 0 && (!client->multicasts.length || !has_credit(client))) ||
        !budget_take(budget, client->ep->context))
        return false;
    if (announcement >= 0) {
        send_announcement(client, (unsigned)announcement);
    } else {
        struct query *query = ibway_turns_first(&client->multicasts);

        budget->last_owner = query->owner;
        send_multicast(client, query);
    }
    client->unicast_was_last = false;
    return true;
}

bool address_send(struct address_client *client, struct budget *budget)
{
    if (client->unicast_was_last)
        return try_multicast(client, budget) || try_unicast(client);
    return try_unicast(client) || try_multicast(client, budget);
}

static struct attempt *attempt_of(const struct address_client *client, uint64_t tid)
{
    struct attempt *attempt = attempt_find(client->ep->context, (uint32_t)tid);

    return attempt && attempt->tid == tid && attempt->credits == &client->credits ? attempt : NULL;
}

void address_on_sent(struct address_client *client, uint64_t token, bool ok)
{
    struct attempt *attempt = ok ? NULL : attempt_of(client, token);

    client->posted -= client->posted > 0;
    if (attempt)
        attempt_release(client->ep->context, attempt);
}

static void on_owner_alive(struct address_client *client, struct query *query,
                           const struct sender *from)
{
    const struct peer *owner = last_owner(query);

    /* Ask once more, so that lost packets are not taken for a denial. */
    if (owner && ibway_gid_equal(&owner->gid, &from->gid) && !progress_of(query)->owner_alive) {
        progress_of(query)->owner_alive = true;
        enqueue(client, query, ASK_OWNER);
    }
}

static void keep_claim(struct address_client *client, const struct claim *claim)
{
    if (!client->claims)
        client->claims = g_new0(struct claim, KEPT_CLAIMS);
    client->claims[client->claim_count++ % KEPT_CLAIMS] = *claim;
}

static const struct claim *find_rival(const struct address_client *client, uint64_t tid,
                                      const struct ibway_gid *gid)
{
    for (uint32_t i = 0; i < MIN(client->claim_count, KEPT_CLAIMS); i++)
        if (client->claims[i].tid == tid && !ibway_gid_equal(&client->claims[i].gid, gid))
            return &client->claims[i];
    return NULL;
}

struct address_completion address_complete(struct address_client *client,
                                           const struct ibway_acm_message *response,
                                           const struct sender *from)
{
    struct address_completion completion = {0};
    struct attempt *attempt = attempt_of(client, response->tid);

    if (!attempt) {
        tally(client->ep, IBWAY_COUNTER_UNMATCHED);
        completion.rival = response->status ? NULL : find_rival(client, response->tid, &from->gid);
        return completion;
    }

    struct attempt answered = *attempt;
    struct query *query = attempt->query;

    attempt_release(client->ep->context, attempt);
    if (!query || response->status || !from->group)
        return completion;
    if (learn_is_outdated(&client->ep->cache, from, answered.sent_ns)) {
        probe(client->ep->context, PROBE_ADDRESS_RESPONSE_OUTDATED);
        attempt_disown_all(query);
        start(client, query);
        return completion;
    }

    completion.heard = true;
    if (answered.names_target && query->tries && query->key.addr.type != IBWAY_ADDR_GID)
        keep_claim(client, &(struct claim){response->tid, from->gid, query->key.addr});
    if (answered.names_target)
        completion.owned = query->key.addr;
    else if (query->key.addr.type != IBWAY_ADDR_GID)
        on_owner_alive(client, query, from);
    return completion;
}
