/* Keeping lookups while they wait, and giving their answers. */
#include "engine/resolver/waiter.h"

#include "engine/cache/evict.h"

struct waiter waiter_make(struct endpoint *ep, enum waiter_role role,
                          const struct ibway_addr *target)
{
    return (struct waiter){
        .ep = ep,
        .role = role,
        .owner = OWNER_RESOLVER,
        .target = *target,
        .started_ns = time_now(&ep->local),
        .deadline_ns = time_now(&ep->local) + port_deadline_ns(ep->local.port),
    };
}

static struct shares *shares_for(const struct waiter *waiter)
{
    struct waiters *waiters = waiter->ep->waiters;

    return waiter->role == FOR_CLIENT ? &waiters->for_clients : &waiters->own;
}

bool waiter_has_room(const struct waiter *waiter)
{
    return waiter->rounds ||
           ibway_shares_have_room(shares_for(waiter), waiter->owner,
                                  (size_t)waiter->ep->local.context->options.request_limit);
}

void waiter_move(struct waiter *waiter, struct endpoint *ep, const struct ibway_addr *target)
{
    g_assert(!waiter->query && (ep->port == waiter->ep->port || waiter->any_port));
    waiter->target = *target;
    waiter->rounds = MIN(waiter->rounds, 1);
    if (ep->port != waiter->ep->port)
        waiter->key.service_id = endpoint_key_service(ep, waiter->service_id);
    waiter->ep = ep;
    waiter->check_until_ns = 0;
}

void waiter_wake_in(struct waiter *waiter, uint64_t delay_ns)
{
    struct context *context = waiter->ep->local.context;
    uint64_t left_ns = MAX(waiter->deadline_ns, context->now_ns) - context->now_ns;

    g_assert(waiter->query);
    context_start_timer(context, &waiter->timer, TIMER_WAITER, MIN(delay_ns, left_ns));
}

static size_t load_of(const struct waiters *waiters, uint32_t owner)
{
    return ibway_shares_of(&waiters->for_clients, owner) + ibway_shares_of(&waiters->own, owner);
}

/* A query that owners share goes in the turn of the one with the least else to wait for. */
static void charge(struct query *query, const struct waiter *waiter)
{
    const struct waiters *waiters = waiter->ep->waiters;

    if (query->owner != waiter->owner &&
        (!query->waiters.length ||
         load_of(waiters, waiter->owner) < load_of(waiters, query->owner)))
        query_set_owner(query, waiter->owner);
}

void waiter_attach(struct waiter *waiter, struct query *query, uint64_t at_most_ns)
{
    struct local_endpoint *ep = &waiter->ep->local;

    g_assert(!waiter->query && query->ep == ep && waiter_has_room(waiter));
    if (!waiter->rounds) {
        waiter = g_memdup2(waiter, sizeof(*waiter));
        waiter->link.data = waiter;
        ibway_shares_take(shares_for(waiter), waiter->owner);
    }
    cache_unpin(waiter->pin);
    waiter->pin = cache_pin(&ep->cache, &waiter->target);
    waiter->rounds++;
    waiter->query = query;
    charge(query, waiter);
    g_queue_push_tail_link(&query->waiters, &waiter->link);
    waiter_wake_in(waiter, at_most_ns);
}

void waiter_detach(struct waiter *waiter)
{
    g_queue_unlink(&waiter->query->waiters, &waiter->link);
    waiter->query = NULL;
}

static void emit_answer(struct waiters *waiters, struct tally *tally, uint32_t port,
                        const struct ibway_answer *answer)
{
    g_assert((answer->status == IBWAY_OK) == (answer->cause == IBWAY_CAUSE_NONE));
    if (answer->status != IBWAY_OK) {
        tally_add(tally,
                  answer->status == IBWAY_NO_DATA ? IBWAY_COUNTER_NO_DATA : IBWAY_COUNTER_ERRORS);
        waiters->failures[answer->cause]++;
    } else if (answer->unverified) {
        tally_add(tally, IBWAY_COUNTER_UNVERIFIED);
    }
    context_emit(waiters->context, IBWAY_ACTION_ANSWER, port, 0)->answer = *answer;
}

void waiters_refuse(struct waiters *waiters, uint64_t cookie, enum ibway_cause cause)
{
    struct tally totals_only = {&waiters->context->totals};

    tally_add(&totals_only, IBWAY_COUNTER_RESOLVES);
    emit_answer(waiters, &totals_only, 0,
                &(struct ibway_answer){cookie, ibway_cause_info(cause)->status, cause});
}

static void reply_to_peer(const struct waiter *waiter, const struct ibway_path *path)
{
    struct ibway_route to = {
        .dgid = path->dgid,
        .qpn = waiter->reply_qpn,
        .flow_label = path->flow_label,
        .dlid = path->dlid,
        .sl = path->sl,
        .rate_code = ibway_code_of(path->rate),
        .hop_limit = path->hop_limit,
        .traffic_class = path->traffic_class,
    };

    /* The address that was asked for may have gone in the meantime. If not, the peer asks again. */
    if (waiter->started_ns >= waiter->ep->announcer.removed_ns)
        responder_queue(&waiter->ep->responder, waiter->cookie, waiter->reply_group, &to);
}

void waiter_finish(struct waiter *waiter, struct ibway_answer *answer)
{
    struct local_endpoint *ep = &waiter->ep->local;

    g_assert(!waiter->query);
    answer->cookie = waiter->cookie;
    answer->waited = waiter->rounds > 0;
    if (waiter->role == FOR_CLIENT)
        emit_answer(waiter->ep->waiters, &ep->tally, ep->port->id, answer);
    else if (waiter->role == FOR_REPLY && answer->status == IBWAY_OK)
        reply_to_peer(waiter, &answer->path);

    if (waiter->rounds) {
        ibway_timers_stop(&ep->context->timers, &waiter->timer);
        cache_unpin(waiter->pin);
        ibway_shares_give_back(shares_for(waiter), waiter->owner);
        g_free(waiter);
    }
}

void waiter_fail(struct waiter *waiter, enum ibway_cause cause)
{
    waiter_finish(
        waiter, &(struct ibway_answer){.status = ibway_cause_info(cause)->status, .cause = cause});
}
