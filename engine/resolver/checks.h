/*
 * Checks through the SA, for peers that cannot confirm themselves. Where a site sets `verify_rate`,
 * those past the rate wait in a queue, oldest first, and none is dropped.
 */
#ifndef IBWAY_RESOLVER_CHECKS_H
#define IBWAY_RESOLVER_CHECKS_H

#include "engine/cache/cache.h"
#include "engine/query/context.h"

struct endpoint;

/* One for each port. With only `context` set, it is empty. */
struct checks {
    struct context *context;
    GQueue queue;
    uint64_t next_ns; /* when the rate next allows one */
    struct ibway_timer timer;
};

bool checks_may_start(const struct checks *checks);
/* Counts one against the rate. */
void checks_start(struct checks *checks);
/* Has the SA asked about a peer's path, in the background, as soon as the rate allows. */
void checks_add(struct checks *checks, struct endpoint *ep, struct peer *peer,
                const struct path_key *key);
/* For TIMER_CHECKS, and for new options. */
void checks_run(struct checks *checks);
/* Drops an endpoint's checks. Each peer is queued again when it is next used. */
void checks_forget(struct checks *checks, struct endpoint *ep);

#endif
