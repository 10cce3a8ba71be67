/* Seeded randomness and hashing that give the same values on every machine and compiler. */
#ifndef IBWAY_RANDOM_H
#define IBWAY_RANDOM_H

#include <stdint.h>

/* Folds a value into a hash, with SplitMix64's finalizer. Not cryptographic. */
static inline uint64_t ibway_mix(uint64_t hash, uint64_t value)
{
    uint64_t x = (hash ^ value) + UINT64_C(0x9e3779b97f4a7c15) + (hash << 6);

    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

/* Start as { .seed = N }. Never draw twice in one expression: the order would be the compiler's. */
struct ibway_random {
    uint64_t seed;
    uint64_t draws;
};

static inline uint64_t ibway_random_next(struct ibway_random *random)
{
    return ibway_mix(ibway_mix(0, random->seed), ++random->draws);
}

/* From 0 to bound - 1; 0 if the bound is 0. */
static inline uint64_t ibway_random_below(struct ibway_random *random, uint64_t bound)
{
    return bound ? ibway_random_next(random) % bound : 0;
}

#endif
