/* Hands each of the resolver's actions to the part that performs it. */
#include "hw/driver/driver.h"

void driver_step(struct driver *driver, const struct ibway_event *event)
{
    if (event->type == IBWAY_EVENT_PORT || event->type == IBWAY_EVENT_PORT_REMOVED)
        host_observe(driver->host, event);
    ibway_driver_step(&driver->engine, loop_now(driver->loop), event);
}

static void perform(struct ibway_driver *engine, const struct ibway_action *action)
{
    struct driver *driver = IBWAY_OWNER(engine, struct driver, engine);

    if (action->type == IBWAY_ACTION_ANSWER && !(action->answer.cookie & HOST_KERNEL_COOKIE))
        driver->calls.answer(driver->owner, &action->answer);
    else if (action->type == IBWAY_ACTION_NOTICE)
        driver->calls.notice(driver->owner, action);
    else if (!adapters_perform(driver->adapters, action))
        host_perform(driver->host, action);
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

bool driver_start(struct driver *driver, struct loop *loop,
                  const struct ibway_resolver_options *options, const struct driver_calls *calls,
                  void *owner, GError **error)
{
    uint64_t seed = (uint64_t)g_random_int() << 32;
    struct ibway_resolver *resolver = ibway_resolver_new(options, seed | g_random_int());

    *driver = (struct driver){
        .loop = loop,
        .resolver = resolver,
        .adapters = adapters_new(loop, calls->adapter_event, owner),
        .host = host_new(loop, calls->host_event, owner, error),
        .calls = *calls,
        .owner = owner,
        .engine = {resolver, perform, wake_at},
        .deadline.fire = on_deadline,
    };
    return driver->host;
}

void driver_clear(struct driver *driver)
{
    if (driver->loop)
        loop_timer_set(driver->loop, &driver->deadline, IBWAY_NEVER);
    g_clear_pointer(&driver->adapters, adapters_free);
    g_clear_pointer(&driver->host, host_free);
    g_clear_pointer(&driver->resolver, ibway_resolver_free);
}
