/* The queue of checks, and its pace. */
#include "engine/resolver/checks.h"

#include "engine/resolver/refresh.h"

struct check {
    struct endpoint *ep;
    struct ibway_gid gid;
    struct path_key key;
    uint64_t queued_ns;
};

static bool rate_allows(const struct checks *checks)
{
    int32_t rate = checks->context->options.verify_rate;

    return rate < 0 || (rate > 0 && checks->context->now_ns >= checks->next_ns);
}

bool checks_may_start(const struct checks *checks)
{
    return !checks->queue.length && rate_allows(checks);
}

void checks_start(struct checks *checks)
{
    int32_t rate = checks->context->options.verify_rate;

    probe(checks->context, PROBE_CHECK_THROUGH_SA);
    if (rate > 0)
        checks->next_ns = checks->context->now_ns + IBWAY_MINUTE / (uint64_t)rate + 1;
}

/* Returns the check's peer, if it is still in the cache. */
static struct peer *unmark(const struct check *check)
{
    struct peer *peer = cache_peer(&check->ep->local.cache, &check->gid);

    if (peer)
        peer->check_queued = false;
    return peer;
}

void checks_run(struct checks *checks)
{
    struct context *context = checks->context;

    while (checks->queue.length && rate_allows(checks)) {
        g_autofree struct check *check = g_queue_pop_head(&checks->queue);
        const struct peer *peer = unmark(check);
        struct ibway_addr gid = ibway_addr_of_gid(&check->gid);

        if (peer && peer_confirmed_ns(peer) < check->queued_ns) {
            checks_start(checks);
            refresh_path(check->ep, &gid, &check->key);
        }
    }
    if (checks->queue.length && context->options.verify_rate)
        context_start_timer(context, &checks->timer, TIMER_CHECKS,
                            checks->next_ns - context->now_ns);
    else
        ibway_timers_stop(&context->timers, &checks->timer);
}

void checks_add(struct checks *checks, struct endpoint *ep, struct peer *peer,
                const struct path_key *key)
{
    const struct ibway_resolver_options *options = &checks->context->options;
    struct check check = {ep, peer->gid, *key, checks->context->now_ns};

    /* A peer that is evicted and comes back loses its mark, so the queue needs a bound of its own.
     */
    if (peer->check_queued || !options->verify_rate ||
        checks->queue.length >= (unsigned)options->cache_size * 2)
        return;
    if (!checks_may_start(checks))
        probe(checks->context, PROBE_CHECK_QUEUED);
    peer->check_queued = true;
    g_queue_push_tail(&checks->queue, g_memdup2(&check, sizeof(check)));
    checks_run(checks);
}

void checks_forget(struct checks *checks, struct endpoint *ep)
{
    for (GList *link = checks->queue.head, *next; link; link = next) {
        next = link->next;
        if (((struct check *)link->data)->ep == ep) {
            unmark(link->data);
            g_free(link->data);
            g_queue_delete_link(&checks->queue, link);
        }
    }
    if (!checks->queue.length)
        ibway_timers_stop(&checks->context->timers, &checks->timer);
}
