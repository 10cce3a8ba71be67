/* The queue of responses. */
#include "engine/query/respond.h"

/* Past this the oldest asker has long since asked again. */
enum { MAX_QUEUED_RESPONSES = 16384 };

struct response {
    uint64_t tid;
    struct ibway_route to;
    uint8_t group;
};

static bool has_credit(const struct responder *responder)
{
    return responder->in_flight < (uint32_t)responder->qp->ep->context->options.send_depth;
}

void responder_queue(struct responder *responder, uint64_t tid, uint8_t group,
                     const struct ibway_route *to)
{
    struct context *context = responder->qp->ep->context;
    struct response response = {tid, *to, group};

    g_assert(group > 0);
    if (!responder->qp->qpn || responder->queue.length >= MAX_QUEUED_RESPONSES)
        return;
    if (!has_credit(responder))
        probe(context, PROBE_RESPONSE_QUEUED);
    g_queue_push_tail(&responder->queue, g_memdup2(&response, sizeof(response)));
    context->may_send = true;
}

void responder_send(struct responder *responder)
{
    const struct groups *groups = responder->groups;

    while (responder->queue.length && has_credit(responder)) {
        struct response *response = g_queue_pop_head(&responder->queue);
        struct ibway_acm_message message = {
            .response = true,
            .tid = response->tid,
            .group_count = 1,
            .groups[0] = groups->all[MIN(response->group, groups->count) - 1].record.mgid,
        };

        queue_pair_send(responder->qp, &response->to, RESPONSE_TOKEN, &message);
        responder->in_flight++;
        tally(responder->qp->ep, IBWAY_COUNTER_RESPONSES);
        g_free(response);
    }
}

void responder_on_sent(struct responder *responder)
{
    responder->in_flight -= responder->in_flight > 0;
}

void responder_clear(struct responder *responder)
{
    responder->in_flight = 0;
    g_queue_clear_full(&responder->queue, g_free);
}
