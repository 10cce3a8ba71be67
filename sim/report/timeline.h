/* The report's timeline: a row for each label, fault and recovery. */
#ifndef IBWAY_SIM_REPORT_TIMELINE_H
#define IBWAY_SIM_REPORT_TIMELINE_H

#include "sim/report/chart.h"
#include "sim/report/record.h"

#define TIMELINE_MAX_ROWS 24

void timeline_add(GString *page, const struct report *report, const struct time_axis *axis);

#endif
