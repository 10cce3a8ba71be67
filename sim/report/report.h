/* Records a run, and writes it as one HTML page that needs nothing else. */
#ifndef IBWAY_SIM_REPORT_H
#define IBWAY_SIM_REPORT_H

#include "sim/report/comparison.h"

/* Before the run starts. It taps the fabric for the SA's load and for packets of every kind. */
struct report *report_new(const struct journal *journal);
/* Each timed statement, of any type, just before it is performed. */
void report_statement(struct report *report, const struct statement *statement);
/*
 * At the end of the run: adds its section to `sections`, and frees the report and its tap. The
 * comparison may be NULL.
 */
void report_finish(struct report *report, const struct mode_table *comparison, GString *sections);
/* Writes the sections of one or more runs as a page. False, with an INPUT_ERROR, if it cannot. */
bool report_save(const GString *sections, const char *path, GError **error);

#endif
