/* Performs an `expect` line. One that is false adds a failure to the journal. */
#ifndef IBWAY_SIM_RUN_EXPECT_H
#define IBWAY_SIM_RUN_EXPECT_H

#include "sim/run/run.h"

void run_expect(struct run *run, const struct statement *statement);

#endif
