/* The loop of the engine's contract. */
#include "engine/driver/driver.h"

#include "engine/resolver/saved.h"

static void step(struct ibway_driver *driver, uint64_t now_ns, const struct ibway_event *event)
{
    if (driver->recorder)
        ibway_record_event(driver->recorder, now_ns, event);
    ibway_resolver_step(driver->resolver, now_ns, event);
}

static void drain(struct ibway_driver *driver, bool with_notices)
{
    struct ibway_action action;

    driver->performing = true;
    while (ibway_resolver_take(driver->resolver, &action)) {
        if (driver->recorder)
            ibway_record_action(driver->recorder, &action);
        if (with_notices || action.type != IBWAY_ACTION_NOTICE)
            driver->perform(driver, &action);
    }
    driver->performing = false;

    uint64_t at_ns = ibway_resolver_deadline(driver->resolver);

    if (driver->recorder)
        ibway_record_idle(driver->recorder, at_ns);
    if (at_ns == (driver->timer_set ? driver->timer_ns : IBWAY_NEVER))
        return;
    driver->timer_set = true;
    driver->timer_ns = at_ns;
    driver->wake_at(driver, at_ns);
}

void ibway_driver_step(struct ibway_driver *driver, uint64_t now_ns,
                       const struct ibway_event *event)
{
    step(driver, now_ns, event);
    if (!driver->performing)
        drain(driver, true);
}

static void hand_over(void *context, const struct ibway_event *event)
{
    struct ibway_driver *driver = context;

    step(driver, driver->recorder->now_ns, event);
}

/* The new resolver notices that the ports come up, which is no news to the operator. */
void ibway_driver_record(struct ibway_driver *driver, struct ibway_recorder *recorder,
                         const struct ibway_recording_header *header)
{
    struct ibway_resolver *old = driver->resolver;

    g_assert(!driver->performing);
    driver->recorder = recorder;
    driver->resolver = ibway_resolver_new(&header->options, header->seed);
    ibway_record_header(recorder, IBWAY_RECORDING_OF_A_RUN, header);
    ibway_resolver_export(old, IBWAY_EXPORT_ALL, header->began_ns, hand_over, driver);
    ibway_resolver_free(old);
    driver->replaced(driver);
    drain(driver, false);
}

void ibway_driver_woke(struct ibway_driver *driver)
{
    driver->timer_set = false;
}
