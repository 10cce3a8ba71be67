/* Gathering the facts that the state machine decides on. Nothing here changes anything. */
#ifndef IBWAY_RESOLVER_FACTS_H
#define IBWAY_RESOLVER_FACTS_H

#include "engine/cache/find.h"
#include "engine/resolver/states.h"
#include "engine/resolver/waiter.h"

/* How long a lookup waits for an owner to confirm a record. */
#define CHECK_NS (100 * IBWAY_MS)

/* The facts, and the records that they were read from. */
struct view {
    struct ibway_facts facts;
    bool own;                 /* the target is the endpoint's own */
    struct ibway_addr target; /* the lookup's, or our GID if the SA is to be asked for that */
    struct found found;
    struct cached_path built; /* if the facts say that one can be */
    bool is_sample;           /* the SA's answer would count towards a pattern */
};

void view_take(struct view *view, const struct waiter *waiter, uint64_t now_ns);
/* For reports: what a new waiter would see if it began at `now_ns`, with no deadline. */
enum ibway_state view_state(struct view *view, struct waiter *waiter, uint64_t now_ns);

#endif
