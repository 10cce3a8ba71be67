/* The table of recent failures. */
#include "engine/cache/negative_cache.h"

#define MEMORY_NS (3 * IBWAY_SECOND)
enum { MAX_FAILURES = 4096 };

struct failure {
    struct question key;
    uint64_t at_ns;
    unsigned streak;
};

void negative_cache_init(struct negative_cache *negative, const struct cache *cache)
{
    *negative = (struct negative_cache){cache, question_table_new(g_free)};
}

void negative_cache_destroy(struct negative_cache *negative)
{
    g_hash_table_destroy(negative->failures);
}

void negative_cache_clear(struct negative_cache *negative)
{
    g_hash_table_remove_all(negative->failures);
}

/* The last such failure, of any age, unless there has been news since. */
static struct failure *find(const struct negative_cache *negative, const struct question *key)
{
    const struct cache *cache = negative->cache;
    struct failure *failure =
        g_hash_table_size(negative->failures) ? g_hash_table_lookup(negative->failures, key) : NULL;

    if (!failure)
        return NULL;

    const struct peer *peer = cache_peer_named(cache, &key->addr);
    uint64_t news_ns = MAX(cache->distrust_ns, peer ? peer->heard_ns : 0);

    /* A host announces only one address at once, so any newcomer may be the missing owner. */
    if (key->kind != FAILED_CHECK)
        news_ns = MAX(news_ns, cache->arrival_ns);
    return news_ns > failure->at_ns ? NULL : failure;
}

static gboolean is_old(void *failure, void *value G_GNUC_UNUSED, void *now_ns)
{
    return *(uint64_t *)now_ns - ((struct failure *)failure)->at_ns >= MEMORY_NS;
}

void negative_cache_add(struct negative_cache *negative, const struct question *key,
                        uint64_t now_ns)
{
    struct failure *previous = find(negative, key);

    if (previous && !is_old(previous, NULL, &now_ns))
        return;

    struct failure failure = {*key, now_ns, previous ? previous->streak + 1 : 1};

    if (g_hash_table_size(negative->failures) >= MAX_FAILURES &&
        now_ns - negative->swept_ns >= MEMORY_NS) {
        g_hash_table_foreach_remove(negative->failures, is_old, &now_ns);
        negative->swept_ns = now_ns;
    }
    if (g_hash_table_size(negative->failures) < MAX_FAILURES)
        g_hash_table_add(negative->failures, g_memdup2(&failure, sizeof(failure)));
}

bool negative_cache_has(const struct negative_cache *negative, const struct question *key,
                        uint64_t now_ns)
{
    struct failure *failure = find(negative, key);

    return failure && !is_old(failure, NULL, &now_ns);
}

unsigned negative_cache_streak(const struct negative_cache *negative, const struct question *key)
{
    const struct failure *failure = find(negative, key);

    return failure ? failure->streak : 0;
}
