/*
 * Hosts with no daemon, as `run --compare` measures against: each lookup is one query to the SA.
 *
 * They are given every advantage. An address leads to its GID at once and for nothing, a query is
 * sent again only if it is no longer in the SA's queue, and a lookup waits as long as a daemon's.
 */
#ifndef IBWAY_SIM_RUN_DIRECT_H
#define IBWAY_SIM_RUN_DIRECT_H

#include "sim/run/run.h"

struct direct *direct_new(struct run *run);
/* Takes NULL too. Call it before the fabric is freed. */
void direct_free(struct direct *direct);
/* The run's `on_answer` gets the one answer, never from within this call. */
void direct_lookup(struct direct *direct, const struct fabric_host *host,
                   const struct ibway_lookup *lookup);
/* By when every lookup so far will have been answered. */
uint64_t direct_last_deadline(const struct direct *direct);

#endif
