/*
 * Remembers for a few seconds what went unanswered, so that clients fail fast and do not repeat the
 * traffic. A failure no longer counts once the cache has newer word of its peer. That is tested
 * when it is read, so overhearing has nothing to cancel.
 */
#ifndef IBWAY_CACHE_NEGATIVE_CACHE_H
#define IBWAY_CACHE_NEGATIVE_CACHE_H

#include "engine/cache/cache.h"

/* The kinds of its questions. */
enum failure_kind {
    FAILED_ADDRESS,  /* no host answered for the address */
    FAILED_OFF_LINK, /* the same, for one that is behind an IP gateway */
    FAILED_CHECK,    /* its last owner did not confirm it */
    FAILED_PATH,     /* the SA has no such path */
};

struct negative_cache {
    const struct cache *cache;
    struct questions failures;
    GQueue by_age; /* the same failures, oldest first */
};

void negative_cache_init(struct negative_cache *negative, const struct cache *cache);
void negative_cache_clear(struct negative_cache *negative);
void negative_cache_add(struct negative_cache *negative, const struct question *key,
                        uint64_t now_ns);
bool negative_cache_has(const struct negative_cache *negative, const struct question *key,
                        uint64_t now_ns);

#endif
