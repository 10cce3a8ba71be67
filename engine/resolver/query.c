/* Queries and the packets sent for them: what address requests and SA requests have in common. */
#include "engine/resolver/state.h"

/* How many of a query's packets can still be answered. A join is retried without end. */
enum { KEPT_ATTEMPTS = 6 };

struct query_key query_key_of(enum query_kind kind, const struct ibway_addr *addr,
                              const struct path_key *path)
{
    struct query_key key = {.kind = kind};

    if (addr)
        key.addr = *addr;
    if (path)
        key.path = *path;
    return key;
}

static guint key_hash(gconstpointer entry)
{
    const struct query_key *key = entry;

    return (ibway_addr_hash(&key->addr) ^ path_key_hash(&key->path)) + key->kind;
}

static gboolean key_equal(gconstpointer first, gconstpointer second)
{
    const struct query_key *a = first, *b = second;

    return a->kind == b->kind && ibway_addr_equal(&a->addr, &b->addr) &&
           path_key_equal(&a->path, &b->path);
}

/* A set of structures that begin with a struct query_key. */
GHashTable *query_table_new(GDestroyNotify free_entry)
{
    return g_hash_table_new_full(key_hash, key_equal, free_entry, NULL);
}

struct query *query_find(const struct endpoint *ep, enum query_kind kind,
                         const struct ibway_addr *addr, const struct path_key *path)
{
    if (!g_hash_table_size(ep->queries))
        return NULL;

    struct query_key key = query_key_of(kind, addr, path);

    return g_hash_table_lookup(ep->queries, &key);
}

struct query *query_new(struct endpoint *ep, enum query_kind kind, const struct ibway_addr *addr,
                        const struct path_key *path)
{
    struct query *query = g_new0(struct query, 1);

    query->key = query_key_of(kind, addr, path);
    query->ep = ep;
    query->serial = ++ep->resolver->last_query;
    query->link.data = query;
    query->started_ns = time_now(ep);
    ep->port->sa.queries += kind != QUERY_ADDRESS;
    g_hash_table_add(ep->queries, query);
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

GList *query_list(const struct endpoint *ep, enum query_kind kind)
{
    GList *list = NULL;
    GHashTableIter iter;
    void *query;

    for (g_hash_table_iter_init(&iter, ep->queries); g_hash_table_iter_next(&iter, &query, NULL);)
        if (((struct query *)query)->key.kind == kind)
            list = g_list_prepend(list, query);
    return query_sort(list);
}

void query_dequeue(struct query *query)
{
    if (query->queue)
        g_queue_unlink(query->queue, &query->link);
    query->queue = NULL;
}

void query_enqueue(struct query *query, GQueue *queue, bool at_head)
{
    query_dequeue(query);
    ibway_timers_stop(&query->ep->resolver->timers, &query->timer);
    query->queue = queue;
    if (at_head)
        g_queue_push_head_link(queue, &query->link);
    else
        g_queue_push_tail_link(queue, &query->link);
    query->ep->resolver->may_send = true;
}

static void free_if_done(struct attempt *attempt)
{
    if (attempt->query || !attempt->released)
        return;
    g_hash_table_remove(attempt->port->resolver->attempts,
                        GUINT_TO_POINTER((uint32_t)attempt->tid));
    g_free(attempt);
}

static void disown_from(struct attempt **link)
{
    for (struct attempt *attempt = *link, *older; attempt; attempt = older) {
        older = attempt->older;
        attempt->query = NULL;
        free_if_done(attempt);
    }
    *link = NULL;
}

void query_disown_attempts(struct query *query)
{
    disown_from(&query->attempts);
}

GQueue query_end(struct query *query)
{
    struct endpoint *ep = query->ep;
    GQueue waiters = query->waiters;

    for (GList *link = waiters.head; link; link = link->next)
        ((struct waiter *)link->data)->query = NULL;
    query_dequeue(query);
    query_disown_attempts(query);
    ibway_timers_stop(&ep->resolver->timers, &query->timer);
    g_hash_table_remove(ep->queries, query);

    /* With nothing left to ask, nothing would tell us of the SA's return. */
    if (query->key.kind != QUERY_ADDRESS && --ep->port->sa.queries == 0)
        ep->port->sa.away = false;
    if (query->key.kind == QUERY_DIRECT)
        g_free(query->direct);
    g_free(query);
    return waiters;
}

void query_fail_all(struct endpoint *ep, enum ibway_cause cause)
{
    GList *queries = query_sort(g_hash_table_get_keys(ep->queries));

    for (GList *link = queries; link; link = link->next)
        lookup_fail_all(link->data, cause, ibway_cause_info(cause)->status);
    g_list_free(queries);
    bulk_release(ep);
}

/*
 * Every packet has a transaction id of its own. The kernel refuses a second SA request with an id
 * that is outstanding, and an answer is only as fresh as the packet that it answers.
 */
struct attempt *attempt_new(struct query *query, uint64_t hold_ns)
{
    struct ibway_resolver *resolver = query->ep->resolver;
    struct attempt *attempt = g_new(struct attempt, 1);

    do
        resolver->last_tid++;
    while (attempt_find(resolver, (uint32_t)resolver->last_tid));

    *attempt = (struct attempt){
        .tid = resolver->last_tid,
        .sent_ns = resolver->now_ns,
        .port = query->ep->port,
        .ep = query->key.kind == QUERY_ADDRESS ? query->ep : NULL,
        .query = query,
        .older = query->attempts,
        .link.data = attempt,
    };
    query->attempts = attempt;
    g_hash_table_insert(resolver->attempts, GUINT_TO_POINTER((uint32_t)attempt->tid), attempt);
    if (attempt->ep)
        attempt->ep->requests_in_flight++;
    else
        g_queue_push_tail_link(&attempt->port->sa.in_flight, &attempt->link);
    resolver_start_timer(resolver, &attempt->timer, TIMER_CREDIT, hold_ns);

    struct attempt **link = &query->attempts;

    for (int kept = 0; *link && kept < KEPT_ATTEMPTS; kept++)
        link = &(*link)->older;
    disown_from(link);
    return attempt;
}

struct attempt *attempt_find(const struct ibway_resolver *resolver, uint32_t low_tid)
{
    return g_hash_table_lookup(resolver->attempts, GUINT_TO_POINTER(low_tid));
}

void attempt_release(struct attempt *attempt)
{
    struct ibway_resolver *resolver = attempt->port->resolver;

    if (!attempt->released) {
        if (attempt->ep)
            attempt->ep->requests_in_flight--;
        else
            g_queue_unlink(&attempt->port->sa.in_flight, &attempt->link);
        attempt->released = true;
        resolver->may_send = true;
    }
    ibway_timers_stop(&resolver->timers, &attempt->timer);
    free_if_done(attempt);
}

static bool goes_through(const struct attempt *attempt, const struct port *port,
                         const struct endpoint *ep)
{
    return attempt->port == port && attempt->ep == ep;
}

void attempt_drop_all(struct port *port, struct endpoint *ep)
{
    GList *attempts = g_hash_table_get_values(port->resolver->attempts);

    for (GList *link = attempts; link; link = link->next) {
        struct attempt *attempt = link->data;

        if (!goes_through(attempt, port, ep))
            continue;
        /* All of a query's attempts go the same way, so its whole list is dropped here. */
        if (attempt->query)
            attempt->query->attempts = NULL;
        attempt->query = NULL;
        attempt_release(attempt);
    }
    g_list_free(attempts);
}
