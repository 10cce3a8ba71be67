/* The loop of the engine's contract. */
#include "engine/driver/driver.h"

void ibway_driver_step(struct ibway_driver *driver, uint64_t now_ns,
                       const struct ibway_event *event)
{
    struct ibway_action action;

    ibway_resolver_step(driver->resolver, now_ns, event);
    if (driver->performing)
        return;
    driver->performing = true;
    while (ibway_resolver_take(driver->resolver, &action))
        driver->perform(driver, &action);
    driver->performing = false;

    uint64_t at_ns = ibway_resolver_deadline(driver->resolver);

    if (at_ns == (driver->timer_set ? driver->timer_ns : IBWAY_NEVER))
        return;
    driver->timer_set = true;
    driver->timer_ns = at_ns;
    driver->wake_at(driver, at_ns);
}

void ibway_driver_woke(struct ibway_driver *driver)
{
    driver->timer_set = false;
}
