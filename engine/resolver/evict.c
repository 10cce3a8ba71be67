/*
 * Making room in a full cache. An eighth goes at a time, unused entries first and then the longest
 * unconfirmed, so that entries need no list links and a hit has nothing to update.
 */
#include "engine/resolver/state.h"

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

/*
 * A lookup that lost its peer between two steps would start over, perhaps for ever. So the cache
 * may pass its cap by the peers that are waited for, which the request limit bounds.
 */
static void pin_awaited_peers(struct endpoint *ep, bool pinned)
{
    GHashTableIter iter;
    void *entry;

    g_hash_table_iter_init(&iter, ep->queries);
    while (g_hash_table_iter_next(&iter, &entry, NULL)) {
        for (GList *link = ((struct query *)entry)->waiters.head; link; link = link->next) {
            struct peer *peer =
                cache_peer_named(&ep->cache, &((struct waiter *)link->data)->target);

            if (peer)
                peer->pinned = pinned;
        }
    }
}

static GArray *list_candidates(struct endpoint *ep, GHashTable *table, bool wanted)
{
    GArray *candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
    GHashTableIter iter;
    void *key;

    pin_awaited_peers(ep, true);
    for (g_hash_table_iter_init(&iter, table); g_hash_table_iter_next(&iter, &key, NULL);) {
        struct peer *peer = key;
        struct candidate candidate;

        if (table == ep->cache.peers) {
            candidate = (struct candidate){peer, peer_confirmed_ns(peer), peer->used,
                                           ibway_addr_of_gid(&peer->gid)};
        } else {
            struct binding *binding = binding_of_key(key);

            candidate = (struct candidate){binding, binding->heard_ns, binding->used,
                                           binding_addr(binding)};
            peer = binding->peer;
        }
        if (!candidate.used || (wanted && !peer->pinned))
            g_array_append_val(candidates, candidate);
    }
    pin_awaited_peers(ep, false);
    g_array_sort(candidates, compare_worth);
    return candidates;
}

static bool make_room(struct endpoint *ep, GHashTable *table, uint32_t cap, uint32_t used,
                      bool wanted)
{
    uint32_t size = g_hash_table_size(table);

    if (size < cap)
        return true;

    uint32_t batch = size - cap + MAX(1, cap / BATCH_DIVISOR);

    if (!wanted && size - used < batch) {
        probe(ep->resolver, PROBE_OVERHEARD_DROPPED);
        return false;
    }

    GArray *candidates = list_candidates(ep, table, wanted);

    for (uint32_t i = 0; i < MIN(batch, candidates->len); i++) {
        struct candidate *candidate = &g_array_index(candidates, struct candidate, i);

        if (table == ep->cache.peers)
            ((struct peer *)candidate->entry)->doomed = true;
        else
            ((struct binding *)candidate->entry)->doomed = true;
        if (candidate->used)
            probe(ep->resolver, PROBE_EVICTED_USED);
        tally(ep, IBWAY_COUNTER_EVICTIONS);
    }
    g_array_free(candidates, TRUE);
    cache_sweep(&ep->cache);
    return true;
}

bool evict_peers(struct endpoint *ep, bool wanted)
{
    return make_room(ep, ep->cache.peers, (uint32_t)ep->resolver->options.cache_size,
                     ep->cache.used_peers, wanted);
}

bool evict_bindings(struct endpoint *ep, bool wanted)
{
    return make_room(ep, ep->cache.bindings,
                     (uint32_t)ep->resolver->options.cache_size * BINDINGS_PER_PEER,
                     ep->cache.used_bindings, wanted);
}
