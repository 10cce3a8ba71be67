/* Joins sim/connect to a run. */
#ifndef IBWAY_SIM_RUN_CONNECTIONS_H
#define IBWAY_SIM_RUN_CONNECTIONS_H

#include "sim/record/requests.h"
#include "sim/run/run.h"

void run_open_connections(struct run *run);
bool run_connection_statement(struct run *run, const struct statement *statement, GError **error);
/* Passes on the answer to a connect's lookup. */
void run_connection_resolved(struct run *run, const struct request *lookup,
                             enum ibway_status status, const struct ibway_path *path);

#endif
