/*
 * The driver's time and its errands. During the run they are the fabric's. The calm that follows
 * has a clock of its own, so that it shows in none of the run's results.
 */
#include "sim/connect/internal.h"

uint64_t clock_now(const struct connections *all)
{
    return all->calm ? all->calm_now_ns : fabric_now(all->fabric);
}

void clock_set(struct connections *all, struct alarm *alarm, uint64_t at_ns)
{
    alarm->at_ns = at_ns;
    if (all->calm)
        ibway_timers_set(&all->calm_timers, &alarm->timer.timer, at_ns);
    else
        fabric_timer_set(all->fabric, &alarm->timer, at_ns);
}

static void on_errand(struct fabric_timer *timer)
{
    struct errand *errand = IBWAY_OWNER(timer, struct errand, alarm.timer);

    g_queue_unlink(&errand->station->all->errands, &errand->link);
    if (errand->life == errand->station->life)
        errand->run(errand);
    g_free(errand);
}

/* A restart of the station cancels it. */
struct errand *clock_errand(struct station *station, uint64_t delay_ns,
                            void (*run)(struct errand *errand))
{
    struct errand *errand = g_new0(struct errand, 1);

    errand->alarm.timer.fire = on_errand;
    errand->link.data = errand;
    errand->station = station;
    errand->life = station->life;
    errand->run = run;
    station->all->longest_errand_ns = MAX(station->all->longest_errand_ns, delay_ns);
    g_queue_push_tail_link(&station->all->errands, &errand->link);
    clock_set(station->all, &errand->alarm, clock_now(station->all) + delay_ns);
    return errand;
}

static void take_over(struct connections *all, struct alarm *alarm)
{
    fabric_timer_set(all->fabric, &alarm->timer, IBWAY_NEVER);
    clock_set(all, alarm, alarm->at_ns);
}

void clock_begin_calm(struct connections *all)
{
    all->calm_now_ns = clock_now(all);
    all->calm = true;
    for (uint32_t i = 0; i < fabric_host_count(all->fabric); i++)
        take_over(all, &all->stations[i].wake);
    for (GList *link = all->errands.head; link; link = link->next)
        take_over(all, &((struct errand *)link->data)->alarm);
}

/* False if timers are still running this long after any chain of errands must have ended. */
bool clock_run_out(struct connections *all, uint64_t patience_ns)
{
    uint64_t limit_ns = all->calm_now_ns + 16 * all->longest_errand_ns + patience_ns, next_ns;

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
