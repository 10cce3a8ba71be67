/*
 * A heap of timers. Slots count from 1, so that 0 can mean stopped. Each has four children, since
 * every level that an entry passes touches another timer, which on a large heap misses the cache.
 */
#include "engine/base/timers.h"

#include <glib.h>

#define CHILDREN 4

struct ibway_timer_slot {
    uint64_t at_ns;
    uint64_t sequence;
    struct ibway_timer *timer;
};

static bool earlier(const struct ibway_timer_slot *a, const struct ibway_timer_slot *b)
{
    return a->at_ns != b->at_ns ? a->at_ns < b->at_ns : a->sequence < b->sequence;
}

static void store(struct ibway_timers *timers, uint32_t slot, struct ibway_timer_slot entry)
{
    timers->heap[slot] = entry;
    entry.timer->slot = slot;
}

static uint32_t parent_of(uint32_t slot)
{
    return (slot - 2) / CHILDREN + 1;
}

/* 0 if it has none. */
static uint32_t earliest_child(const struct ibway_timers *timers, uint32_t slot)
{
    uint32_t first = (slot - 1) * CHILDREN + 2, best = first;

    for (uint32_t child = first + 1; child < first + CHILDREN && child <= timers->count; child++)
        if (earlier(&timers->heap[child], &timers->heap[best]))
            best = child;
    return first <= timers->count ? best : 0;
}

/* Puts an entry into the hole at `slot`, after moving the hole to where the entry belongs. */
static void settle(struct ibway_timers *timers, uint32_t slot, struct ibway_timer_slot entry)
{
    for (; slot > 1 && earlier(&entry, &timers->heap[parent_of(slot)]); slot = parent_of(slot))
        store(timers, slot, timers->heap[parent_of(slot)]);

    for (uint32_t child; (child = earliest_child(timers, slot)); slot = child) {
        if (!earlier(&timers->heap[child], &entry))
            break;
        store(timers, slot, timers->heap[child]);
    }
    store(timers, slot, entry);
}

void ibway_timers_set(struct ibway_timers *timers, struct ibway_timer *timer, uint64_t at_ns)
{
    if (at_ns == IBWAY_NEVER) {
        ibway_timers_stop(timers, timer);
        return;
    }
    if (!timer->slot) {
        if (timers->count + 1 >= timers->capacity) {
            timers->capacity = MAX(8, timers->capacity + timers->capacity / 2);
            timers->heap = g_renew(struct ibway_timer_slot, timers->heap, timers->capacity);
        }
        timer->slot = ++timers->count;
    }
    settle(timers, timer->slot, (struct ibway_timer_slot){at_ns, timers->sequence++, timer});
}

void ibway_timers_stop(struct ibway_timers *timers, struct ibway_timer *timer)
{
    uint32_t slot = timer->slot;

    if (!slot)
        return;
    timer->slot = 0;
    if (slot != timers->count--)
        settle(timers, slot, timers->heap[timers->count + 1]);
}

uint64_t ibway_timers_next(const struct ibway_timers *timers)
{
    return timers->count ? timers->heap[1].at_ns : IBWAY_NEVER;
}

struct ibway_timer *ibway_timers_take(struct ibway_timers *timers, uint64_t now_ns)
{
    if (!timers->count || timers->heap[1].at_ns > now_ns)
        return NULL;

    struct ibway_timer *timer = timers->heap[1].timer;

    ibway_timers_stop(timers, timer);
    return timer;
}

void ibway_timers_clear(struct ibway_timers *timers)
{
    g_free(timers->heap);
    *timers = (struct ibway_timers){0};
}
