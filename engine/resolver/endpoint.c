/* An endpoint's life: it opens a queue pair, joins its groups, and announces itself. */
#include "engine/resolver/endpoint.h"

struct endpoint *endpoint_new(struct port_clients *port, struct waiters *waiters, uint16_t pkey,
                              uint16_t pkey_index)
{
    struct endpoint *ep = g_new(struct endpoint, 1);
    struct context *context = port->local.context;

    *ep = (struct endpoint){
        .local = {context,
                  &port->local,
                  pkey,
                  pkey_index,
                  {&context->secret},
                  .tally.totals = &context->totals},
        .port = port,
        .waiters = waiters,
        .qp = {&ep->local, &ep->announcer},
        .groups = {&ep->local},
        .address = {&ep->local, &ep->qp, &ep->groups, &ep->announcer},
        .responder = {&ep->qp, &ep->groups},
        .table = {&ep->local, &port->sa, &port->fabric_size},
    };
    ep->local.cache = (struct cache){&context->options,       &port->local.info, &ep->local.tally,
                                     &context->secret,        &port->preload,    &ep->local.pkey,
                                     .up_ns = context->now_ns};
    negative_cache_init(&ep->failures, &ep->local.cache);
    announcer_init(&ep->announcer, context);
    groups_plan(&ep->groups);
    return ep;
}

void endpoint_free(struct endpoint *ep)
{
    endpoint_close(ep);
    g_assert(!ep->local.queries.set.size);
    g_free(ep->conflict);
    g_clear_pointer(&ep->classes, g_array_unref);
    address_destroy(&ep->address);
    announcer_destroy(&ep->announcer);
    negative_cache_clear(&ep->failures);
    cache_clear(&ep->local.cache);
    while (cache_collect(&ep->local.cache))
        continue;
    ibway_timers_stop(&ep->local.context->timers, &ep->garbage_timer);
    ibway_set_clear(&ep->local.queries.set, NULL);
    g_free(ep);
}

void endpoint_collect(struct endpoint *ep)
{
    if (cache_collect(&ep->local.cache))
        context_start_timer(ep->local.context, &ep->garbage_timer, TIMER_GARBAGE, IBWAY_MS);
}

bool endpoint_owns(const struct endpoint *ep, const struct ibway_addr *addr)
{
    if (addr->type == IBWAY_ADDR_LID)
        return port_has_lid(ep->local.port, ibway_addr_lid(addr));
    if (addr->type == IBWAY_ADDR_GID) {
        struct ibway_gid gid = ibway_addr_gid(addr);

        if (port_has_gid(ep->local.port, &gid))
            return true;
    }
    return announcer_find(&ep->announcer, addr) >= 0;
}

uint64_t endpoint_key_service(const struct endpoint *ep, uint64_t service_id)
{
    bool asks_sa =
        ep->local.context->options.route_prot != IBWAY_ROUTE_ACM && port_has_sa(ep->local.port);

    return service_id && asks_sa && qos_heeds(&ep->port->qos, service_id) ? service_id : 0;
}

/* With no address there is nothing to answer for, and a join would only cost the SA. */
void endpoint_open(struct endpoint *ep)
{
    if (ep->announcer.addresses->len || ep->groups.ever_joined)
        queue_pair_open(&ep->qp);
}

void endpoint_close(struct endpoint *ep)
{
    queue_pair_close(&ep->qp);
    groups_detach(&ep->groups);
    responder_clear(&ep->responder);
    address_on_closed(&ep->address);
    announcer_cancel(&ep->announcer);
    groups_plan(&ep->groups);
}

void endpoint_on_opened(struct endpoint *ep, uint32_t qpn)
{
    queue_pair_on_opened(&ep->qp, qpn);
    ep->announcer.urgency = ANNOUNCE_QUICKLY;
    endpoint_join(ep, 0);
}

void endpoint_on_failed(struct endpoint *ep)
{
    queue_pair_on_failed(&ep->qp);
    endpoint_close(ep);
    if (!queue_pair_reopen_later(&ep->qp))
        endpoint_open(ep);
}

void endpoint_join(struct endpoint *ep, uint64_t delay_ns)
{
    groups_plan(&ep->groups);
    if (ep->local.port->info.ethernet) {
        endpoint_on_joined(ep);
        return;
    }
    if (ep->groups.attached && ep->announcer.urgency == ANNOUNCE_QUICKLY)
        announcer_plan(&ep->announcer);
    groups_join(&ep->groups, delay_ns);
}

void endpoint_on_joined(struct endpoint *ep)
{
    groups_attach(&ep->groups, &ep->qp);
    announcer_plan(&ep->announcer);
    ep->announcer.urgency = ANNOUNCE_NOTHING;
    address_restart_all(&ep->address);
}
