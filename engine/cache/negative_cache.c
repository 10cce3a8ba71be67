/* The table of recent failures. */
#include "engine/cache/negative_cache.h"

#define MEMORY_NS (3 * IBWAY_SECOND)
enum { MAX_FAILURES = 4096 };

struct failure {
    struct question key;
    uint64_t at_ns;
    GList link;
};

void negative_cache_init(struct negative_cache *negative, const struct cache *cache)
{
    *negative = (struct negative_cache){cache, {cache->secret}};
}

static void forget(struct negative_cache *negative, struct failure *failure)
{
    g_queue_unlink(&negative->by_age, &failure->link);
    questions_remove(&negative->failures, &failure->key);
    g_free(failure);
}

void negative_cache_clear(struct negative_cache *negative)
{
    g_queue_init(&negative->by_age);
    ibway_set_clear(&negative->failures.set, g_free);
}

/* The last such failure, of any age, unless there has been news since. */
static struct failure *find(const struct negative_cache *negative, const struct question *key)
{
    const struct cache *cache = negative->cache;
    struct failure *failure = questions_find(&negative->failures, key);

    if (!failure)
        return NULL;

    const struct peer *peer = cache_peer_named(cache, &key->addr);
    uint64_t news_ns = MAX(cache->distrust_ns, peer ? peer->heard_ns : 0);

    /* A host announces only one address at once, so any newcomer may be the missing owner. */
    if (key->kind != FAILED_CHECK)
        news_ns = MAX(news_ns, cache->arrival_ns);
    return news_ns > failure->at_ns ? NULL : failure;
}

bool negative_cache_has(const struct negative_cache *negative, const struct question *key,
                        uint64_t now_ns)
{
    const struct failure *failure = find(negative, key);

    return failure && now_ns - failure->at_ns < MEMORY_NS;
}

/* A full table gives up its oldest, so that one client's failures do not keep out another's. */
void negative_cache_add(struct negative_cache *negative, const struct question *key,
                        uint64_t now_ns)
{
    if (negative_cache_has(negative, key, now_ns))
        return;

    struct failure *failure = g_new(struct failure, 1);
    struct failure *old = questions_find(&negative->failures, key);

    *failure = (struct failure){*key, now_ns, {failure}};
    if (old || negative->by_age.length >= MAX_FAILURES)
        forget(negative, old ? old : g_queue_peek_head(&negative->by_age));
    questions_add(&negative->failures, &failure->key);
    g_queue_push_tail_link(&negative->by_age, &failure->link);
}
