/* What every driver of the resolver does: step it, perform what results, and set one timer. */
#ifndef IBWAY_DRIVER_H
#define IBWAY_DRIVER_H

#include "engine/record/recording.h"

IBWAY_BEGIN_DECLS

/* It lives inside its owner. Set the first three, and leave the rest zero. */
struct ibway_driver {
    struct ibway_resolver *resolver;
    /* It may step again. The new actions are performed after those that are queued. */
    void (*perform)(struct ibway_driver *driver, const struct ibway_action *action);
    /* Sets the timer, in place of its earlier time. IBWAY_NEVER stops it. */
    void (*wake_at)(struct ibway_driver *driver, uint64_t at_ns);

    /* Only for ibway_driver_record(), which calls it as soon as `resolver` is another. */
    void (*replaced)(struct ibway_driver *driver);
    struct ibway_recorder *recorder; /* while there is one, it gets every event and action */

    bool performing;
    bool timer_set;
    uint64_t timer_ns;
};

void ibway_driver_step(struct ibway_driver *driver, uint64_t now_ns,
                       const struct ibway_event *event);
/* Call it when the timer has fired, before stepping with IBWAY_EVENT_TICK. */
void ibway_driver_woke(struct ibway_driver *driver);
/*
 * Starts a recording, but not from inside `perform`. Only a new resolver can be replayed, so this
 * frees the driver's resolver and makes another from the header's options and seed. The first
 * events that are recorded give it what the old one knew, its queue pairs and its waiting lookups.
 */
void ibway_driver_record(struct ibway_driver *driver, struct ibway_recorder *recorder,
                         const struct ibway_recording_header *header);

IBWAY_END_DECLS

#endif
