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
    /* This one may be NULL. It only watches: the driver answers the kernel. */
    void (*kernel_answered)(void *owner, const struct ibway_answer *answer, uint64_t took_ns);
};

struct driver {
    struct loop *loop;
    struct ibway_resolver *resolver;
    struct adapters *adapters;
    struct host *host;
    /* If set, it may take any event from the resolver. A port that it takes is shown as down. */
    bool (*divert)(void *owner, const struct ibway_event *event);

    struct driver_calls calls; /* the rest is private */
    void *owner;
    struct ibway_driver engine;
    struct loop_timer deadline;
    GHashTable *kernel_lookups; /* those that wait, by cookie */
};

/* Opens no adapter: adapters_configure() does that. Clear the driver even if this fails. */
bool driver_start(struct driver *driver, struct loop *loop,
                  const struct ibway_resolver_options *options, const struct driver_calls *calls,
                  void *owner, GError **error);
/* An all-zero driver may be cleared too. Lookups that still wait are never answered. */
void driver_clear(struct driver *driver);

/* Every event enters the resolver here. What results has been performed when it returns. */
void driver_step(struct driver *driver, const struct ibway_event *event);
/* As ibway_driver_record(), with a seed that it draws. `resolver` is another afterwards. */
void driver_record(struct driver *driver, struct ibway_recorder *recorder,
                   struct ibway_recording_header *header);
/* Performs an action that is not the resolver's. */
void driver_perform(struct driver *driver, const struct ibway_action *action);

#endif
