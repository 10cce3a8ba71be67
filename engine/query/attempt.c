/* The life of a packet that awaits its response. */
#include "engine/query/attempt.h"

/* How many of a query's packets can still be answered. A join is retried without end. */
enum { KEPT_ATTEMPTS = 6 };

static void free_if_done(struct context *context, struct attempt *attempt)
{
    if (attempt->query || !attempt->released)
        return;
    g_assert(!ibway_timer_running(&attempt->timer));
    g_hash_table_remove(context->attempts, GUINT_TO_POINTER((uint32_t)attempt->tid));
    g_free(attempt);
}

static void disown_from(struct context *context, struct attempt **link)
{
    for (struct attempt *attempt = *link, *older; attempt; attempt = older) {
        older = attempt->older;
        attempt->query = NULL;
        free_if_done(context, attempt);
    }
    *link = NULL;
}

void attempt_disown_all(struct query *query)
{
    disown_from(query->ep->context, &query->attempts);
}

struct attempt *attempt_new(struct query *query, struct credits *credits, uint64_t hold_ns)
{
    struct context *context = query->ep->context;
    struct attempt *attempt = g_new(struct attempt, 1);

    g_assert(query->ep->port->info.active);
    g_assert(!query->attempts || query->attempts->credits == credits);
    do
        context->last_tid++;
    while (attempt_find(context, (uint32_t)context->last_tid));

    *attempt = (struct attempt){
        .tid = context->last_tid,
        .sent_ns = context->now_ns,
        .credits = credits,
        .query = query,
        .older = query->attempts,
        .link.data = attempt,
    };
    query->attempts = attempt;
    g_hash_table_insert(context->attempts, GUINT_TO_POINTER((uint32_t)attempt->tid), attempt);
    g_queue_push_tail_link(&credits->held, &attempt->link);
    context_start_timer(context, &attempt->timer,
                        query->key.kind == QUERY_ADDRESS ? TIMER_ADDRESS_ATTEMPT : TIMER_SA_ATTEMPT,
                        hold_ns);

    struct attempt **link = &query->attempts;

    for (int kept = 0; *link && kept < KEPT_ATTEMPTS; kept++)
        link = &(*link)->older;
    disown_from(context, link);
    return attempt;
}

struct attempt *attempt_find(const struct context *context, uint32_t low_tid)
{
    return g_hash_table_lookup(context->attempts, GUINT_TO_POINTER(low_tid));
}

void attempt_release(struct context *context, struct attempt *attempt)
{
    if (!attempt->released) {
        g_assert(attempt->credits->held.length > 0);
        g_queue_unlink(&attempt->credits->held, &attempt->link);
        attempt->released = true;
        context->may_send = true;
    }
    ibway_timers_stop(&context->timers, &attempt->timer);
    free_if_done(context, attempt);
}

void attempt_drop_all(struct context *context, struct credits *credits)
{
    GList *attempts = g_hash_table_get_values(context->attempts);

    for (GList *link = attempts; link; link = link->next) {
        struct attempt *attempt = link->data;

        if (attempt->credits != credits)
            continue;
        /* All of a query's attempts go the same way, so its whole list is dropped here. */
        if (attempt->query)
            attempt->query->attempts = NULL;
        attempt->query = NULL;
        attempt_release(context, attempt);
    }
    g_list_free(attempts);
    g_assert(!credits->held.length);
}
