/* Hands each of the resolver's actions to the part that performs it. */
#include "hw/driver/driver.h"

struct kernel_lookup {
    uint64_t cookie;
    uint64_t asked_ns;
};

static void start_timing(struct driver *driver, uint64_t cookie)
{
    struct kernel_lookup *lookup = g_new(struct kernel_lookup, 1);

    *lookup = (struct kernel_lookup){cookie, loop_now(driver->loop)};
    g_hash_table_add(driver->kernel_lookups, lookup);
}

static void stop_timing(struct driver *driver, const struct ibway_answer *answer)
{
    const struct kernel_lookup *lookup =
        g_hash_table_lookup(driver->kernel_lookups, &answer->cookie);

    if (lookup && driver->calls.kernel_answered)
        driver->calls.kernel_answered(driver->owner, answer,
                                      loop_now(driver->loop) - lookup->asked_ns);
    g_hash_table_remove(driver->kernel_lookups, &answer->cookie);
}

static void show_port_as_down(struct driver *driver, const struct ibway_event *event)
{
    struct ibway_port_info info = *event->reading.info;

    info.active = false;
    ibway_driver_step(&driver->engine, loop_now(driver->loop),
                      &(struct ibway_event){IBWAY_EVENT_PORT, event->port, .reading.info = &info});
}

void driver_step(struct driver *driver, const struct ibway_event *event)
{
    if (event->type == IBWAY_EVENT_PORT || event->type == IBWAY_EVENT_PORT_REMOVED)
        host_observe(driver->host, event);
    if (event->type == IBWAY_EVENT_LOOKUP && event->lookup->cookie & HOST_KERNEL_COOKIE)
        start_timing(driver, event->lookup->cookie);
    if (!driver->divert || !driver->divert(driver->owner, event))
        ibway_driver_step(&driver->engine, loop_now(driver->loop), event);
    else if (event->type == IBWAY_EVENT_PORT)
        show_port_as_down(driver, event);
}

void driver_perform(struct driver *driver, const struct ibway_action *action)
{
    if (action->type == IBWAY_ACTION_ANSWER && action->answer.cookie & HOST_KERNEL_COOKIE)
        stop_timing(driver, &action->answer);
    if (action->type == IBWAY_ACTION_ANSWER && !(action->answer.cookie & HOST_KERNEL_COOKIE))
        driver->calls.answer(driver->owner, &action->answer);
    else if (action->type == IBWAY_ACTION_NOTICE)
        driver->calls.notice(driver->owner, action);
    else if (!adapters_perform(driver->adapters, action))
        host_perform(driver->host, action);
}

static void perform(struct ibway_driver *engine, const struct ibway_action *action)
{
    driver_perform(IBWAY_OWNER(engine, struct driver, engine), action);
}

static void wake_at(struct ibway_driver *engine, uint64_t at_ns)
{
    struct driver *driver = IBWAY_OWNER(engine, struct driver, engine);

    loop_timer_set(driver->loop, &driver->deadline, at_ns);
}

static void on_deadline(struct loop_timer *timer)
{
    struct driver *driver = IBWAY_OWNER(timer, struct driver, deadline);

    ibway_driver_woke(&driver->engine);
    driver_step(driver, &(struct ibway_event){.type = IBWAY_EVENT_TICK});
}

static void on_replaced(struct ibway_driver *engine)
{
    IBWAY_OWNER(engine, struct driver, engine)->resolver = engine->resolver;
}

static uint64_t draw_seed(void)
{
    uint64_t seed = (uint64_t)g_random_int() << 32;

    return seed | g_random_int();
}

void driver_record(struct driver *driver, struct ibway_recorder *recorder,
                   struct ibway_recording_header *header)
{
    header->seed = draw_seed();
    ibway_driver_record(&driver->engine, recorder, header);
}

bool driver_start(struct driver *driver, struct loop *loop,
                  const struct ibway_resolver_options *options, const struct driver_calls *calls,
                  void *owner, GError **error)
{
    struct ibway_resolver *resolver = ibway_resolver_new(options, draw_seed());

    *driver = (struct driver){
        .loop = loop,
        .resolver = resolver,
        .adapters = adapters_new(loop, calls->adapter_event, owner),
        .host = host_new(loop, calls->host_event, owner, error),
        .calls = *calls,
        .owner = owner,
        .engine = {resolver, perform, wake_at, on_replaced},
        .deadline.fire = on_deadline,
        .kernel_lookups = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
    };
    return driver->host;
}

void driver_clear(struct driver *driver)
{
    if (driver->loop)
        loop_timer_set(driver->loop, &driver->deadline, IBWAY_NEVER);
    g_clear_pointer(&driver->adapters, adapters_free);
    g_clear_pointer(&driver->kernel_lookups, g_hash_table_unref);
    g_clear_pointer(&driver->host, host_free);
    g_clear_pointer(&driver->resolver, ibway_resolver_free);
}
