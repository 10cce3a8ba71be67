/* The token bucket, kept as the time at which it will be full again. */
#include "engine/query/budget.h"

bool budget_take(struct budget *budget, struct context *context)
{
    uint64_t rate = (uint64_t)context->options.multicast_rate;
    uint64_t cost_ns = (IBWAY_SECOND + rate - 1) / rate;
    uint64_t debt_ns = MAX(budget->full_ns, context->now_ns) - context->now_ns + cost_ns;

    if (debt_ns <= IBWAY_MULTICAST_BURST * cost_ns) {
        budget->full_ns = context->now_ns + debt_ns;
        return true;
    }
    probe(context, PROBE_BUDGET_EMPTY);
    context_start_timer(context, &budget->timer, TIMER_MAY_SEND,
                        debt_ns - IBWAY_MULTICAST_BURST * cost_ns);
    return false;
}
