/* Starting queries in the background. */
#include "engine/resolver/refresh.h"

#include "engine/query/path.h"

/* Time for one multicast, and none for its resend. */
#define CLAIMS_NS (50 * IBWAY_MS)

void refresh_path(struct endpoint *ep, const struct ibway_addr *addr, const struct path_key *key)
{
    struct query *query = query_find(&ep->local, QUERY_PATH, addr, key);
    struct waiter waiter = waiter_make(ep, FOR_REFRESH, addr);

    if ((!query || !query->waiters.length) && waiter_has_room(&waiter))
        waiter_attach(&waiter, query ? query : path_query_new(&ep->port->sa, &ep->local, addr, key),
                      IBWAY_NEVER);
}

void refresh_claims(struct endpoint *ep, const struct ibway_addr *addr)
{
    struct waiter waiter = waiter_make(ep, FOR_REFRESH, addr);

    waiter.deadline_ns = waiter.started_ns + CLAIMS_NS;
    if (!query_find(&ep->local, QUERY_ADDRESS, addr, NULL) && waiter_has_room(&waiter))
        waiter_attach(&waiter, address_query_group(&ep->address, addr), IBWAY_NEVER);
}
