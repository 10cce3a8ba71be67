/* The schedule of announcements. */
#include "engine/query/announce.h"

/* Within the promised 500 ms, with time left to wait for the multicast budget. */
#define QUICK_NS (400 * IBWAY_MS)
/* A repeat that follows too closely is lost to the same outage. */
#define SPREAD_FROM_NS IBWAY_SECOND
#define SPREAD_TO_NS (29 * IBWAY_SECOND)

struct announcement {
    uint64_t due_ns;
    bool repeat;
    bool is_new; /* added while running, and not yet told to a group that we had joined */
};

#define announcement_at(announcer, i) \
    (&g_array_index((announcer)->announcements, struct announcement, i))

void announcer_init(struct announcer *announcer, struct context *context)
{
    *announcer = (struct announcer){
        .context = context,
        .addresses = g_array_new(FALSE, FALSE, sizeof(struct ibway_addr)),
        .announcements = g_array_new(FALSE, FALSE, sizeof(struct announcement)),
    };
}

void announcer_destroy(struct announcer *announcer)
{
    g_array_free(announcer->announcements, TRUE);
    g_array_free(announcer->addresses, TRUE);
}

int announcer_find(const struct announcer *announcer, const struct ibway_addr *addr)
{
    for (unsigned i = 0; i < announcer->addresses->len; i++)
        if (ibway_addr_equal(announcer_address(announcer, i), addr))
            return (int)i;
    return -1;
}

static void plan_one(struct announcer *announcer, struct announcement *announcement, bool quickly)
{
    struct ibway_random *random = &announcer->context->random;

    announcement->repeat = quickly;
    announcement->due_ns =
        announcer->context->now_ns +
        (quickly ? ibway_random_below(random, QUICK_NS)
                 : SPREAD_FROM_NS + ibway_random_below(random, SPREAD_TO_NS - SPREAD_FROM_NS));
}

/* One that is due already needs no timer: it goes when the port next has a credit to give. */
void announcer_set_timer(struct announcer *announcer)
{
    uint64_t next_ns = IBWAY_NEVER;

    for (unsigned i = 0; i < announcer->announcements->len; i++)
        if (announcement_at(announcer, i)->due_ns > announcer->context->now_ns)
            next_ns = MIN(next_ns, announcement_at(announcer, i)->due_ns);
    announcer->timer.kind = TIMER_ANNOUNCER;
    ibway_timers_set(&announcer->context->timers, &announcer->timer, next_ns);
    announcer->context->may_send = true;
}

/* One packet tells our LID and QPN, so only the first address, and any new one, need hurry. */
void announcer_plan(struct announcer *announcer)
{
    for (unsigned i = 0;
         announcer->urgency != ANNOUNCE_NOTHING && i < announcer->announcements->len; i++) {
        struct announcement *announcement = announcement_at(announcer, i);
        bool tells_of_change = i == 0 && announcer->urgency == ANNOUNCE_QUICKLY;

        announcement->is_new &= !tells_of_change;
        /* One that is on its way quickly is not put off by a later event. */
        if (announcement->repeat && announcement->due_ns != IBWAY_NEVER)
            continue;
        plan_one(announcer, announcement, announcement->is_new || tells_of_change);
    }
    announcer_set_timer(announcer);
}

void announcer_add(struct announcer *announcer, const struct ibway_addr *addr, bool is_new,
                   bool now)
{
    struct announcement announcement = {.due_ns = IBWAY_NEVER, .is_new = is_new};

    if (now)
        plan_one(announcer, &announcement, true);
    g_array_append_val(announcer->addresses, *addr);
    g_array_append_val(announcer->announcements, announcement);
    announcer_set_timer(announcer);
}

static bool will_tell_of_change(const struct announcement *announcement)
{
    return announcement->repeat && !announcement->is_new && announcement->due_ns != IBWAY_NEVER;
}

void announcer_remove(struct announcer *announcer, unsigned index)
{
    g_assert(index < announcer->addresses->len);

    struct announcement removed = *announcement_at(announcer, index);

    announcer->removed_ns = announcer->context->now_ns;
    g_array_remove_index(announcer->addresses, index);
    g_array_remove_index(announcer->announcements, index);
    /* The port's news must still go out, under another address. */
    if (will_tell_of_change(&removed) && announcer->announcements->len)
        *announcement_at(announcer, 0) = removed;
}

void announcer_cancel(struct announcer *announcer)
{
    for (unsigned i = 0; i < announcer->announcements->len; i++)
        announcement_at(announcer, i)->due_ns = IBWAY_NEVER;
    announcer_set_timer(announcer);
}

int announcer_due(const struct announcer *announcer)
{
    for (unsigned i = 0; i < announcer->announcements->len; i++)
        if (announcement_at(announcer, i)->due_ns <= announcer->context->now_ns &&
            announcer_address(announcer, i)->type != IBWAY_ADDR_GID)
            return (int)i;
    return -1;
}

bool announcer_has_change_to_tell(const struct announcer *announcer)
{
    for (unsigned i = 0; i < announcer->announcements->len; i++)
        if (will_tell_of_change(announcement_at(announcer, i)))
            return true;
    return announcer->urgency == ANNOUNCE_QUICKLY;
}

void announcer_on_sent(struct announcer *announcer, unsigned index, bool joined)
{
    struct announcement *announcement = announcement_at(announcer, index);

    announcement->is_new &= !joined;
    if (announcement->repeat)
        plan_one(announcer, announcement, false);
    else
        announcement->due_ns = IBWAY_NEVER;
    announcer_set_timer(announcer);
}
