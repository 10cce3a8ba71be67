/* Counting: each endpoint has its own counters, which also add to the resolver's totals. */
#ifndef IBWAY_BASE_TALLY_H
#define IBWAY_BASE_TALLY_H

#include "engine/base/counters.h"
#include "engine/base/probes.h"

#include <stdint.h>

struct totals {
    uint64_t counters[IBWAY_COUNTER_COUNT];
    uint64_t probes[PROBE_COUNT];
};

struct tally {
    struct totals *totals;
    uint64_t counters[IBWAY_COUNTER_COUNT];
};

static inline void tally_add(struct tally *tally, enum ibway_counter counter)
{
    tally->counters[counter]++;
    tally->totals->counters[counter]++;
}

static inline void tally_probe(struct tally *tally, enum probe which)
{
    tally->totals->probes[which]++;
}

#endif
