/* Keeps a run's outputs off its inputs: `run --trace a.scn b.scn` is an easy slip. */
#ifndef IBWAY_SIM_OUTPUTS_H
#define IBWAY_SIM_OUTPUTS_H

#include "sim/scenario/scenario.h"

/* Any of `outputs` may be NULL. `scenarios` ends in NULL. */
bool outputs_are_safe(const char *const *outputs, size_t count, struct scenario *const *scenarios,
                      GError **error);

#endif
