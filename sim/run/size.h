/* Judges a scenario's size before it runs. */
#ifndef IBWAY_SIM_RUN_SIZE_H
#define IBWAY_SIM_RUN_SIZE_H

#include "sim/scenario/scenario.h"

bool run_is_lazy(const struct scenario *scenario);
/* Refuses, with the estimate, a scenario that would need more memory than this. */
bool run_fits(const struct scenario *scenario, uint64_t max_bytes, GError **error);

#endif
