/* How many answers had each rate, which is where a degraded link shows. */
#ifndef IBWAY_SIM_RECORD_RATES_H
#define IBWAY_SIM_RECORD_RATES_H

#include "sim/record/requests.h"

#define RATE_CODES 64

/* Only the rates that some answer had are listed, the slowest first. */
struct rates {
    size_t count;
    struct rate_tally {
        uint32_t mbps;
        uint64_t paths;
    } tallies[RATE_CODES];
};

/* Counts the answers of `count` labels together. */
struct rates rates_of(const struct workload *workloads, uint32_t count);

#endif
