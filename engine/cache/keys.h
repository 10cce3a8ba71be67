/* The keys by which paths, queries and remembered failures are found. */
#ifndef IBWAY_CACHE_KEYS_H
#define IBWAY_CACHE_KEYS_H

#include "engine/base/hash.h"
#include "engine/base/set.h"

/* What tells two paths to one peer apart. Nearly all paths have the plain key, all zero. */
struct path_key {
    uint64_t service_id;
    uint16_t qos_class;
    uint16_t source_index; /* in the port's table of GIDs */
    uint8_t traffic_class;
    uint8_t source_bits; /* the LIDs' low bits, where the LMC is not 0 */
    uint8_t target_bits;
};

bool path_key_equal(const struct path_key *a, const struct path_key *b);
bool path_key_is_plain(const struct path_key *key);
/* Folds a path key into the hash of its destination. */
uint64_t path_key_hash(const struct ibway_hash_key *secret, uint64_t hash,
                       const struct path_key *key);

/* A question about one destination. Each table of these numbers its own kinds. */
struct question {
    struct path_key path;
    struct ibway_addr addr;
    uint8_t kind;
};

/* NULL stands for no address, and for the plain key. */
struct question question_of(uint8_t kind, const struct ibway_addr *addr,
                            const struct path_key *path);

/* A set of structures that begin with a struct question. With only `secret` set, it is empty. */
struct questions {
    const struct ibway_hash_key *secret;
    struct ibway_set set;
};

void *questions_find(const struct questions *questions, const struct question *key);
void questions_add(struct questions *questions, struct question *entry);
void questions_remove(struct questions *questions, const struct question *entry);

#endif
