/* The figures of one scenario in each mode, as a table for a terminal or for the report. */
#ifndef IBWAY_SIM_REPORT_COMPARISON_H
#define IBWAY_SIM_REPORT_COMPARISON_H

#include "sim/record/journal.h"

enum compared_mode { MODE_NONE, MODE_SA, MODE_AUTO, MODE_COUNT };

/* The key of each mode in JSON, which for a daemon is also its `route_prot`. */
extern const char *const mode_keys[MODE_COUNT];

struct mode_table *comparison_new(void);
void comparison_free(struct mode_table *comparison);

/* Takes the figures of a finished run. Every mode must have the same labels. */
void comparison_take(struct mode_table *comparison, enum compared_mode mode,
                     const struct journal *journal);
void comparison_print(const struct mode_table *comparison, FILE *out);
void comparison_add_to_page(const struct mode_table *comparison, GString *page);

#endif
