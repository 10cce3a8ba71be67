/* The tables that hold an endpoint's peers, bindings and paths. */
#include "engine/cache/cache.h"

#include "engine/base/random.h"
#include "engine/base/timers.h"

#include <string.h>

struct keyed_path {
    struct peer *peer;
    struct path_key key;
    struct cached_path path;
};

static guint gid_hash(gconstpointer gid)
{
    return (guint)ibway_mix(ibway_gid_prefix(gid), ibway_gid_guid(gid));
}

static gboolean gid_equal(gconstpointer a, gconstpointer b)
{
    return ibway_gid_equal(a, b);
}

static guint lid_hash(gconstpointer lid)
{
    return *(const uint16_t *)lid;
}

static gboolean lid_equal(gconstpointer a, gconstpointer b)
{
    return lid_hash(a) == lid_hash(b);
}

static guint addr_hash(gconstpointer addr)
{
    return ibway_addr_hash(addr);
}

static gboolean addr_equal(gconstpointer a, gconstpointer b)
{
    return ibway_addr_equal(a, b);
}

static guint keyed_hash(gconstpointer entry)
{
    const struct keyed_path *keyed = entry;

    return gid_hash(&keyed->peer->gid) ^ path_key_hash(&keyed->key);
}

static gboolean keyed_equal(gconstpointer first, gconstpointer second)
{
    const struct keyed_path *a = first, *b = second;

    return a->peer == b->peer && path_key_equal(&a->key, &b->key);
}

struct binding *binding_of_key(void *key)
{
    return IBWAY_OWNER(key, struct binding, addr);
}

static void free_binding(void *key)
{
    g_free(binding_of_key(key));
}

/* The tables are sets of pointers into their entries, which halves their size. */
void cache_init(struct cache *cache, const struct ibway_resolver_options *options,
                const struct ibway_port_info *port, struct tally *tally)
{
    *cache = (struct cache){
        .options = options,
        .port = port,
        .tally = tally,
        .peers = g_hash_table_new_full(gid_hash, gid_equal, g_free, NULL),
        .lids = g_hash_table_new(lid_hash, lid_equal),
        .bindings = g_hash_table_new_full(addr_hash, addr_equal, free_binding, NULL),
        .keyed_paths = g_hash_table_new_full(keyed_hash, keyed_equal, g_free, NULL),
    };
}

void cache_clear(struct cache *cache)
{
    g_hash_table_remove_all(cache->keyed_paths);
    g_hash_table_remove_all(cache->bindings);
    g_hash_table_remove_all(cache->lids);
    g_hash_table_remove_all(cache->peers);
    cache->used_peers = cache->used_bindings = 0;
}

void cache_destroy(struct cache *cache)
{
    g_assert(!cache->pins.length);
    g_hash_table_destroy(cache->keyed_paths);
    g_hash_table_destroy(cache->bindings);
    g_hash_table_destroy(cache->lids);
    g_hash_table_destroy(cache->peers);
}

struct peer *cache_peer(const struct cache *cache, const struct ibway_gid *gid)
{
    return g_hash_table_lookup(cache->peers, gid);
}

struct peer *cache_peer_at(const struct cache *cache, uint16_t lid)
{
    void *key = g_hash_table_lookup(cache->lids, &lid);

    return key ? IBWAY_OWNER(key, struct peer, lid) : NULL;
}

struct binding *cache_binding(const struct cache *cache, const struct ibway_addr *addr)
{
    void *key = g_hash_table_lookup(cache->bindings, addr);

    return key ? binding_of_key(key) : NULL;
}

struct peer *cache_peer_named(const struct cache *cache, const struct ibway_addr *addr)
{
    if (addr->type == IBWAY_ADDR_LID)
        return cache_peer_at(cache, ibway_addr_lid(addr));
    if (addr->type == IBWAY_ADDR_GID) {
        struct ibway_gid gid = ibway_addr_gid(addr);

        return cache_peer(cache, &gid);
    }

    struct binding *binding = cache_binding(cache, addr);

    return binding ? binding->peer : NULL;
}

struct cached_path *cache_path(const struct cache *cache, struct peer *peer,
                               const struct path_key *key)
{
    if (path_key_is_plain(key))
        return peer->path.origin ? &peer->path : NULL;

    struct keyed_path *keyed =
        g_hash_table_lookup(cache->keyed_paths, &(struct keyed_path){peer, *key});

    return keyed && keyed->path.origin ? &keyed->path : NULL;
}

static size_t stored_size(uint8_t length)
{
    return offsetof(struct ibway_addr, bytes) + length;
}

struct ibway_addr binding_addr(const struct binding *binding)
{
    struct ibway_addr addr = {0};

    memcpy(&addr, binding->addr, stored_size(binding->addr[offsetof(struct ibway_addr, length)]));
    return addr;
}

void cache_use_peer(struct cache *cache, struct peer *peer)
{
    cache->used_peers += !peer->used;
    peer->used = true;
}

void cache_use_binding(struct cache *cache, struct binding *binding)
{
    cache->used_bindings += !binding->used;
    binding->used = true;
}

struct peer *cache_insert_peer(struct cache *cache, const struct ibway_gid *gid)
{
    struct peer *peer = g_new0(struct peer, 1);

    peer->gid = *gid;

    bool is_new = g_hash_table_add(cache->peers, peer);

    g_assert(is_new);
    return peer;
}

struct binding *cache_insert_binding(struct cache *cache, const struct ibway_addr *addr,
                                     struct peer *peer)
{
    struct binding *binding = g_malloc0(offsetof(struct binding, addr) + stored_size(addr->length));

    binding->peer = peer;
    memcpy(binding->addr, addr, stored_size(addr->length));

    bool is_new = g_hash_table_add(cache->bindings, binding->addr);

    g_assert(is_new);
    return binding;
}

struct cached_path *cache_add_path(struct cache *cache, struct peer *peer,
                                   const struct path_key *key)
{
    if (path_key_is_plain(key))
        return &peer->path;

    GHashTable *table = cache->keyed_paths;
    struct keyed_path wanted = {peer, *key};
    struct keyed_path *keyed = g_hash_table_lookup(table, &wanted);

    if (!keyed) {
        /* Only a client that walks through service IDs gets here, and it has no reuse to lose. */
        if (g_hash_table_size(table) >= (guint)cache->options->cache_size)
            g_hash_table_remove_all(table);
        keyed = g_memdup2(&wanted, sizeof(wanted));
        g_hash_table_add(table, keyed);
        peer->has_keyed_paths = true;
    }
    return &keyed->path;
}

void binding_set_peer(struct binding *binding, struct peer *peer)
{
    if (binding->peer->alias == binding)
        binding->peer->alias = NULL;
    binding->peer = peer;
}

static gboolean leads_to(void *entry, void *value G_GNUC_UNUSED, void *peer)
{
    return ((struct keyed_path *)entry)->peer == peer;
}

void cache_drop_paths(struct cache *cache, struct peer *peer)
{
    peer->path.origin = IBWAY_ORIGIN_NONE;
    if (peer->has_keyed_paths)
        g_hash_table_foreach_remove(cache->keyed_paths, leads_to, peer);
    peer->has_keyed_paths = false;
}

void cache_drop_all_paths(struct cache *cache)
{
    GHashTableIter iter;
    void *peer;

    g_hash_table_remove_all(cache->keyed_paths);
    for (g_hash_table_iter_init(&iter, cache->peers); g_hash_table_iter_next(&iter, &peer, NULL);)
        cache_drop_paths(cache, peer);
}

void cache_set_lid(struct cache *cache, struct peer *peer, uint16_t lid)
{
    if (peer->lid)
        g_hash_table_remove(cache->lids, &peer->lid);
    peer->lid = lid;

    bool is_unique = !lid || g_hash_table_add(cache->lids, &peer->lid);

    g_assert(is_unique);
    cache_drop_paths(cache, peer);
}

static gboolean path_goes(void *entry, void *value G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    return ((struct keyed_path *)entry)->peer->doomed != 0;
}

static gboolean binding_goes(void *key, void *value G_GNUC_UNUSED, void *cache)
{
    struct binding *binding = binding_of_key(key);

    if (!binding->doomed && !binding->peer->doomed)
        return FALSE;
    ((struct cache *)cache)->used_bindings -= binding->used;
    binding_set_peer(binding, NULL);
    return TRUE;
}

static gboolean peer_goes(void *entry, void *value G_GNUC_UNUSED, void *cache)
{
    struct peer *peer = entry;

    if (!peer->doomed)
        return FALSE;
    ((struct cache *)cache)->used_peers -= peer->used;
    peer->has_keyed_paths = false;
    cache_set_lid(cache, peer, 0);
    return TRUE;
}

void cache_sweep(struct cache *cache)
{
    g_hash_table_foreach_remove(cache->keyed_paths, path_goes, NULL);
    g_hash_table_foreach_remove(cache->bindings, binding_goes, cache);
    g_hash_table_foreach_remove(cache->peers, peer_goes, cache);
    g_assert(cache->used_peers <= g_hash_table_size(cache->peers));
    g_assert(cache->used_bindings <= g_hash_table_size(cache->bindings));
}

void path_pack(const struct cache *cache, struct cached_path *cached, const struct ibway_path *path,
               enum ibway_origin origin, uint64_t fetched_ns)
{
    *cached = (struct cached_path){
        .fetched_ns = fetched_ns,
        .flow_label = path->flow_label,
        .hop_limit = path->hop_limit,
        .origin = origin,
        .dlid = path->dlid,
        .pkey = path->pkey,
        .qos_class = path->qos_class,
        .sl = path->sl,
        .reversible = path->reversible,
        .source_bits = path->slid & lmc_mask(cache->port),
        .traffic_class = path->traffic_class,
        .mtu = path->mtu,
        .rate = path->rate,
        .packet_life = path->packet_life,
        .preference = path->preference,
    };
}

void path_unpack(const struct cache *cache, const struct peer *peer,
                 const struct cached_path *cached, struct ibway_path *path)
{
    *path = (struct ibway_path){
        .dgid = peer->gid,
        .sgid = cache->port->gids[0],
        .dlid = cached->dlid,
        .slid = cache->port->lid | cached->source_bits,
        .flow_label = cached->flow_label,
        .hop_limit = cached->hop_limit,
        .traffic_class = cached->traffic_class,
        .reversible = cached->reversible,
        .path_count = cached->origin == IBWAY_ORIGIN_GROUP,
        .sl = cached->sl,
        .pkey = cached->pkey,
        .qos_class = cached->qos_class,
        .mtu = cached->mtu,
        .rate = cached->rate,
        .packet_life = cached->packet_life,
        .preference = cached->preference,
    };
}

bool binding_holds(const struct cache *cache, const struct binding *binding)
{
    if (binding->origin == IBWAY_ORIGIN_PRELOAD)
        return true;
    return binding->origin != IBWAY_ORIGIN_NONE && binding->heard_ns >= cache->moved_ns &&
           binding->lid == binding->peer->lid && binding->qpn == binding->peer->qpn;
}
