/* Ending queries, and moving their waiters on. */
#include "engine/resolver/wake.h"

#include "engine/query/sa_patience.h"
#include "engine/resolver/choices.h"
#include "engine/resolver/lookup.h"

/* librdmacm is to have its failure within a second, so that it can ask the kernel. */
#define LONGEST_OFF_LINK_NS (950 * IBWAY_MS)

/* The query must be gone before its waiters move on, since one of them may ask the same again. */
static GQueue end_query(struct query *query)
{
    GQueue waiters = query->waiters;

    for (GList *link = waiters.head; link; link = link->next) {
        struct waiter *waiter = link->data;

        g_assert(waiter->query == query);
        waiter->query = NULL;
    }
    g_queue_init(&query->waiters);
    query_end(query);
    return waiters;
}

static void resume(struct waiter *waiter)
{
    if (waiter->role == FOR_REFRESH)
        waiter_finish(waiter, &(struct ibway_answer){0});
    else
        lookup_advance(waiter);
}

void wake_to_resume(struct query *query)
{
    bool from_sa = query->key.kind == QUERY_PATH;
    GQueue waiters = end_query(query);

    for (GList *link; (link = g_queue_pop_head_link(&waiters));) {
        struct waiter *waiter = link->data;

        if (from_sa)
            waiter->sa_heard_ns = time_now(&waiter->ep->local);
        resume(waiter);
    }
}

void wake_to_fail(struct query *query, enum ibway_cause cause, enum ibway_status status)
{
    bool from_sa = cause == IBWAY_CAUSE_SA_NO_PATH || cause == IBWAY_CAUSE_SA_REFUSED;
    bool gid_has_no_path = cause == IBWAY_CAUSE_SA_NO_PATH && query->key.kind == QUERY_PATH &&
                           query->key.addr.type == IBWAY_ADDR_GID;
    GQueue waiters = end_query(query);

    for (GList *link; (link = g_queue_pop_head_link(&waiters));) {
        struct waiter *waiter = link->data;

        /* A lookup by LID gets another try, by the LID itself. */
        if ((gid_has_no_path && waiter->target.type == IBWAY_ADDR_LID) ||
            (from_sa && waiter->awaits_sample))
            resume(waiter);
        else
            lookup_fail(waiter, cause, status);
    }
}

void wake_to_answer(struct query *query, const struct ibway_path *path)
{
    GQueue waiters = end_query(query);

    for (GList *link; (link = g_queue_pop_head_link(&waiters));)
        waiter_finish(link->data, &(struct ibway_answer){.origin = IBWAY_ORIGIN_SA, .path = *path});
}

void wake_for_address(struct endpoint *ep, const struct ibway_addr *addr)
{
    struct query *query = query_find(&ep->local, QUERY_ADDRESS, addr, NULL);

    if (query)
        wake_to_resume(query);
}

void wake_all_to_fail(struct endpoint *ep, enum ibway_cause cause)
{
    /* These go first, or a lookup that moves on could have one of them start a query here. */
    checks_forget(&ep->port->checks, ep);
    audit_forget(&ep->port->auditor, ep);

    GList *queries = query_list_all(&ep->local);

    for (GList *link = queries; link; link = link->next)
        wake_to_fail(link->data, cause, ibway_cause_info(cause)->status);
    g_list_free(queries);
}

static enum ibway_cause why_unanswered(const struct query *query)
{
    const struct endpoint *ep = endpoint_of(query);

    if (query->key.kind != QUERY_ADDRESS)
        return IBWAY_CAUSE_SA_SILENT;
    if (!ep->qp.qpn)
        return IBWAY_CAUSE_NO_QUEUE_PAIR;
    if (!ep->groups.all[0].joined)
        return IBWAY_CAUSE_NOT_JOINED;
    return query->tries ? IBWAY_CAUSE_NO_OWNER : IBWAY_CAUSE_MULTICAST_BUDGET;
}

static void end_if_unwanted(struct query *query)
{
    if (query->waiters.length)
        return;

    struct local_endpoint *ep = query->ep;
    struct peer *peer =
        query->key.kind == QUERY_PATH ? cache_peer_named(&ep->cache, &query->key.addr) : NULL;

    if (peer && !peer->path.origin && !peer->has_keyed_paths)
        learn_absent(&ep->cache, peer, time_now(ep));
    query_end(query);
}

/* Takes a waiter off its query, to see how it gets on without the answer. */
static void stop_waiting(struct waiter *waiter)
{
    struct query *query = waiter->query;

    waiter_detach(waiter);
    waiter->overdue_cause = why_unanswered(query);
    waiter->sa_overdue = waiter->overdue_cause == IBWAY_CAUSE_SA_SILENT &&
                         time_now(query->ep) - query->started_ns >= SA_FIRST_RESEND_NS;
    if (query->key.kind == QUERY_DIRECT)
        waiter_fail(waiter, waiter->overdue_cause);
    else
        resume(waiter);
}

static void remember_failure(struct endpoint *ep, const struct query *query, enum failure_kind kind)
{
    struct question failure = question_of(kind, &query->key.addr, NULL);

    negative_cache_add(&ep->failures, &failure, time_now(query->ep));
}

/* A lookup that has been round its choices speaks for them all. */
static void remember_no_owner(const struct waiter *waiter)
{
    struct endpoint *ep = waiter->ep;
    bool tried_all = choices_all_tried(waiter);

    if (why_unanswered(waiter->query) != IBWAY_CAUSE_NO_OWNER ||
        (waiter->query->tries < 2 && !tried_all))
        return;
    do
        remember_failure(ep, waiter->query, FAILED_ADDRESS);
    while (tried_all && (ep = choices_next(waiter, ep)) != waiter->ep);
}

static void end_check(const struct query *query)
{
    struct local_endpoint *ep = query->ep;
    struct peer *peer = query->key.addr.type == IBWAY_ADDR_GID
                            ? cache_peer_named(&ep->cache, &query->key.addr)
                            : NULL;

    if (address_is_disowned(query)) {
        probe(ep->context, PROBE_ADDRESS_DISOWNED);
        learn_binding_is_wrong(&ep->cache, &query->key.addr, time_now(ep));
    } else if (query->tries) {
        probe(ep->context, PROBE_CHECK_SILENT);
        remember_failure(endpoint_of(query), query, FAILED_CHECK);
        if (peer)
            peer->was_sought = true;
    }
}

/* A lookup waits a little longer for a multicast that is queued, and then fails without it. */
static void give_up_off_link(struct waiter *waiter)
{
    struct query *query = waiter->query;
    enum ibway_status status = ibway_cause_info(IBWAY_CAUSE_OFF_LINK)->status;
    uint64_t wait_ns = choices_off_link_ns(waiter);

    if (!address_is_queued(&waiter->ep->address, query)) {
        remember_failure(waiter->ep, query, FAILED_OFF_LINK);
        wake_to_fail(query, IBWAY_CAUSE_OFF_LINK, status);
    } else if (time_now(query->ep) + wait_ns <
               MIN(waiter->started_ns + LONGEST_OFF_LINK_NS, waiter->deadline_ns)) {
        waiter_wake_in(waiter, wait_ns);
    } else {
        waiter_detach(waiter);
        lookup_fail(waiter, IBWAY_CAUSE_OFF_LINK, status);
        end_if_unwanted(query);
    }
}

void wake_on_timer(struct waiter *waiter)
{
    struct query *query = waiter->query;

    if (query->off_link && !waiter->checking) {
        give_up_off_link(waiter);
        return;
    }
    if (waiter->checking) {
        end_check(query);
        stop_waiting(waiter);
    } else if (time_now(query->ep) >= waiter->deadline_ns) {
        remember_no_owner(waiter);
        stop_waiting(waiter);
    } else if (address_is_queued(&waiter->ep->address, query)) {
        waiter_wake_in(waiter, choices_patience_ns(waiter));
    } else {
        waiter_detach(waiter);
        choices_on_silence(waiter);
        lookup_advance(waiter);
    }
    end_if_unwanted(query);
}

void wake_on_off_link(struct query *query)
{
    for (GList *link = query->waiters.head; link && !query->off_link; link = link->next)
        if (!((struct waiter *)link->data)->checking)
            waiter_wake_in(link->data, choices_off_link_ns(link->data));
    query->off_link = true;
}

static void resume_without_sa(struct query *query)
{
    for (GList *link = query->waiters.head; link; link = link->next)
        ((struct waiter *)link->data)->sa_failed = true;
    wake_to_resume(query);
}

/* A join goes on being resent, but nobody need wait for the group meanwhile. */
void wake_on_send_failed(struct query *query)
{
    struct endpoint *ep = endpoint_of(query);

    if (query->key.kind == QUERY_DIRECT) {
        wake_to_fail(query, IBWAY_CAUSE_NO_UMAD, ibway_cause_info(IBWAY_CAUSE_NO_UMAD)->status);
    } else if (query->key.kind == QUERY_PATH) {
        resume_without_sa(query);
    } else if (query->key.kind == QUERY_JOIN && !ep->groups.attached) {
        GList *queries = query_list(&ep->local, QUERY_ADDRESS);

        for (GList *link = queries; link; link = link->next)
            resume_without_sa(link->data);
        g_list_free(queries);
    }
}

void wake_on_sa_away(struct endpoint *ep)
{
    GList *queries = query_list(&ep->local, QUERY_PATH);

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
