/* What lookup.c, which decides a lookup's next step, needs of waiter.c, which keeps it. */
#ifndef IBWAY_RESOLVER_WAITER_H
#define IBWAY_RESOLVER_WAITER_H

#include "engine/resolver/state.h"

struct waiter waiter_make(struct endpoint *ep, enum waiter_role role,
                          const struct ibway_addr *target);
bool waiter_has_room(const struct waiter *waiter);

/* Each of these takes the waiter over: the caller must not touch it again. */
void waiter_attach(struct waiter *waiter, struct query *query);
void waiter_finish(struct waiter *waiter, struct ibway_answer *answer);
void waiter_fail(struct waiter *waiter, enum ibway_cause cause);
/* Answers from the cache, or waits for the first thing that is missing. It ends no query. */
void lookup_advance(struct waiter *waiter);

#endif
