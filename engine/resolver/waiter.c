/* A lookup's life: accepted, waiting on one query at a time, and answered exactly once. */
#include "engine/resolver/waiter.h"

static void emit_answer(struct ibway_resolver *resolver, struct endpoint *ep,
                        const struct ibway_answer *answer)
{
    enum ibway_counter counter = IBWAY_COUNTER_COUNT;

    if (answer->status != IBWAY_OK)
        counter = answer->status == IBWAY_NO_DATA ? IBWAY_COUNTER_NO_DATA : IBWAY_COUNTER_ERRORS;
    else if (answer->unverified)
        counter = IBWAY_COUNTER_UNVERIFIED;

    if (counter != IBWAY_COUNTER_COUNT && ep)
        tally(ep, counter);
    else if (counter != IBWAY_COUNTER_COUNT)
        resolver->counters[counter]++;
    resolver->failures[answer->cause] += answer->cause != IBWAY_CAUSE_NONE;
    resolver_emit(resolver, IBWAY_ACTION_ANSWER, ep ? ep->port->id : 0, 0)->answer = *answer;
}

static size_t *count_of(const struct waiter *waiter)
{
    struct ibway_resolver *resolver = waiter->ep->resolver;

    return waiter->role == FOR_CLIENT ? &resolver->client_waiters : &resolver->own_waiters;
}

static void reply_to_peer(const struct waiter *waiter, const struct ibway_path *path)
{
    struct ibway_route to = {
        .dgid = path->dgid,
        .qpn = waiter->reply_qpn,
        .flow_label = path->flow_label,
        .dlid = path->dlid,
        .sl = path->sl,
        .rate_code = ibway_code_of(path->rate),
        .hop_limit = path->hop_limit,
        .traffic_class = path->traffic_class,
    };

    respond_queue(waiter->ep, waiter->cookie, waiter->reply_group, &to);
}

void waiter_finish(struct waiter *waiter, struct ibway_answer *answer)
{
    answer->cookie = waiter->cookie;
    answer->waited = waiter->rounds > 0;
    if (waiter->role == FOR_CLIENT)
        emit_answer(waiter->ep->resolver, waiter->ep, answer);
    else if (waiter->role == FOR_REPLY && answer->status == IBWAY_OK)
        reply_to_peer(waiter, &answer->path);

    if (waiter->rounds) {
        ibway_timers_stop(&waiter->ep->resolver->timers, &waiter->timer);
        --*count_of(waiter);
        g_free(waiter);
    }
}

void waiter_fail(struct waiter *waiter, enum ibway_cause cause)
{
    waiter_finish(
        waiter, &(struct ibway_answer){.status = ibway_cause_info(cause)->status, .cause = cause});
}

bool waiter_has_room(const struct waiter *waiter)
{
    return waiter->rounds ||
           *count_of(waiter) < (size_t)waiter->ep->resolver->options.request_limit;
}

void waiter_attach(struct waiter *waiter, struct query *query)
{
    if (!waiter->rounds) {
        waiter = g_memdup2(waiter, sizeof(*waiter));
        waiter->link.data = waiter;
        ++*count_of(waiter);
    }
    waiter->rounds++;
    waiter->query = query;
    g_queue_push_tail_link(&query->waiters, &waiter->link);

    uint64_t until_ns =
        waiter->checking ? MIN(waiter->check_until_ns, waiter->deadline_ns) : waiter->deadline_ns;

    resolver_start_timer(waiter->ep->resolver, &waiter->timer, TIMER_WAITER,
                         until_ns - time_now(waiter->ep));
}

struct waiter waiter_make(struct endpoint *ep, enum waiter_role role,
                          const struct ibway_addr *target)
{
    return (struct waiter){
        .ep = ep,
        .role = role,
        .target = *target,
        .started_ns = time_now(ep),
        .deadline_ns = time_now(ep) + port_deadline_ns(ep->port),
    };
}

static void start_direct(struct waiter *waiter, const struct ibway_path *question)
{
    if (!port_has_sa(waiter->ep->port))
        waiter_fail(waiter, IBWAY_CAUSE_SA_NO_PATH);
    else if (!waiter_has_room(waiter))
        waiter_fail(waiter, IBWAY_CAUSE_TOO_MANY_REQUESTS);
    else
        waiter_attach(waiter, route_direct_query(waiter->ep, question));
}

void lookup_start(struct ibway_resolver *resolver, const struct ibway_lookup *lookup)
{
    struct ibway_addr target = select_target(lookup);
    bool direct = lookup->flags & IBWAY_LOOKUP_QUERY_SA;
    bool valid = target.type != IBWAY_ADDR_NONE &&
                 (target.type != IBWAY_ADDR_LID || ibway_addr_lid(&target) != 0);
    enum ibway_cause cause = IBWAY_CAUSE_BAD_REQUEST;
    struct endpoint *ep = valid || direct ? select_endpoint(resolver, lookup, &cause) : NULL;

    if (!ep) {
        resolver->counters[IBWAY_COUNTER_RESOLVES]++;
        emit_answer(resolver, NULL,
                    &(struct ibway_answer){lookup->cookie, ibway_cause_info(cause)->status, cause});
        return;
    }

    struct waiter waiter = waiter_make(ep, FOR_CLIENT, &target);

    tally(ep, IBWAY_COUNTER_RESOLVES);
    waiter.cookie = lookup->cookie;
    waiter.key = select_key(ep, &lookup->hint);
    waiter.nodelay = lookup->flags & IBWAY_LOOKUP_NODELAY;
    waiter.source_hash = lookup->source.type ? ibway_addr_hash(&lookup->source) : 0;
    if (lookup->max_wait_ns && lookup->max_wait_ns < waiter.deadline_ns - resolver->now_ns)
        waiter.deadline_ns = resolver->now_ns + lookup->max_wait_ns;

    if (direct)
        start_direct(&waiter, &lookup->hint);
    else
        lookup_advance(&waiter);
}

void lookup_start_reply(struct endpoint *ep, const struct origin *from, uint64_t tid, uint8_t group)
{
    struct ibway_addr target = ibway_addr_of_gid(&from->gid);
    struct waiter waiter = waiter_make(ep, FOR_REPLY, &target);

    waiter.cookie = tid;
    waiter.reply_qpn = from->qpn;
    waiter.reply_group = group;
    lookup_advance(&waiter);
}

static void resume(struct waiter *waiter)
{
    if (waiter->role == FOR_REFRESH)
        waiter_finish(waiter, &(struct ibway_answer){0});
    else
        lookup_advance(waiter);
}

void lookup_resume_all(struct query *query)
{
    GQueue waiters = query_end(query);

    for (GList *link; (link = g_queue_pop_head_link(&waiters));)
        resume(link->data);
}

void lookup_fail_all(struct query *query, enum ibway_cause cause, enum ibway_status status)
{
    bool gid_has_no_path = cause == IBWAY_CAUSE_SA_NO_PATH && query->key.kind == QUERY_PATH &&
                           query->key.addr.type == IBWAY_ADDR_GID;
    GQueue waiters = query_end(query);

    for (GList *link; (link = g_queue_pop_head_link(&waiters));) {
        struct waiter *waiter = link->data;

        /* It gets another try, by the LID itself. */
        if (gid_has_no_path && waiter->target.type == IBWAY_ADDR_LID)
            resume(waiter);
        else
            waiter_finish(waiter, &(struct ibway_answer){.status = status, .cause = cause});
    }
}

void lookup_answer_all(struct query *query, const struct ibway_path *path)
{
    GQueue waiters = query_end(query);

    for (GList *link; (link = g_queue_pop_head_link(&waiters));)
        waiter_finish(link->data, &(struct ibway_answer){.origin = IBWAY_ORIGIN_SA, .path = *path});
}

static enum ibway_cause why_unanswered(const struct query *query)
{
    const struct endpoint *ep = query->ep;

    if (query->key.kind != QUERY_ADDRESS)
        return IBWAY_CAUSE_SA_SILENT;
    if (!ep->qpn)
        return IBWAY_CAUSE_NO_QUEUE_PAIR;
    if (!ep->groups[0].joined)
        return IBWAY_CAUSE_NOT_JOINED;
    return query->tries ? IBWAY_CAUSE_NO_OWNER : IBWAY_CAUSE_MULTICAST_BUDGET;
}

static void end_if_unwanted(struct query *query)
{
    if (query->waiters.length)
        return;

    struct endpoint *ep = query->ep;
    struct peer *peer =
        query->key.kind == QUERY_PATH ? cache_peer_named(&ep->cache, &query->key.addr) : NULL;

    if (peer && !peer->path.origin && !peer->has_keyed_paths)
        learn_absent(ep, peer);
    query_end(query);
}

/* Takes a waiter off its query, to see how it gets on without the answer. */
static void stop_waiting(struct waiter *waiter)
{
    struct query *query = waiter->query;

    g_queue_unlink(&query->waiters, &waiter->link);
    waiter->query = NULL;
    waiter->overdue_cause = why_unanswered(query);
    if (query->key.kind == QUERY_DIRECT)
        waiter_fail(waiter, waiter->overdue_cause);
    else
        resume(waiter);
}

void lookup_on_timer(struct waiter *waiter)
{
    struct query *query = waiter->query;

    if (waiter->checking)
        address_on_check_over(query);
    else if (why_unanswered(query) == IBWAY_CAUSE_NO_OWNER && query->tries > 1)
        setback_record(query->ep, &query->key);
    stop_waiting(waiter);
    end_if_unwanted(query);
}

void lookup_on_sa_away(struct endpoint *ep)
{
    GList *queries = query_list(ep, QUERY_PATH);

    for (GList *entry = queries; entry; entry = entry->next) {
        struct query *query = entry->data;
        GList *waiters = g_list_copy(query->waiters.head);

        for (GList *link = waiters; link; link = link->next)
            if (((struct waiter *)link->data)->has_fallback)
                stop_waiting(link->data);
        g_list_free(waiters);
        end_if_unwanted(query);
    }
    g_list_free(queries);
}
