/* Prints a run that has finished. */
#ifndef IBWAY_SIM_RUN_RESULTS_H
#define IBWAY_SIM_RUN_RESULTS_H

#include "sim/run/run.h"

void run_print_json(const struct run *run, FILE *out);
void run_print_summary(const struct run *run, FILE *out);
void run_print_failures(const struct run *run, FILE *out);

#endif
