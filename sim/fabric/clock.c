/* The fabric's clock, its timers, and the events that it has scheduled. */
#include "sim/fabric/clock.h"

#include "sim/fabric/packet.h"

uint64_t fabric_now(const struct fabric *fabric)
{
    return fabric->now_ns;
}

void fabric_set_time(struct fabric *fabric, uint64_t now_ns)
{
    fabric->now_ns = MAX(fabric->now_ns, now_ns);
}

uint64_t fabric_deadline(const struct fabric *fabric)
{
    return ibway_timers_next(&fabric->timers);
}

bool fabric_run_one(struct fabric *fabric, uint64_t until_ns)
{
    uint64_t at_ns = fabric_deadline(fabric);

    if (at_ns == IBWAY_NEVER || at_ns > until_ns)
        return false;

    struct fabric_timer *timer =
        IBWAY_OWNER(ibway_timers_take(&fabric->timers, at_ns), struct fabric_timer, timer);

    fabric_set_time(fabric, at_ns);
    timer->fire(timer);
    return true;
}

void fabric_timer_set(struct fabric *fabric, struct fabric_timer *timer, uint64_t at_ns)
{
    ibway_timers_set(&fabric->timers, &timer->timer, at_ns);
}

static void event_free(struct event *event)
{
    if (event->packet)
        fabric_packet_release(&event->packet->visible);
    if (event->object)
        g_rc_box_release(event->object);
    g_free(event);
}

static void event_fire(struct fabric_timer *timer)
{
    struct event *event = IBWAY_OWNER(timer, struct event, timer);

    g_queue_unlink(&event->fabric->events, &event->link);
    event->happen(event);
    event_free(event);
}

struct event *event_add(struct fabric *fabric, uint64_t at_ns, void (*happen)(struct event *event),
                        struct packet *packet, void *object)
{
    struct event *event = g_new(struct event, 1);

    *event = (struct event){
        .timer.fire = event_fire,
        .link.data = event,
        .fabric = fabric,
        .happen = happen,
        .packet = packet,
        .object = object ? g_rc_box_acquire(object) : NULL,
    };
    if (packet)
        packet->references++;
    g_queue_push_tail_link(&fabric->events, &event->link);
    fabric_timer_set(fabric, &event->timer, MAX(at_ns, fabric->now_ns));
    return event;
}

void clock_clear(struct fabric *fabric)
{
    for (GList *link; (link = g_queue_pop_head_link(&fabric->events));)
        event_free(link->data);
    ibway_timers_clear(&fabric->timers);
}
