/* SipHash, by Aumasson and Bernstein, with one round for each word and three at the end. */
#include "engine/base/hash.h"

#include <glib.h>
#include <string.h>

static inline uint64_t rotate(uint64_t x, int bits)
{
    return x << bits | x >> (64 - bits);
}

static inline void sip_round(uint64_t v[4])
{
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[0] = rotate(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[2] = rotate(v[2], 32);
}

static inline void absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    sip_round(v);
    v[0] ^= word;
}

uint64_t ibway_hash(const struct ibway_hash_key *key, const void *bytes, size_t size)
{
    uint64_t v[4] = {key->words[0] ^ 0x736f6d6570736575, key->words[1] ^ 0x646f72616e646f6d,
                     key->words[0] ^ 0x6c7967656e657261, key->words[1] ^ 0x7465646279746573};
    const uint8_t *next = bytes;
    uint64_t word, last = (uint64_t)size << 56;

    for (; size >= sizeof(word); size -= sizeof(word), next += sizeof(word)) {
        memcpy(&word, next, sizeof(word));
        absorb(v, GUINT64_FROM_LE(word));
    }
    while (size-- > 0)
        last |= (uint64_t)next[size] << 8 * size;
    absorb(v, last);
    v[2] ^= 0xff;
    sip_round(v);
    sip_round(v);
    sip_round(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

uint64_t ibway_hash_addr(const struct ibway_hash_key *key, const struct ibway_addr *addr)
{
    uint8_t lower[IBWAY_ADDR_SIZE];

    if (addr->type != IBWAY_ADDR_NAME)
        return ibway_hash(key, addr->bytes, addr->length);
    for (size_t i = 0; i < addr->length; i++)
        lower[i] = addr->bytes[i] | (addr->bytes[i] >= 'A' && addr->bytes[i] <= 'Z' ? 0x20 : 0);
    return ibway_hash(key, lower, addr->length);
}
