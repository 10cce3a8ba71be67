/* The action queue, and timers relative to the time of the step. */
#include "engine/query/context.h"

#include <string.h>

/* A cache hit needs no more. A longer queue gives its memory back, as a simulation has many. */
enum { KEPT_ACTIONS = 1 };

void context_init(struct context *context, const struct ibway_resolver_options *options,
                  uint64_t seed)
{
    *context = (struct context){
        .options = *options,
        .secret = {{seed, ~seed}},
        .attempts = g_hash_table_new(NULL, NULL),
    };
    /* Peers see the random numbers, which must not lead them back to the secret. */
    context->random.seed = ibway_hash(&context->secret, "", 0);
    /* With the top bit clear it never wraps, so no id is ever 0. */
    context->last_tid = ibway_random_next(&context->random) >> 1;
}

void context_destroy(struct context *context)
{
    g_assert(!context->timers.count && !g_hash_table_size(context->attempts));
    g_hash_table_destroy(context->attempts);
    ibway_timers_clear(&context->timers);
    g_free(context->actions);
}

struct ibway_action *context_emit(struct context *context, enum ibway_action_type type,
                                  uint32_t port, uint32_t qp)
{
    if (context->action_count == context->action_capacity) {
        context->action_capacity = MAX(KEPT_ACTIONS, context->action_capacity * 4);
        context->actions = g_renew(struct ibway_action, context->actions, context->action_capacity);
    }

    struct ibway_action *action = &context->actions[context->action_count++];

    /* A replay compares every field, so none may be left as the memory was. */
    memset(action, 0, sizeof *action);
    action->type = type;
    action->port = port;
    action->qp = qp;
    return action;
}

bool context_take(struct context *context, struct ibway_action *action)
{
    if (context->actions_taken == context->action_count)
        return false;

    *action = context->actions[context->actions_taken++];
    if (context->actions_taken == context->action_count) {
        context->actions_taken = context->action_count = 0;
        if (context->action_capacity > KEPT_ACTIONS) {
            g_clear_pointer(&context->actions, g_free);
            context->action_capacity = 0;
        }
    }
    return true;
}

void context_start_timer(struct context *context, struct ibway_timer *timer, enum timer_kind kind,
                         uint64_t delay_ns)
{
    timer->kind = kind;
    ibway_timers_set(&context->timers, timer, context->now_ns + delay_ns);
}

uint64_t context_backoff_ns(struct context *context, uint64_t first_ns, uint32_t tries,
                            uint64_t cap_ns)
{
    uint64_t delay_ns = first_ns;

    for (; tries && delay_ns < cap_ns; tries--)
        delay_ns = MIN(2 * delay_ns, cap_ns);
    return delay_ns + ibway_random_below(&context->random, delay_ns / 4);
}
