/*
 * Making room in a full cache. An eighth of one slice of it goes at a time, unused entries first
 * and then the longest unconfirmed. So entries need no list links, a hit has nothing to update, and
 * a large cache holds clients up no longer than a small one.
 */
#include "engine/cache/evict.h"

#include <string.h>

enum { BINDINGS_PER_PEER = 4, BATCH_DIVISOR = 8 };

struct candidate {
    void *entry;
    uint64_t confirmed_ns;
    bool used;
    struct ibway_addr addr; /* settles ties */
};

static int compare_worth(gconstpointer first, gconstpointer second)
{
    const struct candidate *a = first, *b = second;

    if (a->used != b->used)
        return a->used - b->used;
    if (a->confirmed_ns != b->confirmed_ns)
        return a->confirmed_ns > b->confirmed_ns ? 1 : -1;
    return memcmp(&a->addr, &b->addr, sizeof(a->addr));
}

struct peer *cache_pin(struct cache *cache, const struct ibway_addr *addr)
{
    struct peer *peer = cache_peer_named(cache, addr);

    if (peer) {
        peer->pinned = true;
        peer->holders++;
    }
    return peer;
}

void cache_unpin(struct peer *peer)
{
    if (peer) {
        peer->pinned = false;
        peer_release(peer);
    }
}

static GArray *list_candidates(const GPtrArray *entries, bool are_peers, bool wanted)
{
    GArray *candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));

    for (unsigned i = 0; i < entries->len; i++) {
        struct peer *peer = entries->pdata[i];
        struct candidate candidate;

        if (are_peers) {
            candidate = (struct candidate){peer, peer_confirmed_ns(peer), peer->used,
                                           ibway_addr_of_gid(&peer->gid)};
        } else {
            struct binding *binding = entries->pdata[i];

            peer = binding->peer;
            candidate = peer->removed ? (struct candidate){binding, .addr = binding_addr(binding)}
                                      : (struct candidate){binding, binding->heard_ns,
                                                           binding->used, binding_addr(binding)};
        }
        if (!candidate.used || (wanted && !peer->pinned))
            g_array_append_val(candidates, candidate);
    }
    g_array_sort(candidates, compare_worth);
    return candidates;
}

/* The bindings of evicted peers may be in any slice, so the slices are swept in turn. */
static void sweep_a_slice(struct cache *cache, uint32_t slices)
{
    g_autoptr(GPtrArray) bindings = ibway_set_slice(&cache->bindings, slices, cache->evictions++);

    for (unsigned i = 0; i < bindings->len; i++)
        if (((struct binding *)bindings->pdata[i])->peer->removed)
            cache_remove_binding(cache, bindings->pdata[i]);
}

/* The slice is that of the address which needs the room. */
static bool make_room(struct cache *cache, const struct ibway_addr *addr, bool for_peer,
                      bool wanted)
{
    const struct ibway_set *table = for_peer ? &cache->peers : &cache->bindings;
    uint32_t cap = (uint32_t)cache->options->cache_size * (for_peer ? 1 : BINDINGS_PER_PEER);
    uint32_t size = table->size, used = for_peer ? cache->used_peers : cache->used_bindings;

    if (size < cap)
        return true;

    uint32_t excess = size - cap + MAX(1, cap / BATCH_DIVISOR), slices = ibway_set_slices(size);

    if (!wanted && size - used < excess) {
        tally_probe(cache->tally, PROBE_OVERHEARD_DROPPED);
        return false;
    }

    g_autoptr(GPtrArray) entries =
        ibway_set_slice(table, slices, ibway_hash_addr(cache->secret, addr));
    g_autoptr(GArray) candidates = list_candidates(entries, for_peer, wanted);
    uint64_t batch = MIN((uint64_t)excess * entries->len / size, candidates->len);

    for (uint32_t i = 0; i < batch; i++) {
        const struct candidate *candidate = &g_array_index(candidates, struct candidate, i);

        if (for_peer)
            cache_remove_peer(cache, candidate->entry);
        else
            cache_remove_binding(cache, candidate->entry);
        if (candidate->used)
            tally_probe(cache->tally, PROBE_EVICTED_USED);
        tally_add(cache->tally, IBWAY_COUNTER_EVICTIONS);
    }
    if (for_peer)
        sweep_a_slice(cache,
                      MAX(slices, ibway_set_slices(cache->bindings.size / BINDINGS_PER_PEER)));
    return wanted || batch > 0;
}

struct peer *cache_add_peer(struct cache *cache, const struct ibway_gid *gid, bool wanted)
{
    struct peer *peer = cache_peer(cache, gid);

    if (!peer) {
        struct ibway_addr addr = ibway_addr_of_gid(gid);

        if (make_room(cache, &addr, true, wanted))
            peer = cache_insert_peer(cache, gid);
    }
    if (wanted)
        cache_use_peer(cache, peer);
    return peer;
}

struct binding *cache_add_binding(struct cache *cache, const struct ibway_addr *addr,
                                  struct peer *peer, bool wanted)
{
    struct binding *binding = cache_binding(cache, addr);

    if (!binding && make_room(cache, addr, false, wanted))
        binding = cache_insert_binding(cache, addr, peer);
    if (wanted)
        cache_use_binding(cache, binding);
    return binding;
}
