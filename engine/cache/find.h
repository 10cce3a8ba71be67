/* What the cache can say of one destination right now. Nothing here changes the cache. */
#ifndef IBWAY_CACHE_FIND_H
#define IBWAY_CACHE_FIND_H

#include "engine/cache/cache.h"

struct found {
    bool needs_address;   /* a name or IP with no binding that holds; nothing below is set */
    bool binding_expired; /* these two are the reason, where it is age */
    bool path_expired;
    struct binding *binding; /* NULL for a GID, a LID or the endpoint's own address */
    struct peer *peer;       /* NULL if the GID or LID is unknown */
    struct path_key key;
    struct cached_path *path; /* NULL if there is none that may be served */
    bool suspect;             /* the path is from before a change to our port or the SM */
    bool ask_by_lid;
};

/* What was learnt at or after `since_ns` counts as not expired, so that a timeout of 0 can end. */
struct found cache_find(const struct cache *cache, const struct ibway_addr *target,
                        const struct path_key *key, uint64_t since_ns, uint64_t now_ns);
/* The GID or LID that the SA would be asked for. */
struct ibway_addr found_path_addr(const struct found *found, const struct ibway_addr *target);

#endif
