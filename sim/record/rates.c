/* Counts answers by their rate. */
#include "sim/record/rates.h"

#include <stdlib.h>

static int compare_tallies(const void *a, const void *b)
{
    const struct rate_tally *x = a, *y = b;

    return (x->mbps > y->mbps) - (x->mbps < y->mbps);
}

struct rates rates_of(const struct workload *workloads, uint32_t count)
{
    uint64_t by_code[RATE_CODES] = {0};
    struct rates rates = {0};

    for (uint32_t label = 0; label < count; label++) {
        for (uint64_t i = 0; i < workloads[label].count; i++) {
            const struct request *request = &workloads[label].requests[i];

            by_code[request->path[PATH_RATE] % RATE_CODES] += request->outcome == OUTCOME_OK;
        }
    }
    for (uint8_t code = 0; code < RATE_CODES; code++)
        if (by_code[code] && ibway_rate_mbps(code))
            rates.tallies[rates.count++] =
                (struct rate_tally){ibway_rate_mbps(code), by_code[code]};
    qsort(rates.tallies, rates.count, sizeof(*rates.tallies), compare_tallies);
    return rates;
}
