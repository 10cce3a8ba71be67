/* The parts of a report that say in words and counts what happened, and under which settings. */
#ifndef IBWAY_SIM_REPORT_STORY_H
#define IBWAY_SIM_REPORT_STORY_H

#include "sim/report/record.h"

/* The headline, a sentence for each label and outage, and the main figures. */
void story_add_lead(GString *page, const struct report *report, const struct slice *total);
/* Failures by cause, by the host that asked and by the host that was asked for. */
void story_add_failures(GString *page, const struct journal *journal);
/* Each label's answers by their rate. It adds nothing if all have the same. */
void story_add_rates(GString *page, const struct journal *journal);
void story_add_settings(GString *page, const struct journal *journal);

#endif
