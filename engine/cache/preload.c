/* The tables of preloaded addresses and paths. */
#include "engine/cache/preload.h"

#include <glib.h>
#include <string.h>

/* Freeing this many takes about a millisecond. */
enum { PIECE = 8192 };

struct preloaded_address {
    struct ibway_gid gid;
    uint16_t pkey;
    uint8_t addr[]; /* a struct ibway_addr, cut off at its length */
};

struct address_key {
    const struct ibway_addr *addr;
    uint16_t pkey;
};

static bool has_address(const void *entry, const void *wanted)
{
    const struct preloaded_address *address = entry;
    const struct address_key *key = wanted;

    return address->pkey == key->pkey && ibway_addr_equal((const void *)address->addr, key->addr);
}

static bool has_guid(const void *path, const void *guid)
{
    return ((const struct preloaded_path *)path)->guid == *(const uint64_t *)guid;
}

static bool has_lid(const void *path, const void *lid)
{
    return ((const struct preloaded_path *)path)->dlid == *(const uint64_t *)lid;
}

static uint64_t number_hash(const struct preload *preload, uint64_t number)
{
    return ibway_hash(preload->secret, &number, sizeof(number));
}

static unsigned shard_of(uint64_t hash)
{
    return (unsigned)(hash >> 32) % PRELOAD_SHARDS;
}

static bool is_empty(const struct preload_reading *reading)
{
    return !reading->address_count && !reading->paths_by_lid.size;
}

void preload_end(struct preload *preload)
{
    struct preload_reading **last = &preload->garbage;

    if (is_empty(&preload->previous))
        return;
    while (*last)
        last = &(*last)->next;
    *last = g_memdup2(&preload->previous, sizeof(preload->previous));
    preload->previous = (struct preload_reading){0};
}

/* A reading that was never ended is dropped, and the last whole one goes on counting. */
void preload_begin(struct preload *preload)
{
    struct preload_reading whole = preload->previous;

    preload->previous = preload->latest;
    preload->latest = (struct preload_reading){0};
    if (!is_empty(&whole)) {
        preload_end(preload);
        preload->previous = whole;
    }
}

static void clear_paths(struct preload_reading *reading)
{
    ibway_set_clear(&reading->paths, NULL);
    ibway_set_clear(&reading->paths_by_lid, g_free);
}

bool preload_collect(struct preload *preload)
{
    struct preload_reading *old = preload->garbage;

    if (!old)
        return false;
    for (int freed = 0; old->addresses && preload->garbage_shard < PRELOAD_SHARDS; freed++) {
        if (freed == PIECE)
            return true;

        struct ibway_set *shard = &old->addresses[preload->garbage_shard];
        void *address = ibway_set_next(shard, &preload->garbage_cursor);

        if (address) {
            g_free(address);
            continue;
        }
        ibway_set_clear(shard, NULL);
        preload->garbage_cursor = 0;
        preload->garbage_shard++;
    }
    clear_paths(old);
    preload->garbage_shard = 0;
    preload->garbage = old->next;
    g_free(old->addresses);
    g_free(old);
    return preload->garbage != NULL;
}

void preload_destroy(struct preload *preload)
{
    preload_begin(preload);
    preload_end(preload);
    while (preload_collect(preload))
        continue;
}

void preload_add_address(struct preload *preload, const struct ibway_addr *addr, uint16_t pkey,
                         const struct ibway_gid *gid)
{
    if (!preload->latest.addresses)
        preload->latest.addresses = g_new0(struct ibway_set, PRELOAD_SHARDS);

    struct address_key key = {addr, pkey ? pkey | IBWAY_PKEY_FULL : 0};
    uint64_t hash = ibway_hash_addr(preload->secret, addr);
    struct ibway_set *shard = &preload->latest.addresses[shard_of(hash)];
    struct preloaded_address *address = ibway_set_find(shard, hash, has_address, &key);

    if (!address) {
        size_t size = offsetof(struct ibway_addr, bytes) + addr->length;

        address = g_malloc(offsetof(struct preloaded_address, addr) + size);
        address->pkey = key.pkey;
        memcpy(address->addr, addr, size);
        ibway_set_add(shard, hash, address);
        preload->latest.address_count++;
    }
    address->gid = *gid;
}

/* Of a port's several LIDs, the first in the file is the one that its GID leads to. */
void preload_add_path(struct preload *preload, const struct ibway_path *path, uint64_t now_ns)
{
    struct preload_reading *reading = &preload->latest;
    uint64_t guid = ibway_gid_guid(&path->dgid), lid = path->dlid;
    struct preloaded_path *stored =
        ibway_set_find(&reading->paths_by_lid, number_hash(preload, lid), has_lid, &lid);

    if (!lid || lid > IBWAY_MAX_UNICAST_LID)
        return;
    if (!stored) {
        stored = g_new(struct preloaded_path, 1);
        ibway_set_add(&reading->paths_by_lid, number_hash(preload, lid), stored);
    } else if (ibway_set_find(&reading->paths, number_hash(preload, stored->guid), has_guid,
                              &stored->guid) == stored) {
        ibway_set_remove(&reading->paths, number_hash(preload, stored->guid), stored);
    }
    *stored = (struct preloaded_path){guid,     now_ns,    path->slid, path->dlid,
                                      path->sl, path->mtu, path->rate};
    if (!ibway_set_find(&reading->paths, number_hash(preload, guid), has_guid, &guid))
        ibway_set_add(&reading->paths, number_hash(preload, guid), stored);
}

const struct ibway_gid *preload_gid(const struct preload *preload, const struct ibway_addr *addr,
                                    uint16_t pkey)
{
    const struct address_key keys[] = {{addr, pkey | IBWAY_PKEY_FULL}, {addr, 0}};
    uint64_t hash = ibway_hash_addr(preload->secret, addr);
    const struct ibway_set *sets[] = {preload->latest.addresses, preload->previous.addresses};

    for (size_t s = 0; s < G_N_ELEMENTS(sets); s++) {
        for (size_t k = 0; sets[s] && k < G_N_ELEMENTS(keys); k++) {
            const struct preloaded_address *address =
                ibway_set_find(&sets[s][shard_of(hash)], hash, has_address, &keys[k]);

            if (address)
                return &address->gid;
        }
    }
    return NULL;
}

static const struct preloaded_path *find_path(const struct preload *preload,
                                              const struct preload_reading *reading,
                                              const struct ibway_addr *target)
{
    struct ibway_gid gid = ibway_addr_gid(target);
    uint64_t guid = ibway_gid_guid(&gid), lid = ibway_addr_lid(target);

    if (target->type == IBWAY_ADDR_LID)
        return ibway_set_find(&reading->paths_by_lid, number_hash(preload, lid), has_lid, &lid);
    return ibway_set_find(&reading->paths, number_hash(preload, guid), has_guid, &guid);
}

const struct preloaded_path *preload_path(const struct preload *preload,
                                          const struct ibway_addr *target)
{
    const struct preloaded_path *path = find_path(preload, &preload->latest, target);

    return path ? path : find_path(preload, &preload->previous, target);
}

void preload_visit(const struct preload *preload, const struct preload_reading *reading,
                   void (*path)(void *context, const struct ibway_path *path, uint64_t read_ns),
                   void (*address)(void *context, const struct ibway_addr *addr, uint16_t pkey,
                                   const struct ibway_gid *gid),
                   void *context)
{
    const struct preloaded_address *named;
    const struct preloaded_path *stored;

    /* The LID that a GID leads to comes before that port's others. */
    for (int first = 1; first >= 0; first--) {
        for (uint32_t cursor = 0; (stored = ibway_set_next(&reading->paths_by_lid, &cursor));) {
            struct ibway_path line = {.dgid = ibway_gid_make(0, stored->guid),
                                      .dlid = stored->dlid,
                                      .slid = stored->slid,
                                      .sl = stored->sl,
                                      .mtu = stored->mtu,
                                      .rate = stored->rate};
            struct ibway_addr gid = ibway_addr_of_gid(&line.dgid);

            if ((find_path(preload, reading, &gid) == stored) == first)
                path(context, &line, stored->read_ns);
        }
    }
    for (unsigned i = 0; reading->addresses && i < PRELOAD_SHARDS; i++) {
        const struct ibway_set *shard = &reading->addresses[i];

        for (uint32_t cursor = 0; (named = ibway_set_next(shard, &cursor));) {
            const struct ibway_addr *cut = (const void *)named->addr;
            struct ibway_addr addr = {0};

            memcpy(&addr, cut, offsetof(struct ibway_addr, bytes) + cut->length);
            address(context, &addr, named->pkey, &named->gid);
        }
    }
}
