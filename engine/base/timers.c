/* A binary heap of timers. Slots count from 1, so that 0 can mean stopped. */
#include "engine/base/timers.h"

#include <glib.h>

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

/* Puts an entry into the hole at `slot`, after moving the hole to where the entry belongs. */
static void settle(struct ibway_timers *timers, uint32_t slot, struct ibway_timer_slot entry)
{
    for (; slot > 1 && earlier(&entry, &timers->heap[slot / 2]); slot /= 2)
        store(timers, slot, timers->heap[slot / 2]);

    for (uint32_t child = slot * 2; child <= timers->count; slot = child, child *= 2) {
        if (child < timers->count && earlier(&timers->heap[child + 1], &timers->heap[child]))
            child++;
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
            timers->capacity = MAX(8, timers->capacity * 2);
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
