/* Tells a run's faults from its recoveries, and pairs them into outages. */
#ifndef IBWAY_SIM_REPORT_INCIDENTS_H
#define IBWAY_SIM_REPORT_INCIDENTS_H

#include "sim/scenario/scenario.h"

enum incident_kind {
    INCIDENT_CHANGE,   /* it happens at an instant */
    INCIDENT_OUTAGE,   /* it lasts until a recovery */
    INCIDENT_RECOVERY, /* it ends an outage, or would */
};

/* A statement that changed the fabric or a daemon, and the joins that followed before the next. */
struct incident {
    const struct statement *statement;
    enum incident_kind kind;
    uint64_t until_ns; /* an outage's end; IBWAY_NEVER if it has none */
    uint64_t joins;
    uint64_t last_join_ns;
};

/* Appends to an array of them, and ends the outages that the statement mends. */
void incidents_add(GArray *incidents, const struct statement *statement);

#endif
