/* Reports on a resolver's ports, endpoints and cache. */
#include "engine/resolver/survey.h"

#include <string.h>

void ibway_resolver_status(const struct ibway_resolver *resolver,
                           struct ibway_resolver_status *status)
{
    *status = (struct ibway_resolver_status){
        .counters = resolver->counters,
        .failures = resolver->failures,
        .ports = resolver->ports->len,
        .waiting = resolver->client_waiters + resolver->own_waiters,
    };
}

uint64_t ibway_resolver_probe_hits(const struct ibway_resolver *resolver, size_t probe)
{
    return probe < PROBE_COUNT ? resolver->probes[probe] : 0;
}

bool ibway_resolver_port(const struct ibway_resolver *resolver, size_t index,
                         struct ibway_port_status *status)
{
    if (index >= resolver->ports->len)
        return false;

    const struct port *port = port_at(resolver, index);

    *status = (struct ibway_port_status){
        .id = port->id,
        .info = &port->info,
        .lookup_deadline_ns = port_deadline_ns(port),
        .sa_silent = port->sa.reported,
        .sa_latency_ns = port->sa.latency_ns,
        .sa_answered_ns = port->sa.answered_ns,
        .sa_in_flight = port->sa.in_flight.length,
        .sa_queued = port->sa.urgent.length + port->sa.paths.length,
        .fabric_size = bulk_fabric_size(port),
    };
    for (unsigned i = 0; i < port->endpoints->len; i++)
        status->sa_queued += endpoint_at(port, i)->bulk.held.length;
    return true;
}

static const struct endpoint *nth_endpoint(const struct ibway_resolver *resolver, size_t index)
{
    for (unsigned i = 0; i < resolver->ports->len; i++) {
        const struct port *port = port_at(resolver, i);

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
        .port = ep->port->id,
        .info = &ep->port->info,
        .pkey = ep->pkey,
        .qpn = ep->qpn,
        .addresses = (const struct ibway_addr *)ep->addresses->data,
        .address_count = ep->addresses->len,
        .group_count = ep->group_count,
        .counters = ep->counters,
        .peers = g_hash_table_size(ep->cache.peers),
        .bindings = g_hash_table_size(ep->cache.bindings),
        .requests_in_flight = ep->requests_in_flight,
        .requests_queued =
            ep->unicasts.length + ep->first_multicasts.length + ep->later_multicasts.length,
        .responses_in_flight = ep->responses_in_flight,
        .responses_queued = ep->responses.length,
    };
    for (unsigned i = 0; i < ep->group_count; i++) {
        status->groups[i].mgid = ep->groups[i].record.mgid;
        status->groups[i].mlid = ep->groups[i].record.mlid;
        status->groups[i].joined = ep->groups[i].joined;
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

bool ibway_client_find_endpoint(const struct ibway_resolver *resolver,
                                const struct ibway_client_request *request,
                                struct ibway_endpoint_status *endpoint)
{
    unsigned number = 0;

    for (size_t i = 0; ibway_resolver_endpoint(resolver, i, endpoint); i++) {
        if (!endpoint->info->active ||
            (request->port_number && request->port_number != endpoint->info->number))
            continue;
        if (request->endpoint ? ++number == request->endpoint
                              : has_address(endpoint, &request->lookup.source))
            return true;
    }
    return false;
}

static enum ibway_state state_of(const struct endpoint *ep, const struct ibway_addr *target,
                                 const struct survey *survey)
{
    if (!ep->port->info.active)
        return IBWAY_STATE_INIT;
    if (survey->needs_address)
        return query_find(ep, QUERY_ADDRESS, target, NULL) ? IBWAY_STATE_QUERY_ADDR
                                                           : IBWAY_STATE_INIT;
    if (survey->path && !survey->suspect)
        return IBWAY_STATE_READY;

    struct ibway_addr addr = survey_route_addr(survey, target);

    if (query_find(ep, QUERY_PATH, &addr, &survey->key))
        return IBWAY_STATE_QUERY_ROUTE;
    return survey->binding || (survey->peer && survey->peer->lid) ? IBWAY_STATE_ADDR_RESOLVED
                                                                  : IBWAY_STATE_INIT;
}

enum ibway_state ibway_resolver_state(const struct ibway_resolver *resolver, uint64_t now_ns,
                                      const struct ibway_lookup *lookup)
{
    enum ibway_cause cause;
    const struct endpoint *ep = select_endpoint(resolver, lookup, &cause);
    struct ibway_addr target = select_target(lookup);

    if (!ep)
        return IBWAY_STATE_INIT;
    if (endpoint_owns(ep, &target)) {
        if (resolver->options.loopback_prot == IBWAY_LOOPBACK_LOCAL)
            return IBWAY_STATE_READY;
        target = ibway_addr_of_gid(&ep->port->info.gids[0]);
    }

    struct path_key key = select_key(ep, &lookup->hint);
    struct survey survey = survey_take(ep, &target, &key, now_ns, now_ns);

    return state_of(ep, &target, &survey);
}

static void add_entry(GArray *entries, const struct endpoint *ep, const struct ibway_addr *addr,
                      const struct peer *peer, const struct binding *binding, uint64_t now_ns)
{
    struct survey survey = survey_take(ep, addr, &(struct path_key){0}, now_ns, now_ns);
    struct ibway_entry entry = {
        .port = ep->port->id,
        .pkey = ep->pkey,
        .addr = *addr,
        .state = state_of(ep, addr, &survey),
    };

    if (peer) {
        uint64_t confirmed_ns = binding ? binding->heard_ns : peer_confirmed_ns(peer);

        entry.origin = binding ? binding->origin : peer->path.origin;
        if (!binding && !entry.origin && peer->qpn)
            entry.origin = IBWAY_ORIGIN_PEER;
        entry.age_ns = confirmed_ns ? now_ns - MIN(confirmed_ns, now_ns) : 0;
        entry.qpn = peer->qpn;
    }
    if (survey.peer && survey.path) {
        path_unpack(ep, survey.peer, survey.path, &entry.path);
    } else if (survey.peer) {
        entry.path.dgid = survey.peer->gid;
        entry.path.dlid = survey.peer->lid;
    }
    g_array_append_val(entries, entry);
}

static int compare_entries(const void *first, const void *second)
{
    const struct ibway_addr *a = &((const struct ibway_entry *)first)->addr;
    const struct ibway_addr *b = &((const struct ibway_entry *)second)->addr;

    if (a->type != b->type)
        return a->type - b->type;
    return memcmp(a->bytes, b->bytes, sizeof(a->bytes));
}

static GArray *list_entries(const struct endpoint *ep, uint64_t now_ns,
                            const struct ibway_addr *target)
{
    GArray *entries = g_array_new(FALSE, FALSE, sizeof(struct ibway_entry));
    const struct peer *only = target ? cache_peer_named(&ep->cache, target) : NULL;
    GHashTableIter iter;
    void *key;

    g_hash_table_iter_init(&iter, ep->cache.bindings);
    while (g_hash_table_iter_next(&iter, &key, NULL)) {
        const struct binding *binding = binding_of_key(key);
        struct ibway_addr addr = binding_addr(binding);

        if (binding->origin && (!target || binding->peer == only))
            add_entry(entries, ep, &addr, binding->peer, binding, now_ns);
    }

    g_hash_table_iter_init(&iter, ep->cache.peers);
    while (g_hash_table_iter_next(&iter, &key, NULL)) {
        const struct peer *peer = key;
        struct ibway_addr addr = ibway_addr_of_gid(&peer->gid);

        if (!target || peer == only)
            add_entry(entries, ep, &addr, peer, NULL, now_ns);
    }

    g_hash_table_iter_init(&iter, ep->queries);
    while (g_hash_table_iter_next(&iter, &key, NULL)) {
        const struct query_key *asked = key;
        bool plain = asked->kind == QUERY_PATH && path_key_is_plain(&asked->path);

        if ((plain || asked->kind == QUERY_ADDRESS) &&
            !cache_peer_named(&ep->cache, &asked->addr) &&
            (!target || ibway_addr_equal(target, &asked->addr)))
            add_entry(entries, ep, &asked->addr, NULL, NULL, now_ns);
    }
    g_array_sort(entries, compare_entries);
    return entries;
}

size_t ibway_resolver_entries(const struct ibway_resolver *resolver, uint64_t now_ns,
                              const struct ibway_addr *target, struct ibway_entry **entries)
{
    GArray *all = g_array_new(FALSE, FALSE, sizeof(struct ibway_entry));
    const struct endpoint *ep;

    for (size_t i = 0; (ep = nth_endpoint(resolver, i)); i++) {
        GArray *some = list_entries(ep, now_ns, target);

        g_array_append_vals(all, some->data, some->len);
        g_array_free(some, TRUE);
    }

    size_t count = all->len;

    *entries = (struct ibway_entry *)(void *)g_array_free(all, FALSE);
    return count;
}
