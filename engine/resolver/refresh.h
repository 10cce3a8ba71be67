/* Queries that no client waits for. A waiter of the resolver's own keeps each one going. */
#ifndef IBWAY_RESOLVER_REFRESH_H
#define IBWAY_RESOLVER_REFRESH_H

#include "engine/resolver/waiter.h"

/* Has the SA asked about a path, unless it is being asked already. */
void refresh_path(struct endpoint *ep, const struct ibway_addr *addr, const struct path_key *key);
/* Asks the whole group for an address, so that a second claimant shows itself. */
void refresh_claims(struct endpoint *ep, const struct ibway_addr *addr);

#endif
