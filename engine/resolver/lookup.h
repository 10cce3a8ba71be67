/* Taking the step that the state machine chooses for a lookup. */
#ifndef IBWAY_RESOLVER_LOOKUP_H
#define IBWAY_RESOLVER_LOOKUP_H

#include "engine/resolver/waiter.h"

/* Answers, or waits for the first thing that is missing. It takes the waiter over, and ends no
 * query. */
void lookup_advance(struct waiter *waiter);
/* Fails a lookup, unless the cause is one partition's and it may try another. */
void lookup_fail(struct waiter *waiter, enum ibway_cause cause, enum ibway_status status);
/* Passes a program's own question to the SA, and takes the waiter over. */
void lookup_ask_directly(struct waiter *waiter, const struct ibway_path *fields);

#endif
