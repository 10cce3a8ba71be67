/* Opening and closing a queue pair, and encoding what it carries. */
#include "engine/query/queue_pair.h"

#define FIRST_REOPEN_NS (50 * IBWAY_MS)
#define LAST_REOPEN_NS (4 * IBWAY_SECOND)
/* A queue pair that has lasted this long is replaced at once. */
#define STEADY_NS IBWAY_SECOND

void queue_pair_open(struct queue_pair *qp)
{
    struct local_endpoint *ep = qp->ep;
    const struct ibway_resolver_options *options = &ep->context->options;

    if (qp->handle || !ep->port->info.active || ibway_timer_running(&qp->reopen_timer))
        return;
    qp->handle = ++ep->context->last_qp;

    struct ibway_action *action =
        context_emit(ep->context, IBWAY_ACTION_OPEN_QP, ep->port->id, qp->handle);

    action->open.pkey = ep->pkey;
    action->open.pkey_index = ep->pkey_index;
    action->open.send_slots = (uint32_t)options->resolve_depth + (uint32_t)options->send_depth;
    action->open.receive_slots = (uint32_t)options->recv_depth;
}

void queue_pair_on_opened(struct queue_pair *qp, uint32_t qpn)
{
    qp->qpn = qpn;
    qp->opened_ns = time_now(qp->ep);
    qp->ep->context->may_send = true;
}

void queue_pair_close(struct queue_pair *qp)
{
    if (qp->handle)
        context_emit(qp->ep->context, IBWAY_ACTION_CLOSE_QP, qp->ep->port->id, qp->handle);
    qp->handle = qp->qpn = 0;
    ibway_timers_stop(&qp->ep->context->timers, &qp->reopen_timer);
}

void queue_pair_on_failed(struct queue_pair *qp)
{
    bool was_steady = qp->qpn && time_now(qp->ep) - qp->opened_ns >= STEADY_NS;

    probe(qp->ep->context, PROBE_QP_REPLACED);
    qp->ep->port->epoch++;
    qp->failures = was_steady ? 0 : qp->failures + 1;
}

bool queue_pair_reopen_later(struct queue_pair *qp)
{
    struct context *context = qp->ep->context;

    if (!qp->failures)
        return false;

    uint64_t delay_ns =
        context_backoff_ns(context, FIRST_REOPEN_NS, qp->failures - 1, LAST_REOPEN_NS);

    context_start_timer(context, &qp->reopen_timer, TIMER_QUEUE_PAIR, delay_ns);
    return true;
}

/* A saved cache is taken only on a port that is as it was, so peers need doubt no path to it. */
static bool has_only_restarted(const struct cache *cache)
{
    return cache->restored_ns > MAX(cache->up_ns, cache->distrust_ns);
}

void queue_pair_send(struct queue_pair *qp, const struct ibway_route *to, uint64_t token,
                     const struct ibway_acm_message *message)
{
    struct ibway_action *action =
        context_emit(qp->ep->context, IBWAY_ACTION_SEND, qp->ep->port->id, qp->handle);
    struct ibway_acm_message described = *message;

    g_assert(qp->qpn);
    action->send.token = token;
    action->send.to = *to;
    described.port = port_description(qp->ep->port);
    /* Any packet may be the first that a peer hears of us, and it compares later ones with that. */
    described.port.just_changed =
        announcer_has_change_to_tell(qp->announcer) && !has_only_restarted(&qp->ep->cache);
    ibway_acm_encode(&described, action->send.bytes);
}

static bool has_sender(const struct local_port *port, const struct ibway_packet *packet)
{
    return packet->qpn > 0 && packet->qpn < IBWAY_MULTICAST_QPN &&
           !ibway_gid_is_zero(&packet->sgid) &&
           (port->info.ethernet || (packet->slid && packet->slid <= IBWAY_MAX_UNICAST_LID));
}

bool queue_pair_receive(struct queue_pair *qp, const struct ibway_packet *packet,
                        struct ibway_acm_message *message, struct sender *from)
{
    struct local_endpoint *ep = qp->ep;

    if (!ibway_acm_decode(message, packet->bytes, packet->size) || !has_sender(ep->port, packet)) {
        tally(ep, IBWAY_COUNTER_MALFORMED);
        return false;
    }
    *from = (struct sender){
        .gid = gid_on_subnet(&ep->port->info, &packet->sgid),
        .heard_ns = time_now(ep) - MIN(packet->age_ns, time_now(ep)),
        .qpn = packet->qpn,
        .lid = ep->port->info.ethernet ? 0 : packet->slid,
        .port = message->port,
    };
    return true;
}
