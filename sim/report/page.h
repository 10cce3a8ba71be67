/* Lays out a run's section of the report. */
#ifndef IBWAY_SIM_REPORT_PAGE_H
#define IBWAY_SIM_REPORT_PAGE_H

#include "sim/report/record.h"

/* The comparison may be NULL. */
void page_add_section(GString *page, const struct report *report,
                      const struct mode_table *comparison);

#endif
