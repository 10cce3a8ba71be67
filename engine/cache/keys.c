/* Comparing and hashing keys. */
#include "engine/cache/keys.h"

#include <glib.h>

bool path_key_equal(const struct path_key *a, const struct path_key *b)
{
    return a->service_id == b->service_id && a->qos_class == b->qos_class &&
           a->traffic_class == b->traffic_class && a->source_bits == b->source_bits &&
           a->target_bits == b->target_bits && a->source_index == b->source_index;
}

bool path_key_is_plain(const struct path_key *key)
{
    return path_key_equal(key, &(struct path_key){0});
}

uint64_t path_key_hash(const struct ibway_hash_key *secret, uint64_t hash,
                       const struct path_key *key)
{
    if (path_key_is_plain(key))
        return hash;

    uint64_t words[] = {hash, key->service_id,
                        (uint64_t)key->source_index << 40 | (uint64_t)key->qos_class << 24 |
                            (uint64_t)key->traffic_class << 16 | (uint64_t)key->source_bits << 8 |
                            key->target_bits};

    return ibway_hash(secret, words, sizeof(words));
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

static uint64_t hash_of(const struct questions *questions, const struct question *key)
{
    uint64_t hash = ibway_hash_addr(questions->secret, &key->addr) + key->kind;

    return path_key_hash(questions->secret, hash, &key->path);
}

static bool same_question(const void *first, const void *second)
{
    const struct question *a = first, *b = second;

    return a->kind == b->kind && ibway_addr_equal(&a->addr, &b->addr) &&
           path_key_equal(&a->path, &b->path);
}

void *questions_find(const struct questions *questions, const struct question *key)
{
    if (!questions->set.size)
        return NULL;
    return ibway_set_find(&questions->set, hash_of(questions, key), same_question, key);
}

void questions_add(struct questions *questions, struct question *entry)
{
    uint64_t hash = hash_of(questions, entry);

    g_assert(!ibway_set_find(&questions->set, hash, same_question, entry));
    ibway_set_add(&questions->set, hash, entry);
}

void questions_remove(struct questions *questions, const struct question *entry)
{
    ibway_set_remove(&questions->set, hash_of(questions, entry), entry);
}
