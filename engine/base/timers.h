/* A queue of timers that live inside their owners. Equal times fire in the order they were set. */
#ifndef IBWAY_TIMERS_H
#define IBWAY_TIMERS_H

#include <ibway/types.h>

IBWAY_BEGIN_DECLS

/* The structure that holds `pointer` as its `member`. */
#define IBWAY_OWNER(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* All zero is a stopped timer. Stop it before its memory is freed. */
struct ibway_timer {
    uint32_t slot; /* private */
    uint32_t kind; /* the owner's, to tell its timers apart */
};

/* All zero is an empty queue. The fields are private. */
struct ibway_timers {
    struct ibway_timer_slot *heap;
    uint32_t count;
    uint32_t capacity;
    uint64_t sequence;
};

/* Starts the timer, or moves it if it is running. IBWAY_NEVER stops it. */
void ibway_timers_set(struct ibway_timers *timers, struct ibway_timer *timer, uint64_t at_ns);
/* Does nothing to a stopped timer. */
void ibway_timers_stop(struct ibway_timers *timers, struct ibway_timer *timer);
/* When the first timer is due, or IBWAY_NEVER. */
uint64_t ibway_timers_next(const struct ibway_timers *timers);
/* Stops and returns the first timer if it is due by now_ns, or else NULL. */
struct ibway_timer *ibway_timers_take(struct ibway_timers *timers, uint64_t now_ns);
/* Frees the queue without touching its timers. */
void ibway_timers_clear(struct ibway_timers *timers);

static inline bool ibway_timer_running(const struct ibway_timer *timer)
{
    return timer->slot != 0;
}

IBWAY_END_DECLS

#endif
