/* An endpoint's life: its addresses, and its queue pair as it is opened, lost and replaced. */
#include "engine/resolver/state.h"

#define FIRST_REOPEN_NS (50 * IBWAY_MS)
#define LAST_REOPEN_NS (4 * IBWAY_SECOND)
/* A queue pair that has lasted this long is replaced at once. */
#define STEADY_NS IBWAY_SECOND

struct endpoint *endpoint_new(struct port *port, uint16_t pkey, uint16_t pkey_index)
{
    struct endpoint *ep = g_new0(struct endpoint, 1);

    ep->resolver = port->resolver;
    ep->port = port;
    ep->pkey = pkey;
    ep->pkey_index = pkey_index;
    ep->addresses = g_array_new(FALSE, FALSE, sizeof(struct ibway_addr));
    ep->announcements = g_array_new(FALSE, FALSE, sizeof(struct announcement));
    ep->queries = query_table_new(NULL);
    ep->setbacks = query_table_new(g_free);
    cache_init(&ep->cache);
    group_plan(ep);
    return ep;
}

void endpoint_free(struct endpoint *ep, enum ibway_cause cause)
{
    query_fail_all(ep, cause);
    endpoint_close(ep);
    cache_destroy(&ep->cache);
    g_hash_table_destroy(ep->setbacks);
    g_hash_table_destroy(ep->queries);
    g_array_free(ep->announcements, TRUE);
    g_array_free(ep->addresses, TRUE);
    g_free(ep);
}

struct endpoint *endpoint_of_qp(const struct ibway_resolver *resolver, uint32_t qp)
{
    for (unsigned p = 0; qp && p < resolver->ports->len; p++) {
        const struct port *port = port_at(resolver, p);

        for (unsigned e = 0; e < port->endpoints->len; e++)
            if (endpoint_at(port, e)->qp == qp)
                return endpoint_at(port, e);
    }
    return NULL;
}

int endpoint_address_index(const struct endpoint *ep, const struct ibway_addr *addr)
{
    for (unsigned i = 0; i < ep->addresses->len; i++)
        if (ibway_addr_equal(address_at(ep, i), addr))
            return (int)i;
    return -1;
}

bool endpoint_owns(const struct endpoint *ep, const struct ibway_addr *addr)
{
    if (addr->type == IBWAY_ADDR_LID)
        return port_has_lid(ep->port, ibway_addr_lid(addr));
    if (addr->type == IBWAY_ADDR_GID) {
        struct ibway_gid gid = ibway_addr_gid(addr);

        if (port_has_gid(ep->port, &gid))
            return true;
    }
    return endpoint_address_index(ep, addr) >= 0;
}

void endpoint_add_address(struct endpoint *ep, const struct ibway_addr *addr)
{
    struct query *query = query_find(ep, QUERY_ADDRESS, addr, NULL);

    g_array_append_val(ep->addresses, *addr);
    announce_new_address(ep);
    if (query)
        lookup_resume_all(query);
}

void endpoint_remove_address(struct endpoint *ep, unsigned index)
{
    g_array_remove_index(ep->addresses, index);
    g_array_remove_index(ep->announcements, index);
}

/* With no address there is nothing to answer for, and a join would only cost the SA. */
void endpoint_open(struct endpoint *ep)
{
    struct ibway_resolver *resolver = ep->resolver;

    if (ep->qp || !ep->port->info.active || ibway_timer_running(&ep->reopen_timer) ||
        (!ep->addresses->len && !ep->ever_joined))
        return;

    ep->qp = ++resolver->last_qp;

    struct ibway_action *action =
        resolver_emit(resolver, IBWAY_ACTION_OPEN_QP, ep->port->id, ep->qp);

    action->open.pkey = ep->pkey;
    action->open.pkey_index = ep->pkey_index;
    action->open.send_slots =
        (uint32_t)resolver->options.resolve_depth + (uint32_t)resolver->options.send_depth;
    action->open.receive_slots = (uint32_t)resolver->options.recv_depth;
}

/* Waiting lookups are kept: they go on with the next queue pair. */
void endpoint_close(struct endpoint *ep)
{
    if (ep->qp)
        resolver_emit(ep->resolver, IBWAY_ACTION_CLOSE_QP, ep->port->id, ep->qp);
    ep->qp = ep->qpn = 0;
    ep->attached = false;
    ep->requests_posted = ep->responses_in_flight = 0;
    g_queue_clear_full(&ep->responses, g_free);
    ibway_timers_stop(&ep->resolver->timers, &ep->reopen_timer);
    ibway_timers_stop(&ep->resolver->timers, &ep->settle_timer);
    attempt_drop_all(ep->port, ep);
    announce_cancel(ep);
    group_plan(ep);
}

void endpoint_on_opened(struct endpoint *ep, uint32_t qpn)
{
    ep->qpn = qpn;
    ep->qp_opened_ns = time_now(ep);
    ep->urgency = ANNOUNCE_QUICKLY;
    ep->resolver->may_send = true;
    group_join_all(ep, 0);
}

void endpoint_on_failed(struct endpoint *ep)
{
    bool was_steady = ep->qpn && time_now(ep) - ep->qp_opened_ns >= STEADY_NS;

    probe(ep->resolver, PROBE_QP_REPLACED);
    endpoint_close(ep);
    ep->qp_failures = was_steady ? 0 : ep->qp_failures + 1;
    if (!ep->qp_failures) {
        endpoint_open(ep);
        return;
    }

    uint64_t delay_ns =
        resolver_backoff_ns(ep->resolver, FIRST_REOPEN_NS, ep->qp_failures - 1, LAST_REOPEN_NS);

    resolver_start_timer(ep->resolver, &ep->reopen_timer, TIMER_REOPEN, delay_ns);
}

void endpoint_distrust(struct endpoint *ep, bool moved)
{
    ep->distrust_ns = time_now(ep);
    if (moved) {
        ep->moved_ns = time_now(ep);
        cache_drop_all_paths(&ep->cache);
    }
}
