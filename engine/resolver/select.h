/* Reading a lookup: which endpoint it is for, its destination, and which of the paths there. */
#ifndef IBWAY_RESOLVER_SELECT_H
#define IBWAY_RESOLVER_SELECT_H

#include "engine/resolver/port.h"

/* IBWAY_ADDR_NONE if it names no destination. */
struct ibway_addr select_target(const struct ibway_lookup *lookup);
/* The first that fits, on an active port; or NULL, with the cause. */
struct endpoint *select_endpoint(const GPtrArray *ports, const struct ibway_lookup *lookup,
                                 enum ibway_cause *cause);
struct path_key select_key(const struct endpoint *ep, const struct ibway_path *hint);

#endif
