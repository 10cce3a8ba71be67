/*
 * Adding records within `cache_size`. A record is `wanted` if a lookup needs it. One that was only
 * overheard never takes the place of one that is in use.
 */
#ifndef IBWAY_CACHE_EVICT_H
#define IBWAY_CACHE_EVICT_H

#include "engine/cache/cache.h"

/* These find or add. They give NULL if the record is not wanted and there is no room for it. */
struct peer *cache_add_peer(struct cache *cache, const struct ibway_gid *gid, bool wanted);
struct binding *cache_add_binding(struct cache *cache, const struct ibway_addr *addr,
                                  struct peer *peer, bool wanted);

/*
 * Keeps the peer that `addr` names from eviction, and returns it, or NULL if there is none. A
 * lookup that lost its peer between two steps would start over, perhaps for ever. So the cache may
 * pass its cap by the peers that are waited for, which the request limit bounds.
 */
struct peer *cache_pin(struct cache *cache, const struct ibway_addr *addr);
/*
 * Call it once with what cache_pin gave. It ends the peer's protection for all who have pinned it,
 * so another lookup may start over, but only because this one has got on.
 */
void cache_unpin(struct peer *peer);

#endif
