/* What queries to other hosts and queries to the SA have in common. */
#include "engine/query/query.h"

#include "engine/query/attempt.h"

struct query *query_find(const struct local_endpoint *ep, enum query_kind kind,
                         const struct ibway_addr *addr, const struct path_key *path)
{
    if (!g_hash_table_size(ep->queries))
        return NULL;

    struct question key = question_of(kind, addr, path);

    return g_hash_table_lookup(ep->queries, &key);
}

struct query *query_new(struct local_endpoint *ep, size_t size, enum query_kind kind,
                        const struct ibway_addr *addr, const struct path_key *path)
{
    struct query *query = g_malloc0(size);

    query->key = question_of(kind, addr, path);
    query->ep = ep;
    query->serial = ++ep->context->last_query;
    query->link.data = query;
    query->started_ns = time_now(ep);
    ep->port->sa_queries += kind != QUERY_ADDRESS;

    bool is_new = g_hash_table_add(ep->queries, query);

    g_assert(is_new);
    return query;
}

static int compare_age(gconstpointer first, gconstpointer second)
{
    const struct query *a = first, *b = second;

    return (a->serial > b->serial) - (a->serial < b->serial);
}

GList *query_sort(GList *queries)
{
    return g_list_sort(queries, compare_age);
}

GList *query_list_all(const struct local_endpoint *ep)
{
    return query_sort(g_hash_table_get_keys(ep->queries));
}

GList *query_list(const struct local_endpoint *ep, enum query_kind kind)
{
    GList *list = NULL;
    GHashTableIter iter;
    void *query;

    for (g_hash_table_iter_init(&iter, ep->queries); g_hash_table_iter_next(&iter, &query, NULL);)
        if (((struct query *)query)->key.kind == kind)
            list = g_list_prepend(list, query);
    return query_sort(list);
}

static void dequeue(struct query *query)
{
    if (query->queue)
        g_queue_unlink(query->queue, &query->link);
    query->queue = NULL;
}

void query_enqueue(struct query *query, GQueue *queue, bool at_head)
{
    dequeue(query);
    ibway_timers_stop(&query->ep->context->timers, &query->timer);
    query->queue = queue;
    if (at_head)
        g_queue_push_head_link(queue, &query->link);
    else
        g_queue_push_tail_link(queue, &query->link);
    query->ep->context->may_send = true;
}

void query_resend_after(struct query *query, uint64_t delay_ns)
{
    dequeue(query);
    context_start_timer(query->ep->context, &query->timer,
                        query->key.kind == QUERY_ADDRESS ? TIMER_ADDRESS_QUERY : TIMER_SA_QUERY,
                        delay_ns);
}

void query_end(struct query *query)
{
    struct local_endpoint *ep = query->ep;

    g_assert(!query->waiters.length);
    dequeue(query);
    attempt_disown_all(query);
    ibway_timers_stop(&ep->context->timers, &query->timer);
    g_hash_table_remove(ep->queries, query);

    /* With nothing left to ask, nothing would tell us of the SA's return. */
    if (query->key.kind != QUERY_ADDRESS && --ep->port->sa_queries == 0)
        ep->port->sa_away = false;
    g_free(query);
}
