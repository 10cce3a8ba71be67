/* A resolver on this machine: wired to its adapters, its host's network and one event loop. */
#ifndef IBWAY_HW_DRIVER_H
#define IBWAY_HW_DRIVER_H

#include "engine/driver/driver.h"
#include "hw/host/host.h"
#include "hw/rdma/adapters.h"

/* What is left to the program. The two events are its to pass to driver_step(), or to leave out. */
struct driver_calls {
    void (*answer)(void *owner, const struct ibway_answer *answer); /* but for the kernel's */
    void (*notice)(void *owner, const struct ibway_action *action);
    void (*adapter_event)(void *owner, const struct ibway_event *event);
    void (*host_event)(void *owner, const struct ibway_event *event);
};

struct driver {
    struct loop *loop;
    struct ibway_resolver *resolver;
    struct adapters *adapters;
    struct host *host;

    struct driver_calls calls; /* the rest is private */
    void *owner;
    struct ibway_driver engine;
    struct loop_timer deadline;
};

/* Opens no adapter: adapters_configure() does that. Clear the driver even if this fails. */
bool driver_start(struct driver *driver, struct loop *loop,
                  const struct ibway_resolver_options *options, const struct driver_calls *calls,
                  void *owner, GError **error);
/* An all-zero driver may be cleared too. Lookups that still wait are never answered. */
void driver_clear(struct driver *driver);

/* Every event enters the resolver here. What results has been performed when it returns. */
void driver_step(struct driver *driver, const struct ibway_event *event);

#endif
