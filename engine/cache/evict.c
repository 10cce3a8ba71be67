/*
 * Making room in a full cache. An eighth goes at a time, unused entries first and then the longest
 * unconfirmed, so that entries need no list links and a hit has nothing to update.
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

void cache_pin(struct cache *cache, GList *pin, struct ibway_addr *addr)
{
    *pin = (GList){addr};
    g_queue_push_tail_link(&cache->pins, pin);
}

void cache_unpin(struct cache *cache, GList *pin)
{
    g_queue_unlink(&cache->pins, pin);
}

static void mark_pinned_peers(struct cache *cache, bool pinned)
{
    for (GList *pin = cache->pins.head; pin; pin = pin->next) {
        struct peer *peer = cache_peer_named(cache, pin->data);

        if (peer)
            peer->pinned = pinned;
    }
}

static GArray *list_candidates(struct cache *cache, const struct ibway_set *table, bool wanted)
{
    GArray *candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
    void *entry;

    mark_pinned_peers(cache, true);
    for (uint32_t cursor = 0; (entry = ibway_set_next(table, &cursor));) {
        struct peer *peer = entry;
        struct candidate candidate;

        if (table == &cache->peers) {
            candidate = (struct candidate){peer, peer_confirmed_ns(peer), peer->used,
                                           ibway_addr_of_gid(&peer->gid)};
        } else {
            struct binding *binding = entry;

            candidate = (struct candidate){binding, binding->heard_ns, binding->used,
                                           binding_addr(binding)};
            peer = binding->peer;
        }
        if (!candidate.used || (wanted && !peer->pinned))
            g_array_append_val(candidates, candidate);
    }
    mark_pinned_peers(cache, false);
    g_array_sort(candidates, compare_worth);
    return candidates;
}

static bool make_room(struct cache *cache, const struct ibway_set *table, uint32_t cap,
                      uint32_t used, bool wanted)
{
    uint32_t size = table->size;

    if (size < cap)
        return true;

    uint32_t batch = size - cap + MAX(1, cap / BATCH_DIVISOR);

    if (!wanted && size - used < batch) {
        tally_probe(cache->tally, PROBE_OVERHEARD_DROPPED);
        return false;
    }

    GArray *candidates = list_candidates(cache, table, wanted);

    for (uint32_t i = 0; i < MIN(batch, candidates->len); i++) {
        struct candidate *candidate = &g_array_index(candidates, struct candidate, i);

        if (table == &cache->peers)
            ((struct peer *)candidate->entry)->doomed = true;
        else
            ((struct binding *)candidate->entry)->doomed = true;
        if (candidate->used)
            tally_probe(cache->tally, PROBE_EVICTED_USED);
        tally_add(cache->tally, IBWAY_COUNTER_EVICTIONS);
    }
    g_array_free(candidates, TRUE);
    cache_sweep(cache);
    return true;
}

struct peer *cache_add_peer(struct cache *cache, const struct ibway_gid *gid, bool wanted)
{
    struct peer *peer = cache_peer(cache, gid);
    uint32_t cap = (uint32_t)cache->options->cache_size;

    if (!peer && make_room(cache, &cache->peers, cap, cache->used_peers, wanted))
        peer = cache_insert_peer(cache, gid);
    if (wanted)
        cache_use_peer(cache, peer);
    return peer;
}

struct binding *cache_add_binding(struct cache *cache, const struct ibway_addr *addr,
                                  struct peer *peer, bool wanted)
{
    struct binding *binding = cache_binding(cache, addr);
    uint32_t cap = (uint32_t)cache->options->cache_size * BINDINGS_PER_PEER;

    if (!binding && make_room(cache, &cache->bindings, cap, cache->used_bindings, wanted))
        binding = cache_insert_binding(cache, addr, peer);
    if (wanted)
        cache_use_binding(cache, binding);
    return binding;
}
