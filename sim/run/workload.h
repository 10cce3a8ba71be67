/* The simulated clients: they issue a label's requests to the daemons, and take the answers. */
#ifndef IBWAY_SIM_WORKLOAD_H
#define IBWAY_SIM_WORKLOAD_H

#include "sim/record/requests.h"
#include "sim/run/daemon.h"

IBWAY_BEGIN_DECLS

/* Lays out the requests of a statement with hosts, targets and a label, and issues none. */
struct workload *workload_prepare(struct run *run, const struct statement *statement,
                                  uint32_t repeat);
void workload_resolve(struct run *run, const struct statement *statement);
/* False if there is no daemon to ask, which completes the request. */
bool workload_issue(struct run *run, struct request *request);
void workload_on_answer(struct daemon *daemon, const struct ibway_answer *answer);

IBWAY_END_DECLS

#endif
