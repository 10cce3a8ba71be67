/* Big-endian fields at any alignment, for the wire codecs. */
#ifndef IBWAY_BYTES_H
#define IBWAY_BYTES_H

#include <stdint.h>

static inline uint16_t ibway_get16(const uint8_t *at)
{
    return (uint16_t)(at[0] << 8 | at[1]);
}

static inline uint32_t ibway_get32(const uint8_t *at)
{
    return (uint32_t)ibway_get16(at) << 16 | ibway_get16(at + 2);
}

static inline uint64_t ibway_get64(const uint8_t *at)
{
    return (uint64_t)ibway_get32(at) << 32 | ibway_get32(at + 4);
}

static inline void ibway_put16(uint8_t *at, uint16_t value)
{
    at[0] = (uint8_t)(value >> 8);
    at[1] = (uint8_t)value;
}

static inline void ibway_put32(uint8_t *at, uint32_t value)
{
    ibway_put16(at, (uint16_t)(value >> 16));
    ibway_put16(at + 2, (uint16_t)value);
}

static inline void ibway_put64(uint8_t *at, uint64_t value)
{
    ibway_put32(at, (uint32_t)(value >> 32));
    ibway_put32(at + 4, (uint32_t)value);
}

#endif
