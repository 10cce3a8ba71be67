/*
 * What every part of one resolver shares during a step: the options, the time, randomness, timers,
 * and the queue of actions for the driver.
 */
#ifndef IBWAY_QUERY_CONTEXT_H
#define IBWAY_QUERY_CONTEXT_H

#include "engine/base/hash.h"
#include "engine/base/random.h"
#include "engine/base/tally.h"
#include "engine/base/timers.h"

#include <glib.h>
#include <ibway/resolver.h>

/* Each kind names the structure that holds the timer. */
enum timer_kind {
    TIMER_WAITER,
    TIMER_ADDRESS_QUERY,
    TIMER_ADDRESS_ATTEMPT,
    TIMER_SA_QUERY,
    TIMER_SA_ATTEMPT,
    TIMER_QUEUE_PAIR,
    TIMER_ANNOUNCER,
    TIMER_QOS,
    TIMER_CHECKS,
    TIMER_PRELOAD,
    TIMER_GARBAGE,
    TIMER_MAY_SEND, /* only sets `may_send` */
};

struct context {
    struct ibway_resolver_options options;
    struct ibway_random random;
    struct ibway_hash_key secret; /* of every table whose keys come from outside */
    uint64_t now_ns;
    struct ibway_timers timers;
    struct totals totals;
    bool may_send; /* something was queued or a credit came back, during this step */

    GHashTable *attempts; /* by the low half of their transaction ids */
    uint64_t last_tid;
    uint64_t last_query;
    uint32_t last_qp;

    struct ibway_action *actions;
    size_t action_count, actions_taken, action_capacity;
};

void context_init(struct context *context, const struct ibway_resolver_options *options,
                  uint64_t seed);
/* Every timer must be stopped, and every attempt freed. */
void context_destroy(struct context *context);
/* Queues an action. The caller fills in the whole of its member, before it emits another. */
struct ibway_action *context_emit(struct context *context, enum ibway_action_type type,
                                  uint32_t port, uint32_t qp);
bool context_take(struct context *context, struct ibway_action *action);
/* Starts a timer, or moves it if it is running. */
void context_start_timer(struct context *context, struct ibway_timer *timer, enum timer_kind kind,
                         uint64_t delay_ns);
/* `first_ns` doubled `tries` times but at most `cap_ns`, and then up to a quarter more. */
uint64_t context_backoff_ns(struct context *context, uint64_t first_ns, uint32_t tries,
                            uint64_t cap_ns);

static inline void probe(struct context *context, enum probe which)
{
    context->totals.probes[which]++;
}

#endif
