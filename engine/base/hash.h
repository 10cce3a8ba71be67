/*
 * A keyed hash, for tables whose keys a client or a peer chooses. Without the key nobody can pick
 * names that collide. It is SipHash-1-3, and gives the same values on every machine.
 */
#ifndef IBWAY_BASE_HASH_H
#define IBWAY_BASE_HASH_H

#include <ibway/types.h>

IBWAY_BEGIN_DECLS

struct ibway_hash_key {
    uint64_t words[2];
};

uint64_t ibway_hash(const struct ibway_hash_key *key, const void *bytes, size_t size);
/* Equal addresses hash alike. It reads nothing past the address's length. */
uint64_t ibway_hash_addr(const struct ibway_hash_key *key, const struct ibway_addr *addr);

IBWAY_END_DECLS

#endif
