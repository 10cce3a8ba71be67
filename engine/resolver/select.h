/* Reading a lookup: which endpoint it is for, its destination, and which of the paths there. */
#ifndef IBWAY_RESOLVER_SELECT_H
#define IBWAY_RESOLVER_SELECT_H

#include "engine/resolver/port.h"
#include "engine/resolver/waiter.h"

/*
 * Makes a lookup into a waiter, on the first endpoint of an active port that fits. Returns the
 * cause if there is none, or the lookup names no destination.
 */
enum ibway_cause select_waiter(const GPtrArray *ports, const struct ibway_lookup *lookup,
                               struct waiter *waiter);

#endif
