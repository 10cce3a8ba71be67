/* When to tell the group who we are, by asking it for our own addresses. */
#include "engine/resolver/state.h"

/* Within the promised 500 ms, with time left to wait for the multicast budget. */
#define QUICK_NS (400 * IBWAY_MS)
/* A repeat that follows too closely is lost to the same outage. */
#define SPREAD_FROM_NS IBWAY_SECOND
#define SPREAD_TO_NS (29 * IBWAY_SECOND)

#define announcement_at(ep, i) (&g_array_index((ep)->announcements, struct announcement, i))

static void plan_one(struct endpoint *ep, struct announcement *announcement, bool quickly)
{
    struct ibway_random *random = &ep->resolver->random;

    announcement->repeat = quickly;
    announcement->due_ns =
        time_now(ep) +
        (quickly ? ibway_random_below(random, QUICK_NS)
                 : SPREAD_FROM_NS + ibway_random_below(random, SPREAD_TO_NS - SPREAD_FROM_NS));
}

/* One that is due already needs no timer: it goes when the port next has a credit to give. */
void announce_set_timer(struct endpoint *ep)
{
    uint64_t next_ns = IBWAY_NEVER;

    for (unsigned i = 0; i < ep->announcements->len; i++)
        if (announcement_at(ep, i)->due_ns > time_now(ep))
            next_ns = MIN(next_ns, announcement_at(ep, i)->due_ns);
    ep->announce_timer.kind = TIMER_ANNOUNCE;
    ibway_timers_set(&ep->resolver->timers, &ep->announce_timer, next_ns);
    ep->resolver->may_send = true;
}

/* One packet tells our LID and QPN, so only the first address, and any new one, need hurry. */
void announce_plan(struct endpoint *ep)
{
    for (unsigned i = 0; ep->urgency != ANNOUNCE_NOTHING && i < ep->announcements->len; i++) {
        struct announcement *announcement = announcement_at(ep, i);

        /* One that is on its way quickly is not put off by a later event. */
        if (announcement->repeat && announcement->due_ns != IBWAY_NEVER)
            continue;
        plan_one(ep, announcement,
                 announcement->is_new || (i == 0 && ep->urgency == ANNOUNCE_QUICKLY));
    }
    announce_set_timer(ep);
}

void announce_new_address(struct endpoint *ep)
{
    struct announcement announcement = {.due_ns = IBWAY_NEVER, .is_new = ep->ever_joined};

    if (ep->attached)
        plan_one(ep, &announcement, true);
    g_array_append_val(ep->announcements, announcement);
    announce_set_timer(ep);
}

void announce_cancel(struct endpoint *ep)
{
    for (unsigned i = 0; i < ep->announcements->len; i++)
        announcement_at(ep, i)->due_ns = IBWAY_NEVER;
    announce_set_timer(ep);
}

/* The index of an address that is due, or -1. */
int announce_due(const struct endpoint *ep)
{
    for (unsigned i = 0; i < ep->announcements->len; i++)
        if (announcement_at(ep, i)->due_ns <= time_now(ep) &&
            address_at(ep, i)->type != IBWAY_ADDR_GID)
            return (int)i;
    return -1;
}

void announce_sent(struct endpoint *ep, unsigned index)
{
    struct announcement *announcement = announcement_at(ep, index);

    announcement->is_new &= !ep->groups[0].joined;
    if (announcement->repeat)
        plan_one(ep, announcement, false);
    else
        announcement->due_ns = IBWAY_NEVER;
    announce_set_timer(ep);
}
