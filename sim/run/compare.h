/* `run --compare`: one scenario with no daemons, and with each way of finding paths. */
#ifndef IBWAY_SIM_RUN_COMPARE_H
#define IBWAY_SIM_RUN_COMPARE_H

#include "sim/report/comparison.h"

#include <jansson.h>

/*
 * Runs the scenario in every mode, heeding none of its expectations. Fills in the comparison, and
 * returns the same as the JSON object `compare`; NULL only for bad input.
 */
json_t *compare_modes(const struct scenario *scenario, bool show_progress,
                      struct mode_table *comparison, GError **error);

#endif
