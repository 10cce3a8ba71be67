/* Waking the lookups that wait, when their query completes or their time runs out. */
#ifndef IBWAY_RESOLVER_WAKE_H
#define IBWAY_RESOLVER_WAKE_H

#include "engine/resolver/waiter.h"

/* Each ends a query: its waiters look at the cache again, fail, or get a path. */
void wake_to_resume(struct query *query);
void wake_to_fail(struct query *query, enum ibway_cause cause, enum ibway_status status);
void wake_to_answer(struct query *query, const struct ibway_path *path);
/* Resumes those who wait for this address, if any do. */
void wake_for_address(struct endpoint *ep, const struct ibway_addr *addr);
/* Ends all of an endpoint's queries, and fails their waiters. */
void wake_all_to_fail(struct endpoint *ep, enum ibway_cause cause);
/* For TIMER_WAITER. */
void wake_on_timer(struct waiter *waiter);
/* A request to the SA could not be sent, so whoever depends on it stops waiting. */
void wake_on_send_failed(struct query *query);
/* The query's address is behind an IP gateway. */
void wake_on_off_link(struct query *query);
/* Those who have a doubtful path to fall back on stop waiting for the SA. */
void wake_on_sa_away(struct endpoint *ep);

#endif
