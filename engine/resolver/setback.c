/*
 * Remembering for a few seconds what went unanswered, so that clients fail fast and do not repeat
 * the traffic. A setback is judged when it is read, so overhearing has nothing to cancel.
 */
#include "engine/resolver/state.h"

#define MEMORY_NS (3 * IBWAY_SECOND)
enum { MAX_SETBACKS = 4096 };

struct setback {
    struct query_key key;
    uint64_t at_ns;
    unsigned streak;
};

static struct setback *find_standing(const struct endpoint *ep, const struct query_key *key)
{
    struct setback *setback =
        g_hash_table_size(ep->setbacks) ? g_hash_table_lookup(ep->setbacks, key) : NULL;

    if (!setback)
        return NULL;

    const struct peer *peer = cache_peer_named(&ep->cache, &key->addr);
    uint64_t news_ns = MAX(ep->distrust_ns, peer ? peer->heard_ns : 0);

    /* A host announces only one address at once, so any newcomer may be the missing owner. */
    if (key->kind != QUERY_CHECK)
        news_ns = MAX(news_ns, ep->arrival_ns);
    return news_ns > setback->at_ns ? NULL : setback;
}

static gboolean is_old(void *setback, void *value G_GNUC_UNUSED, void *ep)
{
    return time_now(ep) - ((struct setback *)setback)->at_ns >= MEMORY_NS;
}

void setback_record(struct endpoint *ep, const struct query_key *key)
{
    struct setback *previous = find_standing(ep, key);

    if (previous && !is_old(previous, NULL, ep))
        return;

    struct setback setback = {*key, time_now(ep), previous ? previous->streak + 1 : 1};

    if (g_hash_table_size(ep->setbacks) >= MAX_SETBACKS &&
        time_now(ep) - ep->setbacks_swept_ns >= MEMORY_NS) {
        g_hash_table_foreach_remove(ep->setbacks, is_old, ep);
        ep->setbacks_swept_ns = time_now(ep);
    }
    if (g_hash_table_size(ep->setbacks) < MAX_SETBACKS)
        g_hash_table_add(ep->setbacks, g_memdup2(&setback, sizeof(setback)));
}

bool setback_is_recent(struct endpoint *ep, const struct query_key *key)
{
    struct setback *setback = find_standing(ep, key);

    if (!setback || is_old(setback, NULL, ep))
        return false;
    probe(ep->resolver, PROBE_FAILURE_REMEMBERED);
    return true;
}

unsigned setback_streak(const struct endpoint *ep, const struct query_key *key)
{
    const struct setback *setback = find_standing(ep, key);

    return setback ? setback->streak : 0;
}
