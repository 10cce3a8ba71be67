/* The resolver itself, for its entry points and for the reports on it. */
#ifndef IBWAY_RESOLVER_RESOLVER_H
#define IBWAY_RESOLVER_RESOLVER_H

#include "engine/resolver/waiter.h"

struct ibway_resolver {
    struct context context;
    struct waiters waiters;
    GPtrArray *ports; /* in the order in which they were added */
};

#endif
