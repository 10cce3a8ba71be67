/* Comparing and hashing keys. */
#include "engine/cache/keys.h"

#include "engine/base/random.h"

bool path_key_equal(const struct path_key *a, const struct path_key *b)
{
    return a->service_id == b->service_id && a->qos_class == b->qos_class &&
           a->traffic_class == b->traffic_class && a->source_bits == b->source_bits &&
           a->target_bits == b->target_bits;
}

bool path_key_is_plain(const struct path_key *key)
{
    return path_key_equal(key, &(struct path_key){0});
}

uint32_t path_key_hash(const struct path_key *key)
{
    return (uint32_t)ibway_mix(key->service_id,
                               (uint64_t)key->qos_class << 24 | (uint64_t)key->traffic_class << 16 |
                                   (uint64_t)key->source_bits << 8 | key->target_bits);
}

struct question question_of(uint8_t kind, const struct ibway_addr *addr,
                            const struct path_key *path)
{
    struct question key = {.kind = kind};

    if (addr)
        key.addr = *addr;
    if (path)
        key.path = *path;
    return key;
}

static guint key_hash(gconstpointer entry)
{
    const struct question *key = entry;

    return (ibway_addr_hash(&key->addr) ^ path_key_hash(&key->path)) + key->kind;
}

static gboolean key_equal(gconstpointer first, gconstpointer second)
{
    const struct question *a = first, *b = second;

    return a->kind == b->kind && ibway_addr_equal(&a->addr, &b->addr) &&
           path_key_equal(&a->path, &b->path);
}

GHashTable *question_table_new(GDestroyNotify free_entry)
{
    return g_hash_table_new_full(key_hash, key_equal, free_entry, NULL);
}
