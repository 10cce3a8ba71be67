/* What the recorder keeps of a run, for the page to draw. */
#ifndef IBWAY_SIM_RECORD_H
#define IBWAY_SIM_RECORD_H

#include "sim/record/requests.h"
#include "sim/report/incidents.h"
#include "sim/report/report.h"

#define RECORD_SLICES 4096

/* Sums, but for the last two, which are peaks. */
enum measure {
    MEASURE_SA_BUSY_NS,
    MEASURE_SA_REQUESTS,
    MEASURE_SA_DROPPED,
    MEASURE_SUCCEEDED, /* each request is in one of these four */
    MEASURE_UNVERIFIED,
    MEASURE_STALE,
    MEASURE_FAILED,
    MEASURE_SA_QUEUED,
    MEASURE_SA_WAIT_NS,
    MEASURE_COUNT,
};

struct slice {
    uint64_t values[MEASURE_COUNT];
};

struct report {
    const struct journal *journal;
    struct fabric *fabric;
    uint64_t origin_ns; /* the time of the first statement: the hosts' boot is left out */
    uint64_t active_ns; /* the time of the last statement that did something, or the last answer */
    uint64_t slice_ns;  /* doubles whenever the slices run out */
    struct slice slices[RECORD_SLICES];
    struct sa_stats seen;
    uint64_t seen_ns;
    struct workload_totals *totals; /* by label, once the run has ended */
    GArray *incidents;
    uint64_t sent[PACKET_KIND_COUNT];
    uint64_t dropped[PACKET_KIND_COUNT];
};

static inline void slice_merge(struct slice *into, const struct slice *from)
{
    for (int i = 0; i < MEASURE_COUNT; i++)
        into->values[i] = i >= MEASURE_SA_QUEUED ? MAX(into->values[i], from->values[i])
                                                 : into->values[i] + from->values[i];
}

#endif
