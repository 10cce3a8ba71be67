/* Puts the codes of MTUs, rates and packet lifetimes in order. */
#include "sim/fabric/scales.h"

#include <ibway/types.h>

#define FIRST_FDR_RATE_CODE 11

uint32_t scale_value(enum scale scale, uint8_t code)
{
    /* The rates before FDR count the 8b/10b coding, so that "60 Gb/s" carries less than "56". */
    if (scale == SCALE_RATE)
        return ibway_rate_mbps(code) * (code < FIRST_FDR_RATE_CODE ? 4 : 5);
    return scale == SCALE_MTU ? ibway_mtu_bytes(code) : code;
}

uint8_t scale_below(enum scale scale, uint8_t code)
{
    uint8_t best = 0;

    for (uint8_t other = 1; other < 64; other++)
        if (scale_value(scale, other) < scale_value(scale, code) &&
            scale_value(scale, other) > scale_value(scale, best))
            best = other;
    return best;
}
