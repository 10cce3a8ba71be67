/* Reports on a resolver's ports and endpoints, and on one destination. */
#include "engine/resolver/inspect.h"

#include "engine/resolver/facts.h"
#include "engine/resolver/resolver.h"
#include "engine/resolver/select.h"

void ibway_resolver_status(const struct ibway_resolver *resolver,
                           struct ibway_resolver_status *status)
{
    *status = (struct ibway_resolver_status){
        .counters = resolver->context.totals.counters,
        .failures = resolver->waiters.failures,
        .ports = resolver->ports->len,
        .waiting = resolver->waiters.for_clients.total + resolver->waiters.own.total,
    };
}

uint64_t ibway_resolver_probe_hits(const struct ibway_resolver *resolver, size_t probe)
{
    return probe < PROBE_COUNT ? resolver->context.totals.probes[probe] : 0;
}

bool ibway_resolver_port(const struct ibway_resolver *resolver, size_t index,
                         struct ibway_port_status *status)
{
    if (index >= resolver->ports->len)
        return false;

    const struct port *port = port_at(resolver->ports, index);

    *status = (struct ibway_port_status){
        .id = port->clients.local.id,
        .info = port_info(port),
        .lookup_deadline_ns = port_deadline_ns(&port->clients.local),
        .sa_silent = port->clients.sa.reported,
        .sa_latency_ns = port->clients.sa.latency_ns,
        .sa_answered_ns = port->clients.sa.answered_ns,
        .sa_in_flight = port->clients.sa.credits.held.length,
        .sa_queued = port->clients.sa.urgent.length + port->clients.sa.paths.length,
        .qos = !port->clients.qos.known ? IBWAY_QOS_UNKNOWN
               : port->clients.qos.on   ? IBWAY_QOS_ON
                                        : IBWAY_QOS_OFF,
        .paths_differ = port->clients.local.paths_differ,
        .fabric_size = fabric_size_get(&port->clients.fabric_size),
    };
    for (unsigned i = 0; i < port->endpoints->len; i++)
        status->tables = MAX(status->tables, table_availability(&endpoint_at(port, i)->table));
    return true;
}

static struct endpoint *nth_endpoint(const struct ibway_resolver *resolver, size_t index)
{
    for (unsigned i = 0; i < resolver->ports->len; i++) {
        const struct port *port = port_at(resolver->ports, i);

        if (index < port->endpoints->len)
            return endpoint_at(port, index);
        index -= port->endpoints->len;
    }
    return NULL;
}

bool ibway_resolver_endpoint(const struct ibway_resolver *resolver, size_t index,
                             struct ibway_endpoint_status *status)
{
    const struct endpoint *ep = nth_endpoint(resolver, index);

    if (!ep)
        return false;

    *status = (struct ibway_endpoint_status){
        .port = ep->local.port->id,
        .info = &ep->local.port->info,
        .pkey = ep->local.pkey,
        .qpn = ep->qp.qpn,
        .addresses = (const struct ibway_addr *)ep->announcer.addresses->data,
        .address_count = ep->announcer.addresses->len,
        .group_count =
            ep->announcer.addresses->len || ep->groups.ever_joined ? ep->groups.count : 0,
        .counters = ep->local.tally.counters,
        .peers = ep->local.cache.peers.size,
        .bindings = ep->local.cache.bindings.size,
        .requests_in_flight = ep->address.credits.held.length,
        .requests_queued = ep->address.unicasts.length + ep->address.multicasts.length,
        .responses_in_flight = ep->responder.in_flight,
        .responses_queued = ep->responder.queue.length,
    };
    if (ep->conflict)
        status->conflict = *ep->conflict;
    for (unsigned i = 0; i < status->group_count; i++) {
        status->groups[i].mgid = ep->groups.all[i].record.mgid;
        status->groups[i].mlid = ep->groups.all[i].record.mlid;
        status->groups[i].joined = ep->groups.all[i].joined;
    }
    return true;
}

static bool has_address(const struct ibway_endpoint_status *endpoint, const struct ibway_addr *addr)
{
    for (size_t i = 0; i < endpoint->address_count; i++)
        if (ibway_addr_equal(&endpoint->addresses[i], addr))
            return true;
    return false;
}

bool ibway_client_names_endpoint(const struct ibway_client_request *request,
                                 const struct ibway_endpoint_status *endpoint, unsigned *number)
{
    if (!endpoint->info->active || !endpoint->address_count ||
        (request->port_number && request->port_number != endpoint->info->number))
        return false;
    return request->endpoint ? ++*number == request->endpoint
                             : has_address(endpoint, &request->lookup.source);
}

enum ibway_state ibway_resolver_state(const struct ibway_resolver *resolver, uint64_t now_ns,
                                      const struct ibway_lookup *lookup)
{
    struct waiter waiter;
    struct view view;

    return select_waiter(resolver->ports, lookup, &waiter) ? IBWAY_STATE_INIT
                                                           : view_state(&view, &waiter, now_ns);
}
