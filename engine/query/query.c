/* What queries to other hosts and queries to the SA have in common. */
#include "engine/query/query.h"

#include "engine/query/attempt.h"

struct query *query_find(const struct local_endpoint *ep, enum query_kind kind,
                         const struct ibway_addr *addr, const struct path_key *path)
{
    if (!ep->queries.set.size)
        return NULL;

    struct question key = question_of(kind, addr, path);

    return questions_find(&ep->queries, &key);
}

bool query_is_for_path(const struct query *query)
{
    return query->key.kind == QUERY_PATH || query->key.kind == QUERY_DIRECT;
}

bool query_is_plain_path(const struct query *query)
{
    return query->key.kind == QUERY_PATH && path_key_is_plain(&query->key.path);
}

struct query *query_new(struct local_endpoint *ep, size_t size, enum query_kind kind,
                        const struct ibway_addr *addr, const struct path_key *path)
{
    struct query *query = g_malloc0(size);

    query->key = question_of(kind, addr, path);
    query->ep = ep;
    query->serial = ++ep->context->last_query;
    query->owner = OWNER_RESOLVER;
    query->started_ns = time_now(ep);
    ep->port->sa_queries += kind != QUERY_ADDRESS;
    ep->plain_paths += query_is_plain_path(query);
    questions_add(&ep->queries, &query->key);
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

/* With the serial beside the pointer, sorting a flood of queries touches none of them. */
struct numbered {
    uint64_t serial;
    struct query *query;
};

static int compare_serials(gconstpointer first, gconstpointer second)
{
    const struct numbered *a = first, *b = second;

    return (a->serial > b->serial) - (a->serial < b->serial);
}

/* A kind below 0 stands for any. */
static GList *list_kind(const struct local_endpoint *ep, int kind)
{
    g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(struct numbered));
    GList *list = NULL;
    struct query *query;

    for (uint32_t cursor = 0; (query = ibway_set_next(&ep->queries.set, &cursor));)
        if (kind < 0 || query->key.kind == kind)
            g_array_append_vals(found, &(struct numbered){query->serial, query}, 1);
    g_array_sort(found, compare_serials);
    for (unsigned i = found->len; i-- > 0;)
        list = g_list_prepend(list, g_array_index(found, struct numbered, i).query);
    return list;
}

GList *query_list_all(const struct local_endpoint *ep)
{
    return list_kind(ep, -1);
}

GList *query_list(const struct local_endpoint *ep, enum query_kind kind)
{
    return list_kind(ep, (int)kind);
}

void query_enqueue(struct query *query, struct ibway_turns *queue, enum ibway_place place)
{
    ibway_turns_remove(&query->turn);
    ibway_timers_stop(&query->ep->context->timers, &query->timer);
    ibway_turns_add(queue, &query->turn, query, query->owner, place);
    query->ep->context->may_send = true;
}

void query_set_owner(struct query *query, uint32_t owner)
{
    query->owner = owner;
    ibway_turns_hand_over(&query->turn, owner);
}

void query_resend_after(struct query *query, uint64_t delay_ns)
{
    ibway_turns_remove(&query->turn);
    context_start_timer(query->ep->context, &query->timer,
                        query->key.kind == QUERY_ADDRESS ? TIMER_ADDRESS_QUERY : TIMER_SA_QUERY,
                        delay_ns);
}

void query_end(struct query *query)
{
    struct local_endpoint *ep = query->ep;

    g_assert(!query->waiters.length);
    ibway_turns_remove(&query->turn);
    attempt_disown_all(query);
    ibway_timers_stop(&ep->context->timers, &query->timer);
    questions_remove(&ep->queries, &query->key);
    ep->plain_paths -= query_is_plain_path(query);

    /* With nothing left to ask, nothing would tell us of the SA's return. */
    if (query->key.kind != QUERY_ADDRESS && --ep->port->sa_queries == 0)
        ep->port->sa_away = false;
    g_free(query);
}
