/* Records a run, and writes it as one HTML page that needs nothing else. */
#ifndef IBWAY_SIM_REPORT_H
#define IBWAY_SIM_REPORT_H

#include "sim/scenario/scenario.h"

enum request_outcome { REQUEST_OK, REQUEST_STALE, REQUEST_FAILED };

/* Before the run starts. It taps the fabric for the SA's load and for packets of every kind. */
struct report *report_new(const struct scenario *scenario, struct fabric *fabric);
/* Each timed statement, of any type, just before it is performed. */
void report_statement(struct report *report, const struct statement *statement);
/* Each lookup or connection, at the moment that it completes. */
void report_request(struct report *report, uint32_t label, uint64_t latency_ns,
                    enum request_outcome outcome);
/* A false expectation, or a checker's complaint. */
void report_failure(struct report *report, const char *text);
/* At the end of the run: adds its section to `sections`, and frees the report and its tap. */
void report_finish(struct report *report, GString *sections);
/* Writes the sections of one or more runs as a page. False, with an INPUT_ERROR, if it cannot. */
bool report_save(const GString *sections, const char *path, GError **error);

#endif
