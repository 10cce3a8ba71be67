/*
 * The driver's time and its delayed calls. During the run they are the fabric's. The calm that
 * follows has a clock of its own, so that it shows in none of the run's results.
 */
#include "sim/connect/clock.h"

uint64_t clock_now(const struct connections *all)
{
    return all->calm ? all->calm_now_ns : fabric_now(all->fabric);
}

void clock_set(struct connections *all, struct wakeup *wakeup, uint64_t at_ns)
{
    wakeup->at_ns = at_ns;
    if (all->calm)
        ibway_timers_set(&all->calm_timers, &wakeup->timer.timer, at_ns);
    else
        fabric_timer_set(all->fabric, &wakeup->timer, at_ns);
}

static void on_call_due(struct fabric_timer *timer)
{
    struct delayed_call *call = IBWAY_OWNER(timer, struct delayed_call, wakeup.timer);

    g_queue_unlink(&call->station->all->delayed_calls, &call->link);
    if (call->life == call->station->life)
        call->run(call);
    g_free(call);
}

struct delayed_call *clock_call_later(struct station *station, uint64_t delay_ns,
                                      void (*run)(struct delayed_call *call))
{
    struct delayed_call *call = g_new0(struct delayed_call, 1);

    call->wakeup.timer.fire = on_call_due;
    call->link.data = call;
    call->station = station;
    call->life = station->life;
    call->run = run;
    station->all->longest_delay_ns = MAX(station->all->longest_delay_ns, delay_ns);
    g_queue_push_tail_link(&station->all->delayed_calls, &call->link);
    clock_set(station->all, &call->wakeup, clock_now(station->all) + delay_ns);
    return call;
}

static void take_over(struct connections *all, struct wakeup *wakeup)
{
    fabric_timer_set(all->fabric, &wakeup->timer, IBWAY_NEVER);
    clock_set(all, wakeup, wakeup->at_ns);
}

void clock_begin_calm(struct connections *all)
{
    all->calm_now_ns = clock_now(all);
    all->calm = true;
    for (uint32_t i = 0; i < fabric_host_count(all->fabric); i++)
        take_over(all, &all->stations[i].wake);
    for (GList *link = all->delayed_calls.head; link; link = link->next)
        take_over(all, &((struct delayed_call *)link->data)->wakeup);
}

/* False if timers are still running this long after any chain of delayed calls must have ended. */
bool clock_run_out(struct connections *all, uint64_t patience_ns)
{
    uint64_t limit_ns = all->calm_now_ns + 16 * all->longest_delay_ns + patience_ns, next_ns;

    while ((next_ns = ibway_timers_next(&all->calm_timers)) != IBWAY_NEVER) {
        struct fabric_timer *timer =
            IBWAY_OWNER(ibway_timers_take(&all->calm_timers, next_ns), struct fabric_timer, timer);

        all->calm_now_ns = MAX(all->calm_now_ns, next_ns);
        timer->fire(timer);
        if (next_ns > limit_ns)
            return false;
    }
    return true;
}
