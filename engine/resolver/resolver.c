/* The resolver's entry points: each event and each timer goes to the module that it is for. */
#include "engine/resolver/resolver.h"

#include "engine/query/sa_patience.h"
#include "engine/resolver/derive.h"
#include "engine/resolver/from_files.h"
#include "engine/resolver/from_peers.h"
#include "engine/resolver/from_sa.h"
#include "engine/resolver/lookup.h"
#include "engine/resolver/restore.h"
#include "engine/resolver/select.h"
#include "engine/resolver/wake.h"

struct ibway_resolver *ibway_resolver_new(const struct ibway_resolver_options *options,
                                          uint64_t seed)
{
    struct ibway_resolver *resolver = g_new0(struct ibway_resolver, 1);

    context_init(&resolver->context, options, seed);
    resolver->waiters.context = &resolver->context;
    resolver->waiters.ports = resolver->ports = g_ptr_array_new();
    return resolver;
}

void ibway_resolver_free(struct ibway_resolver *resolver)
{
    if (!resolver)
        return;
    for (unsigned i = 0; i < resolver->ports->len; i++)
        port_free(port_at(resolver->ports, i));
    ibway_shares_destroy(&resolver->waiters.for_clients);
    ibway_shares_destroy(&resolver->waiters.own);
    g_ptr_array_free(resolver->ports, TRUE);
    context_destroy(&resolver->context);
    g_free(resolver);
}

bool ibway_resolver_take(struct ibway_resolver *resolver, struct ibway_action *action)
{
    return context_take(&resolver->context, action);
}

uint64_t ibway_resolver_deadline(const struct ibway_resolver *resolver)
{
    return ibway_timers_next(&resolver->context.timers);
}

static void on_sa_attempt_timer(struct attempt *attempt)
{
    struct port *port = IBWAY_OWNER(attempt->credits, struct port, clients.sa.credits);
    bool was_silent = port->clients.sa.reported;
    bool gone_away = sa_patience_on_overdue(&port->clients.sa, attempt);

    if (port->clients.sa.reported && !was_silent)
        qos_plan(&port->clients.qos);
    for (unsigned i = 0; gone_away && i < port->endpoints->len; i++)
        wake_on_sa_away(endpoint_at(port, i));
}

static void on_qos_timer(struct port *port)
{
    if (port->first_choice)
        qos_ask(&port->clients.qos, &port->first_choice->local);
}

static void on_timer(struct context *context, struct ibway_timer *timer)
{
    struct attempt *attempt;
    struct query *query;

    switch ((enum timer_kind)timer->kind) {
    case TIMER_WAITER:
        wake_on_timer(IBWAY_OWNER(timer, struct waiter, timer));
        break;
    case TIMER_ADDRESS_QUERY:
        query = IBWAY_OWNER(timer, struct query, timer);
        address_resend(&endpoint_of(query)->address, query);
        break;
    case TIMER_ADDRESS_ATTEMPT:
        attempt = IBWAY_OWNER(timer, struct attempt, timer);
        address_on_overdue(IBWAY_OWNER(attempt->credits, struct address_client, credits), attempt);
        break;
    case TIMER_SA_QUERY:
        on_sa_query_timer(IBWAY_OWNER(timer, struct query, timer));
        break;
    case TIMER_SA_ATTEMPT:
        on_sa_attempt_timer(IBWAY_OWNER(timer, struct attempt, timer));
        break;
    case TIMER_QUEUE_PAIR:
        endpoint_open(IBWAY_OWNER(timer, struct endpoint, qp.reopen_timer));
        break;
    case TIMER_ANNOUNCER:
        announcer_set_timer(IBWAY_OWNER(timer, struct announcer, timer));
        break;
    case TIMER_QOS:
        on_qos_timer(IBWAY_OWNER(timer, struct port, clients.qos.timer));
        break;
    case TIMER_CHECKS:
        checks_run(IBWAY_OWNER(timer, struct checks, timer));
        break;
    case TIMER_PRELOAD:
        on_preload_timer(IBWAY_OWNER(timer, struct port, preload_timer));
        break;
    case TIMER_GARBAGE:
        endpoint_collect(IBWAY_OWNER(timer, struct endpoint, garbage_timer));
        break;
    case TIMER_MAY_SEND:
        context->may_send = true;
        break;
    }
}

static void on_lookup(struct ibway_resolver *resolver, const struct ibway_lookup *lookup)
{
    struct waiter waiter;
    enum ibway_cause cause = select_waiter(resolver->ports, lookup, &waiter);

    if (cause) {
        waiters_refuse(&resolver->waiters, lookup->cookie, cause);
        return;
    }
    tally(&waiter.ep->local, IBWAY_COUNTER_RESOLVES);
    if (lookup->batch)
        table_expect(&waiter.ep->table, lookup->batch - 1);
    if (lookup->flags & IBWAY_LOOKUP_QUERY_SA)
        lookup_ask_directly(&waiter, &lookup->hint);
    else
        lookup_advance(&waiter);
}

static void on_sent(struct endpoint *ep, uint64_t token, bool ok)
{
    if (!ok) {
        tally(&ep->local, IBWAY_COUNTER_SEND_FAILURES);
        probe(ep->local.context, PROBE_SEND_FAILED);
    }
    if (token == RESPONSE_TOKEN)
        responder_on_sent(&ep->responder);
    else
        address_on_sent(&ep->address, token, ok);
    ep->local.context->may_send = true;
}

static struct endpoint *endpoint_of_qp(const GPtrArray *ports, uint32_t handle)
{
    for (unsigned p = 0; handle && p < ports->len; p++) {
        const struct port *port = port_at(ports, p);

        for (unsigned e = 0; e < port->endpoints->len; e++)
            if (endpoint_at(port, e)->qp.handle == handle)
                return endpoint_at(port, e);
    }
    return NULL;
}

static void on_queue_pair_event(struct endpoint *ep, const struct ibway_event *event)
{
    if (event->type == IBWAY_EVENT_QP_FAILED)
        endpoint_on_failed(ep);
    else if (event->type == IBWAY_EVENT_QP_OPENED && !ep->qp.qpn)
        endpoint_on_opened(ep, event->qpn);
    else if (event->type == IBWAY_EVENT_SENT && ep->qp.qpn)
        on_sent(ep, event->sent.token, event->sent.ok);
    else if (event->type == IBWAY_EVENT_PACKET && ep->qp.qpn)
        on_packet(ep, &event->packet);
}

static void for_each_endpoint(const GPtrArray *ports,
                              void (*visit)(struct endpoint *, const struct ibway_addr *),
                              const struct ibway_addr *addr)
{
    for (unsigned p = 0; p < ports->len; p++)
        for (unsigned e = 0; e < port_at(ports, p)->endpoints->len; e++)
            visit(endpoint_at(port_at(ports, p), e), addr);
}

/* Whatever an endpoint had heard of an address that comes or goes here is out of date. */
static void purge_binding(struct endpoint *ep, const struct ibway_addr *addr)
{
    learn_binding_is_wrong(&ep->local.cache, addr, time_now(&ep->local));
}

static void flush(struct endpoint *ep, const struct ibway_addr *addr)
{
    struct ibway_addr target = addr_on_subnet(&ep->local.port->info, addr);

    negative_cache_clear(&ep->failures);
    if (addr->type == IBWAY_ADDR_NONE) {
        table_forget(&ep->table, false);
        derive_forget(ep);
        audit_forget(&ep->port->auditor, ep);
    }
    learn_forget(&ep->local.cache, &target);
    endpoint_collect(ep);
}

static void on_port_event(GPtrArray *ports, struct port *port, const struct ibway_event *event)
{
    struct endpoint *ep;
    struct query *query;

    switch (event->type) {
    case IBWAY_EVENT_PORT_REMOVED:
        g_ptr_array_remove(ports, port);
        port_free(port);
        break;
    case IBWAY_EVENT_ADDRESS_ADDED:
    case IBWAY_EVENT_ADDRESS_REMOVED:
        if (port_on_address(port, &event->address.addr, event->address.pkey,
                            event->type == IBWAY_EVENT_ADDRESS_ADDED))
            for_each_endpoint(ports, purge_binding, &event->address.addr);
        break;
    case IBWAY_EVENT_SA_RESPONSE:
        on_sa_response(&port->clients.sa, event->mad.bytes, event->mad.size);
        break;
    case IBWAY_EVENT_NEIGHBOUR:
        if ((ep = port_endpoint(port, event->neighbour.pkey)))
            on_neighbour(ep, &event->neighbour.addr, &event->neighbour.gid,
                         event->neighbour.off_link);
        break;
    case IBWAY_EVENT_SA_FAILED:
        if ((query =
                 sa_client_on_send_failed(&port->clients.sa, event->mad.bytes, event->mad.size)))
            wake_on_send_failed(query);
        break;
    default:
        on_preload(port, event);
    }
}

static struct port *port_find(const GPtrArray *ports, uint32_t id)
{
    for (unsigned i = 0; i < ports->len; i++)
        if (port_at(ports, i)->clients.local.id == id)
            return port_at(ports, i);
    return NULL;
}

static void on_reading(struct ibway_resolver *resolver, const struct ibway_event *event)
{
    struct port *port = port_find(resolver->ports, event->port);

    if (!port) {
        port = port_new(&resolver->waiters, event->port, event->reading.info);
        g_ptr_array_add(resolver->ports, port);
    }
    port_on_reading(port, event->reading.info, event->reading.prompt);
}

static void on_options(struct ibway_resolver *resolver,
                       const struct ibway_resolver_options *options)
{
    struct ibway_resolver_options old = resolver->context.options;

    resolver->context.options = *options;
    resolver->context.may_send = true;
    for (unsigned i = 0; i < resolver->ports->len; i++)
        port_on_options(port_at(resolver->ports, i), &old);
}

static void dispatch(struct ibway_resolver *resolver, const struct ibway_event *event)
{
    struct endpoint *ep;
    struct port *port;

    switch (event->type) {
    case IBWAY_EVENT_TICK:
        break;
    case IBWAY_EVENT_LOOKUP:
        on_lookup(resolver, event->lookup);
        break;
    case IBWAY_EVENT_PORT:
        on_reading(resolver, event);
        break;
    case IBWAY_EVENT_FLUSH:
        for_each_endpoint(resolver->ports, flush, &event->address.addr);
        break;
    case IBWAY_EVENT_RESTORE:
        on_restore(&resolver->waiters, port_find(resolver->ports, event->port), event->saved);
        break;
    case IBWAY_EVENT_OPTIONS:
        on_options(resolver, event->options);
        break;
    case IBWAY_EVENT_QP_OPENED:
    case IBWAY_EVENT_QP_FAILED:
    case IBWAY_EVENT_SENT:
    case IBWAY_EVENT_PACKET:
        if ((ep = endpoint_of_qp(resolver->ports, event->qp)))
            on_queue_pair_event(ep, event);
        break;
    case IBWAY_EVENT_PORT_REMOVED:
    case IBWAY_EVENT_ADDRESS_ADDED:
    case IBWAY_EVENT_ADDRESS_REMOVED:
    case IBWAY_EVENT_SA_RESPONSE:
    case IBWAY_EVENT_NEIGHBOUR:
    case IBWAY_EVENT_PRELOAD_ADDRESS:
    case IBWAY_EVENT_PRELOAD_PATH:
    case IBWAY_EVENT_SA_FAILED:
    case IBWAY_EVENT_PRELOAD_BEGIN:
    case IBWAY_EVENT_PRELOAD_END:
        if ((port = port_find(resolver->ports, event->port)))
            on_port_event(resolver->ports, port, event);
        break;
    }
}

void ibway_resolver_step(struct ibway_resolver *resolver, uint64_t now_ns,
                         const struct ibway_event *event)
{
    struct context *context = &resolver->context;

    context->now_ns = MAX(context->now_ns, now_ns);

    /* The event comes first: an answer that has arrived beats the timeout that fell due with it. */
    dispatch(resolver, event);
    for (struct ibway_timer *timer; (timer = ibway_timers_take(&context->timers, context->now_ns));)
        on_timer(context, timer);
    for (unsigned i = 0; context->may_send && i < resolver->ports->len; i++)
        port_send(port_at(resolver->ports, i));
    context->may_send = false;
}
