/* A port's budget of multicasts: a token bucket that fills at `multicast_rate`. */
#ifndef IBWAY_QUERY_BUDGET_H
#define IBWAY_QUERY_BUDGET_H

#include "engine/query/context.h"

/* All zero is a full bucket. */
struct budget {
    uint64_t full_ns;    /* when the bucket will have refilled */
    uint32_t last_owner; /* of the query that was last multicast */
    struct ibway_timer timer;
};

/* Takes a token. If there is none, it starts TIMER_MAY_SEND for when there will be. */
bool budget_take(struct budget *budget, struct context *context);

#endif
