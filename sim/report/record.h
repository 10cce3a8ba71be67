/* What the recorder keeps of a run, for the page to draw. */
#ifndef IBWAY_SIM_RECORD_H
#define IBWAY_SIM_RECORD_H

#include "sim/report/report.h"

#define RECORD_SLICES 4096

/* Sums, but for the last two, which are peaks. */
enum measure {
    MEASURE_SA_BUSY_NS,
    MEASURE_SA_REQUESTS,
    MEASURE_SA_DROPPED,
    MEASURE_SUCCEEDED,
    MEASURE_FAILED,
    MEASURE_SA_QUEUED,
    MEASURE_SA_WAIT_NS,
    MEASURE_COUNT,
};

struct slice {
    uint64_t values[MEASURE_COUNT];
};

struct label_record {
    GArray *latencies; /* of uint64_t */
    uint64_t outcomes[REQUEST_FAILED + 1];
    uint64_t started_ns;
    uint64_t ended_ns;
    bool started;
};

/* A statement that changed the fabric or a daemon, and the joins that followed before the next. */
struct incident {
    const struct statement *statement;
    uint64_t joins;
    uint64_t last_join_ns;
};

struct report {
    const struct scenario *scenario;
    struct fabric *fabric;
    uint64_t origin_ns; /* the time of the first statement: the hosts' boot is left out */
    uint64_t active_ns; /* the time of the last statement that did something, or the last answer */
    uint64_t slice_ns;  /* doubles whenever the slices run out */
    struct slice slices[RECORD_SLICES];
    struct sa_stats seen;
    uint64_t seen_ns;
    struct label_record *labels;
    GArray *incidents;
    GPtrArray *failures;
    uint64_t failure_count;
    uint64_t sent[PACKET_KIND_COUNT];
    uint64_t dropped[PACKET_KIND_COUNT];
};

void slice_merge(struct slice *into, const struct slice *from);
void page_add_section(GString *page, struct report *report);

#endif
