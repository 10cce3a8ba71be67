/*
 * Telling a slow SA from a lost packet or an absent SA. A resend into a long queue only lengthens
 * it, so each wait follows what is known of the queue. docs/resolver.md lists the waits.
 */
#ifndef IBWAY_QUERY_SA_PATIENCE_H
#define IBWAY_QUERY_SA_PATIENCE_H

#include "engine/query/sa_client.h"

#define SA_FIRST_RESEND_NS (500 * IBWAY_MS)

/* How long a first packet is given before it is overdue. */
uint64_t sa_patience_ns(const struct sa_client *sa);
/* The same for a query that has been sent so often, with a random part. */
uint64_t sa_patience_backoff_ns(const struct sa_client *sa, uint32_t tries);
/* How long a packet that is probably lost keeps its credit. */
uint64_t sa_patience_if_lost_ns(const struct sa_client *sa);
/*
 * How much longer a packet is given, now that others have shown how slow the SA is. The answer to
 * one that was ahead of it shows that the queue is moving, and starts its wait afresh.
 */
uint64_t sa_patience_left_ns(const struct sa_client *sa, const struct attempt *attempt);
/* For each response, before its attempt is released. */
void sa_patience_on_answer(struct sa_client *sa, const struct attempt *attempt);
/* For TIMER_SA_ATTEMPT. True if that shows the SA to have gone away. */
bool sa_patience_on_overdue(struct sa_client *sa, struct attempt *attempt);

#endif
