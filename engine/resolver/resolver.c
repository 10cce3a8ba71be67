/* The resolver's entry points: events are dispatched, timers run, and actions queued. */
#include "engine/resolver/state.h"

/* After a burst, a longer action queue gives its memory back. */
enum { KEPT_ACTIONS = 16 };

struct ibway_resolver *ibway_resolver_new(const struct ibway_resolver_options *options,
                                          uint64_t seed)
{
    struct ibway_resolver *resolver = g_new0(struct ibway_resolver, 1);

    resolver->options = *options;
    resolver->random.seed = seed;
    resolver->ports = g_ptr_array_new();
    resolver->attempts = g_hash_table_new(NULL, NULL);
    /* With the top bit clear it never wraps, so no id is ever RESPONSE_TOKEN. */
    resolver->last_tid = ibway_random_next(&resolver->random) >> 1;
    return resolver;
}

void ibway_resolver_free(struct ibway_resolver *resolver)
{
    if (!resolver)
        return;
    while (resolver->ports->len)
        port_remove(port_at(resolver, resolver->ports->len - 1));

    g_assert(!resolver->timers.count && !g_hash_table_size(resolver->attempts));
    g_assert(!resolver->client_waiters && !resolver->own_waiters);
    g_ptr_array_free(resolver->ports, TRUE);
    g_hash_table_destroy(resolver->attempts);
    ibway_timers_clear(&resolver->timers);
    g_free(resolver->actions);
    g_free(resolver);
}

/* The caller fills in the whole of the action's member. */
struct ibway_action *resolver_emit(struct ibway_resolver *resolver, enum ibway_action_type type,
                                   uint32_t port, uint32_t qp)
{
    if (resolver->action_count == resolver->action_capacity) {
        resolver->action_capacity = MAX(4, resolver->action_capacity * 2);
        resolver->actions =
            g_renew(struct ibway_action, resolver->actions, resolver->action_capacity);
    }

    struct ibway_action *action = &resolver->actions[resolver->action_count++];

    action->type = type;
    action->port = port;
    action->qp = qp;
    return action;
}

bool ibway_resolver_take(struct ibway_resolver *resolver, struct ibway_action *action)
{
    if (resolver->actions_taken == resolver->action_count)
        return false;

    *action = resolver->actions[resolver->actions_taken++];
    if (resolver->actions_taken == resolver->action_count) {
        resolver->actions_taken = resolver->action_count = 0;
        if (resolver->action_capacity > KEPT_ACTIONS) {
            g_clear_pointer(&resolver->actions, g_free);
            resolver->action_capacity = 0;
        }
    }
    return true;
}

void resolver_notice(const struct port *port, enum ibway_notice what, uint16_t pkey, uint32_t value)
{
    struct ibway_action *action = resolver_emit(port->resolver, IBWAY_ACTION_NOTICE, port->id, 0);

    action->notice.what = what;
    action->notice.pkey = pkey;
    action->notice.value = value;
}

void resolver_start_timer(struct ibway_resolver *resolver, struct ibway_timer *timer,
                          enum timer_kind kind, uint64_t delay_ns)
{
    timer->kind = kind;
    ibway_timers_set(&resolver->timers, timer, resolver->now_ns + delay_ns);
}

uint64_t resolver_backoff_ns(struct ibway_resolver *resolver, uint64_t first_ns, uint32_t tries,
                             uint64_t cap_ns)
{
    uint64_t delay_ns = first_ns;

    for (; tries && delay_ns < cap_ns; tries--)
        delay_ns = MIN(2 * delay_ns, cap_ns);
    return delay_ns + ibway_random_below(&resolver->random, delay_ns / 4);
}

uint64_t ibway_resolver_deadline(const struct ibway_resolver *resolver)
{
    return ibway_timers_next(&resolver->timers);
}

static void on_timer(struct ibway_resolver *resolver, struct ibway_timer *timer)
{
    switch ((enum timer_kind)timer->kind) {
    case TIMER_WAITER:
        lookup_on_timer(IBWAY_OWNER(timer, struct waiter, timer));
        break;
    case TIMER_RESEND: {
        struct query *query = IBWAY_OWNER(timer, struct query, timer);

        (query->key.kind == QUERY_ADDRESS ? address_on_timer : sa_on_timer)(query);
        break;
    }
    case TIMER_CREDIT: {
        struct attempt *attempt = IBWAY_OWNER(timer, struct attempt, timer);

        (attempt->ep ? address_on_overdue : sa_on_overdue)(attempt);
        break;
    }
    case TIMER_MAY_SEND:
        resolver->may_send = true;
        break;
    case TIMER_REOPEN:
        endpoint_open(IBWAY_OWNER(timer, struct endpoint, reopen_timer));
        break;
    case TIMER_ANNOUNCE:
        announce_set_timer(IBWAY_OWNER(timer, struct endpoint, announce_timer));
        break;
    case TIMER_TABLE_HOLD:
        bulk_on_hold_over(IBWAY_OWNER(timer, struct endpoint, bulk.hold_timer));
        break;
    }
}

static void on_sent(struct endpoint *ep, uint64_t token, bool ok)
{
    if (!ok) {
        tally(ep, IBWAY_COUNTER_SEND_FAILURES);
        probe(ep->resolver, PROBE_SEND_FAILED);
    }
    if (token == RESPONSE_TOKEN)
        ep->responses_in_flight -= ep->responses_in_flight > 0;
    else
        address_on_sent(ep, token, ok);
    ep->resolver->may_send = true;
}

static void on_queue_pair_event(struct endpoint *ep, const struct ibway_event *event)
{
    if (event->type == IBWAY_EVENT_QP_FAILED)
        endpoint_on_failed(ep);
    else if (event->type == IBWAY_EVENT_QP_OPENED && !ep->qpn)
        endpoint_on_opened(ep, event->qpn);
    else if (event->type == IBWAY_EVENT_SENT && ep->qpn)
        on_sent(ep, event->sent.token, event->sent.ok);
    else if (event->type == IBWAY_EVENT_PACKET && ep->qpn)
        respond_on_packet(ep, &event->packet);
}

static void on_preload(struct port *port, const struct ibway_event *event)
{
    for (unsigned i = 0; i < port->endpoints->len; i++) {
        if (event->type == IBWAY_EVENT_PRELOAD_PATH)
            learn_preloaded_path(endpoint_at(port, i), event->path);
        else
            learn_preloaded_address(endpoint_at(port, i), &event->neighbour.addr,
                                    &event->neighbour.gid);
    }
}

static void on_port_event(struct port *port, const struct ibway_event *event)
{
    struct endpoint *ep;

    switch (event->type) {
    case IBWAY_EVENT_PORT_REMOVED:
        port_remove(port);
        break;
    case IBWAY_EVENT_ADDRESS_ADDED:
    case IBWAY_EVENT_ADDRESS_REMOVED:
        port_on_address(port, &event->address.addr, event->address.pkey,
                        event->type == IBWAY_EVENT_ADDRESS_ADDED);
        break;
    case IBWAY_EVENT_SA_RESPONSE:
        sa_on_response(port, event->mad.bytes, event->mad.size);
        break;
    case IBWAY_EVENT_NEIGHBOUR:
        if ((ep = port_endpoint(port, event->neighbour.pkey)))
            learn_neighbour(ep, &event->neighbour.addr, &event->neighbour.gid);
        break;
    default:
        on_preload(port, event);
    }
}

static void on_flush(struct ibway_resolver *resolver, const struct ibway_addr *addr)
{
    for (unsigned p = 0; p < resolver->ports->len; p++)
        for (unsigned e = 0; e < port_at(resolver, p)->endpoints->len; e++)
            learn_forget(endpoint_at(port_at(resolver, p), e), addr);
}

static void on_options(struct ibway_resolver *resolver,
                       const struct ibway_resolver_options *options)
{
    struct ibway_resolver_options old = resolver->options;

    resolver->options = *options;
    resolver->may_send = true;
    for (unsigned i = 0; i < resolver->ports->len; i++)
        port_on_options(port_at(resolver, i), &old);
}

static void dispatch(struct ibway_resolver *resolver, const struct ibway_event *event)
{
    struct endpoint *ep;
    struct port *port;

    switch (event->type) {
    case IBWAY_EVENT_TICK:
        break;
    case IBWAY_EVENT_LOOKUP:
        lookup_start(resolver, event->lookup);
        break;
    case IBWAY_EVENT_PORT:
        port_on_reading(resolver, event->port, event->reading.info, event->reading.prompt);
        break;
    case IBWAY_EVENT_FLUSH:
        on_flush(resolver, &event->address.addr);
        break;
    case IBWAY_EVENT_OPTIONS:
        on_options(resolver, event->options);
        break;
    case IBWAY_EVENT_QP_OPENED:
    case IBWAY_EVENT_QP_FAILED:
    case IBWAY_EVENT_SENT:
    case IBWAY_EVENT_PACKET:
        if ((ep = endpoint_of_qp(resolver, event->qp)))
            on_queue_pair_event(ep, event);
        break;
    case IBWAY_EVENT_PORT_REMOVED:
    case IBWAY_EVENT_ADDRESS_ADDED:
    case IBWAY_EVENT_ADDRESS_REMOVED:
    case IBWAY_EVENT_SA_RESPONSE:
    case IBWAY_EVENT_NEIGHBOUR:
    case IBWAY_EVENT_PRELOAD_ADDRESS:
    case IBWAY_EVENT_PRELOAD_PATH:
        if ((port = port_find(resolver, event->port)))
            on_port_event(port, event);
        break;
    }
}

/* Nothing is sent anywhere else, so the credits and the budget are enforced in one place. */
static void send_what_may_go(struct ibway_resolver *resolver)
{
    for (unsigned p = 0; p < resolver->ports->len; p++) {
        struct port *port = port_at(resolver, p);

        if (!port->info.active)
            continue;
        for (unsigned e = 0; e < port->endpoints->len; e++)
            respond_send(endpoint_at(port, e));
        sa_send(port);
        address_send(port);
    }
    resolver->may_send = false;
}

void ibway_resolver_step(struct ibway_resolver *resolver, uint64_t now_ns,
                         const struct ibway_event *event)
{
    resolver->now_ns = MAX(resolver->now_ns, now_ns);

    /* The event comes first: an answer that has arrived beats the timeout that fell due with it. */
    dispatch(resolver, event);
    for (struct ibway_timer *timer;
         (timer = ibway_timers_take(&resolver->timers, resolver->now_ns));)
        on_timer(resolver, timer);
    if (resolver->may_send)
        send_what_may_go(resolver);
}
