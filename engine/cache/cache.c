/* The tables that hold an endpoint's peers, bindings and paths. */
#include "engine/cache/cache.h"

#include <string.h>

/* Only a client that walks through service IDs or classes has so many, and it reuses none. */
enum { MOST_PATHS_TO_A_PEER = 4096 };

/* Freeing this many records takes about a millisecond. */
enum { PIECE = 4096 };

/* A table that has been taken out of the cache, and whose entries before `cursor` are freed. */
struct garbage {
    struct ibway_set set;
    void (*free_entry)(void *entry);
    uint32_t cursor;
};

struct keyed_path {
    struct peer *peer;
    struct path_key key;
    struct cached_path path;
    struct keyed_path *next; /* to the same peer */
    uint32_t length;         /* of the list from here on */
};

static uint64_t gid_hash(const struct cache *cache, const struct ibway_gid *gid)
{
    return ibway_hash(cache->secret, gid, sizeof(*gid));
}

static uint64_t lid_hash(const struct cache *cache, uint16_t lid)
{
    return ibway_hash(cache->secret, &lid, sizeof(lid));
}

static uint64_t keyed_hash(const struct cache *cache, const struct keyed_path *keyed)
{
    return path_key_hash(cache->secret, gid_hash(cache, &keyed->peer->gid), &keyed->key);
}

static bool has_gid(const void *peer, const void *gid)
{
    return ibway_gid_equal(&((const struct peer *)peer)->gid, gid);
}

static bool has_lid(const void *peer, const void *lid)
{
    return ((const struct peer *)peer)->lid == *(const uint16_t *)lid;
}

static bool has_addr(const void *binding, const void *addr)
{
    return ibway_addr_equal((const void *)((const struct binding *)binding)->addr, addr);
}

static bool is_alias_of(const void *binding, const void *peer)
{
    return ((const struct binding *)binding)->peer == peer &&
           ((const struct binding *)binding)->origin == IBWAY_ORIGIN_PEER;
}

static bool leads_to(const void *keyed, const void *peer)
{
    return ((const struct keyed_path *)keyed)->peer == peer;
}

static bool same_keyed(const void *first, const void *second)
{
    const struct keyed_path *a = first, *b = second;

    return a->peer == b->peer && path_key_equal(&a->key, &b->key);
}

static void drop_keyed_paths(struct cache *cache)
{
    ibway_set_clear(&cache->keyed_lists, NULL);
    ibway_set_clear(&cache->keyed_paths, g_free);
}

void peer_release(struct peer *peer)
{
    g_assert(peer->holders > 0);
    peer->holders--;
    if (!peer->holders && peer->removed)
        g_free(peer);
}

static void free_peer(void *entry)
{
    struct peer *peer = entry;

    peer->removed = true;
    if (!peer->holders)
        g_free(peer);
}

static void free_binding(void *binding)
{
    peer_release(((struct binding *)binding)->peer);
    g_free(binding);
}

static void discard(struct cache *cache, struct ibway_set *set, void (*free_entry)(void *entry))
{
    struct garbage garbage = {*set, free_entry};

    g_queue_push_tail(&cache->garbage, g_memdup2(&garbage, sizeof(garbage)));
    *set = (struct ibway_set){0};
}

void cache_clear(struct cache *cache)
{
    ibway_set_clear(&cache->keyed_lists, NULL);
    ibway_set_clear(&cache->lids, NULL);
    discard(cache, &cache->keyed_paths, g_free);
    discard(cache, &cache->bindings, free_binding);
    discard(cache, &cache->peers, free_peer);
    cache->used_peers = cache->used_bindings = 0;
}

bool cache_collect(struct cache *cache)
{
    for (int freed = 0; cache->garbage.length && freed < PIECE; freed++) {
        struct garbage *garbage = g_queue_peek_head(&cache->garbage);
        void *entry = ibway_set_next(&garbage->set, &garbage->cursor);

        if (entry) {
            garbage->free_entry(entry);
        } else {
            ibway_set_clear(&garbage->set, NULL);
            g_free(g_queue_pop_head(&cache->garbage));
        }
    }
    return cache->garbage.length > 0;
}

struct peer *cache_peer(const struct cache *cache, const struct ibway_gid *gid)
{
    return ibway_set_find(&cache->peers, gid_hash(cache, gid), has_gid, gid);
}

struct peer *cache_peer_at(const struct cache *cache, uint16_t lid)
{
    return ibway_set_find(&cache->lids, lid_hash(cache, lid), has_lid, &lid);
}

struct binding *cache_binding(const struct cache *cache, const struct ibway_addr *addr)
{
    struct binding *binding =
        ibway_set_find(&cache->bindings, ibway_hash_addr(cache->secret, addr), has_addr, addr);

    return binding && !binding->peer->removed ? binding : NULL;
}

const struct binding *cache_alias(const struct cache *cache, const struct peer *peer)
{
    return ibway_set_find(&cache->bindings, peer->alias, is_alias_of, peer);
}

void cache_set_alias(const struct cache *cache, struct peer *peer, const struct ibway_addr *addr)
{
    peer->alias = (uint32_t)ibway_hash_addr(cache->secret, addr);
}

const struct binding *cache_next_binding(const struct cache *cache, uint32_t *cursor)
{
    const struct binding *binding;

    do
        binding = ibway_set_next(&cache->bindings, cursor);
    while (binding && binding->peer->removed);
    return binding;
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

    struct keyed_path wanted = {peer, *key};
    struct keyed_path *keyed =
        ibway_set_find(&cache->keyed_paths, keyed_hash(cache, &wanted), same_keyed, &wanted);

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
    ibway_set_add(&cache->peers, gid_hash(cache, gid), peer);
    return peer;
}

struct binding *cache_insert_binding(struct cache *cache, const struct ibway_addr *addr,
                                     struct peer *peer)
{
    struct binding *binding = g_malloc0(offsetof(struct binding, addr) + stored_size(addr->length));
    uint64_t hash = ibway_hash_addr(cache->secret, addr);
    struct binding *left_behind = ibway_set_find(&cache->bindings, hash, has_addr, addr);

    if (left_behind)
        cache_remove_binding(cache, left_behind);
    binding->peer = peer;
    peer->holders++;
    memcpy(binding->addr, addr, stored_size(addr->length));
    ibway_set_add(&cache->bindings, hash, binding);
    return binding;
}

/* Unhooks the list of a peer's keyed paths, and returns its first. */
static struct keyed_path *take_list(struct cache *cache, const struct peer *peer)
{
    uint64_t hash = gid_hash(cache, &peer->gid);
    struct keyed_path *first = ibway_set_find(&cache->keyed_lists, hash, leads_to, peer);

    if (first)
        ibway_set_remove(&cache->keyed_lists, hash, first);
    return first;
}

static void free_list(struct cache *cache, struct keyed_path *keyed)
{
    for (struct keyed_path *next; keyed; keyed = next) {
        next = keyed->next;
        ibway_set_remove(&cache->keyed_paths, keyed_hash(cache, keyed), keyed);
        g_free(keyed);
    }
}

static bool is_longer(const struct keyed_path *a, const struct keyed_path *b)
{
    return a->length != b->length ? a->length > b->length
                                  : memcmp(&a->peer->gid, &b->peer->gid, sizeof(a->peer->gid)) < 0;
}

/* The peer with the most gives way, so a client that fills the table loses its own paths first. */
static void free_longest_list(struct cache *cache, uint64_t slice)
{
    g_autoptr(GPtrArray) lists =
        ibway_set_slice(&cache->keyed_lists, ibway_set_slices(cache->keyed_lists.size), slice);
    const struct keyed_path *longest = NULL;

    for (unsigned i = 0; i < lists->len; i++)
        if (!longest || is_longer(lists->pdata[i], longest))
            longest = lists->pdata[i];
    if (longest)
        free_list(cache, take_list(cache, longest->peer));
}

struct cached_path *cache_add_path(struct cache *cache, struct peer *peer,
                                   const struct path_key *key)
{
    if (path_key_is_plain(key))
        return &peer->path;

    struct keyed_path wanted = {peer, *key};
    uint64_t hash = keyed_hash(cache, &wanted);
    struct keyed_path *keyed = ibway_set_find(&cache->keyed_paths, hash, same_keyed, &wanted);

    if (!keyed) {
        if (cache->keyed_paths.size >= (uint32_t)cache->options->cache_size)
            free_longest_list(cache, hash);
        wanted.next = take_list(cache, peer);
        if (wanted.next && wanted.next->length == MOST_PATHS_TO_A_PEER)
            free_list(cache, g_steal_pointer(&wanted.next));
        wanted.length = 1 + (wanted.next ? wanted.next->length : 0);
        keyed = g_memdup2(&wanted, sizeof(wanted));
        ibway_set_add(&cache->keyed_paths, hash, keyed);
        ibway_set_add(&cache->keyed_lists, gid_hash(cache, &peer->gid), keyed);
        peer->has_keyed_paths = true;
    }
    return &keyed->path;
}

void binding_set_peer(struct binding *binding, struct peer *peer)
{
    peer->holders++;
    peer_release(binding->peer);
    binding->peer = peer;
}

void cache_drop_paths(struct cache *cache, struct peer *peer)
{
    if (peer->has_keyed_paths)
        free_list(cache, take_list(cache, peer));
    peer->path.origin = IBWAY_ORIGIN_NONE;
    peer->has_keyed_paths = peer->first_shared = false;
}

void cache_drop_all_paths(struct cache *cache)
{
    struct peer *peer;

    drop_keyed_paths(cache);
    for (uint32_t cursor = 0; (peer = ibway_set_next(&cache->peers, &cursor));)
        cache_drop_paths(cache, peer);
}

const struct cached_path *cache_next_keyed_path(const struct cache *cache, uint32_t *cursor,
                                                const struct peer **peer, struct path_key *key)
{
    const struct keyed_path *keyed = ibway_set_next(&cache->keyed_paths, cursor);

    if (!keyed)
        return NULL;
    *peer = keyed->peer;
    *key = keyed->key;
    return &keyed->path;
}

void cache_visit_keyed_paths(const struct cache *cache, uint32_t slices, uint32_t slice,
                             void (*visit)(void *context, const struct peer *peer,
                                           const struct path_key *key),
                             void *context)
{
    g_autoptr(GPtrArray) paths = ibway_set_slice(&cache->keyed_paths, slices, slice);

    for (unsigned i = 0; i < paths->len; i++) {
        const struct keyed_path *keyed = paths->pdata[i];

        visit(context, keyed->peer, &keyed->key);
    }
}

void cache_set_lid(struct cache *cache, struct peer *peer, uint16_t lid)
{
    if (peer->lid && cache_peer_at(cache, peer->lid) == peer)
        ibway_set_remove(&cache->lids, lid_hash(cache, peer->lid), peer);
    peer->lid = lid;
    if (lid && !peer->is_virtual && !cache_peer_at(cache, lid))
        ibway_set_add(&cache->lids, lid_hash(cache, lid), peer);
    cache_drop_paths(cache, peer);
}

void cache_name_by_lid(struct cache *cache, struct peer *peer)
{
    struct peer *holder = cache_peer_at(cache, peer->lid);

    g_assert(peer->lid);
    if (holder)
        ibway_set_remove(&cache->lids, lid_hash(cache, peer->lid), holder);
    ibway_set_add(&cache->lids, lid_hash(cache, peer->lid), peer);
}

void cache_remove_peer(struct cache *cache, struct peer *peer)
{
    cache->used_peers -= peer->used;
    cache_set_lid(cache, peer, 0);
    ibway_set_remove(&cache->peers, gid_hash(cache, &peer->gid), peer);
    free_peer(peer);
    g_assert(cache->used_peers <= cache->peers.size && cache->lids.size <= cache->peers.size);
}

void cache_remove_binding(struct cache *cache, struct binding *binding)
{
    struct ibway_addr addr = binding_addr(binding);

    cache->used_bindings -= binding->used;
    ibway_set_remove(&cache->bindings, ibway_hash_addr(cache->secret, &addr), binding);
    free_binding(binding);
    g_assert(cache->used_bindings <= cache->bindings.size);
}

void cache_remove_bindings(struct cache *cache, const struct peer *peer)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    struct binding *binding;

    for (uint32_t cursor = 0;
         found->len < peer->holders && (binding = ibway_set_next(&cache->bindings, &cursor));)
        if (binding->peer == peer)
            g_ptr_array_add(found, binding);
    for (unsigned i = 0; i < found->len; i++)
        cache_remove_binding(cache, found->pdata[i]);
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

void path_unpack(const struct cache *cache, const struct peer *peer, const struct path_key *key,
                 const struct cached_path *cached, struct ibway_path *path)
{
    *path = (struct ibway_path){
        .dgid = peer->gid,
        .sgid = cache->port->gids[key->source_index],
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

struct ibway_gid gid_on_subnet(const struct ibway_port_info *port, const struct ibway_gid *gid)
{
    if (port->ethernet || !port->gid_count || ibway_gid_prefix(gid) != LINK_LOCAL_PREFIX)
        return *gid;
    return ibway_gid_make(ibway_gid_prefix(&port->gids[0]), ibway_gid_guid(gid));
}

struct ibway_addr addr_on_subnet(const struct ibway_port_info *port, const struct ibway_addr *addr)
{
    if (addr->type != IBWAY_ADDR_GID)
        return *addr;

    struct ibway_gid given = ibway_addr_gid(addr), gid = gid_on_subnet(port, &given);

    return ibway_addr_of_gid(&gid);
}

bool cache_preloaded_gid(const struct cache *cache, const struct ibway_addr *addr,
                         struct ibway_gid *gid)
{
    const struct ibway_gid *given = preload_gid(cache->preload, addr, *cache->pkey);

    if (given)
        *gid = gid_on_subnet(cache->port, given);
    return given != NULL;
}

bool cache_preloaded_path(const struct cache *cache, const struct ibway_addr *target,
                          struct ibway_gid *dgid, struct cached_path *cached)
{
    const struct preloaded_path *given = preload_path(cache->preload, target);

    if (!given || given->slid != cache->port->lid)
        return false;
    *dgid = ibway_gid_make(ibway_gid_prefix(&cache->port->gids[0]), given->guid);
    *cached = (struct cached_path){
        .fetched_ns = MAX(given->read_ns, cache->up_ns),
        .hop_limit = cache->port->requires_grh, /* a route file has none, and 0 means no GRH */
        .origin = IBWAY_ORIGIN_PRELOAD,
        .dlid = given->dlid,
        .pkey = *cache->pkey,
        .sl = given->sl,
        .reversible = true,
        .mtu = given->mtu,
        .rate = given->rate,
        .packet_life = ibway_exactly(cache->port->subnet_timeout),
    };

    struct ibway_addr named = ibway_addr_of_gid(dgid);

    return target->type == IBWAY_ADDR_LID || ibway_addr_equal(target, &named);
}

bool binding_holds(const struct cache *cache, const struct binding *binding)
{
    if (binding->origin == IBWAY_ORIGIN_PRELOAD) {
        struct ibway_gid gid;

        return cache_preloaded_gid(cache, (const void *)binding->addr, &gid) &&
               ibway_gid_equal(&gid, &binding->peer->gid);
    }
    return binding->origin != IBWAY_ORIGIN_NONE && binding->heard_ns >= cache->moved_ns &&
           binding->lid == binding->peer->lid && binding->qpn == binding->peer->qpn;
}
