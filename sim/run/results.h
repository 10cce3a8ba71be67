/* Prints a run that has finished. */
#ifndef IBWAY_SIM_RUN_RESULTS_H
#define IBWAY_SIM_RUN_RESULTS_H

#include "sim/run/run.h"

#include <jansson.h>

/* An object with the run's `sa` and `labels`. */
json_t *run_load_json(const struct run *run);
/* `compared`, unless NULL, becomes the key `compare`. */
void run_print_json(const struct run *run, json_t *compared, FILE *out);
void run_print_summary(const struct run *run, FILE *out);
void run_print_failures(const struct run *run, FILE *out);

#endif
