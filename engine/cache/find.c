/* Reading the cache for one destination, without changing it. */
#include "engine/cache/find.h"

#include "engine/cache/learn.h"

static bool expired(uint64_t at_ns, int32_t minutes, uint64_t since_ns, uint64_t now_ns)
{
    return minutes >= 0 && at_ns < since_ns && now_ns - at_ns >= (uint64_t)minutes * IBWAY_MINUTE;
}

static void find_by_lid(const struct cache *cache, uint16_t lid, struct found *found)
{
    /* No range starts at LID 0, so the lowest LIDs are switches', which have no LMC. */
    uint16_t bits = lid > lmc_mask(cache->port) ? lid & lmc_mask(cache->port) : 0;

    found->peer = cache_peer_at(cache, lid);
    if (!found->peer && bits) {
        found->peer = cache_peer_at(cache, lid - bits);
        found->key.target_bits = (uint8_t)bits;
    }
    if (found->peer && !found->peer->is_physical)
        found->peer = NULL;
    found->ask_by_lid = !found->peer || found->key.target_bits;
}

static void find_by_binding(const struct cache *cache, const struct ibway_addr *target,
                            uint64_t since_ns, uint64_t now_ns, struct found *found)
{
    struct binding *binding = cache_binding(cache, target);
    bool holds = binding && binding_holds(cache, binding);

    found->binding_expired =
        holds && binding->origin != IBWAY_ORIGIN_PRELOAD &&
        expired(binding->heard_ns, cache->options->addr_timeout_minutes, since_ns, now_ns);
    found->needs_address = !holds || found->binding_expired;
    if (!found->needs_address) {
        found->binding = binding;
        found->peer = binding->peer;
    }
}

static bool is_still_in_file(const struct cache *cache, const struct peer *peer,
                             const struct cached_path *path)
{
    if (path->origin != IBWAY_ORIGIN_PRELOAD)
        return true;

    struct ibway_addr lid = ibway_addr_of_lid(path->dlid);
    struct cached_path given;
    struct ibway_gid gid;

    return cache_preloaded_path(cache, &lid, &gid, &given) && ibway_gid_equal(&gid, &peer->gid) &&
           !learn_path_differs(path, &given);
}

struct found cache_find(const struct cache *cache, const struct ibway_addr *target,
                        const struct path_key *key, uint64_t since_ns, uint64_t now_ns)
{
    struct found found = {.key = *key};

    if (target->type == IBWAY_ADDR_LID)
        find_by_lid(cache, ibway_addr_lid(target), &found);
    else if (target->type == IBWAY_ADDR_GID)
        found.peer = cache_peer_named(cache, target);
    else
        find_by_binding(cache, target, since_ns, now_ns, &found);

    struct cached_path *path = found.peer ? cache_path(cache, found.peer, &found.key) : NULL;

    if (!path || !is_still_in_file(cache, found.peer, path))
        return found;
    if (target->type == IBWAY_ADDR_LID && path->dlid != ibway_addr_lid(target)) {
        found.ask_by_lid = true;
        return found;
    }
    found.path_expired =
        expired(path->fetched_ns, cache->options->route_timeout_minutes, since_ns, now_ns);
    if (!found.path_expired) {
        found.path = path;
        found.suspect = path->fetched_ns < cache->distrust_ns;
    }
    return found;
}

/* A known peer is asked for by GID alone: its LID may be the very thing that has changed. */
struct ibway_addr found_path_addr(const struct found *found, const struct ibway_addr *target)
{
    return found->peer && !found->ask_by_lid ? ibway_addr_of_gid(&found->peer->gid) : *target;
}
