/* Reports on a resolver's ports, endpoints and cache. */
#include "engine/resolver/inspect.h"

#include "engine/resolver/facts.h"
#include "engine/resolver/resolver.h"
#include "engine/resolver/select.h"

#include <string.h>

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

/* What a lookup that began now would see. */
static enum ibway_state look(struct view *view, struct waiter *waiter, uint64_t now_ns)
{
    waiter->started_ns = now_ns;
    waiter->deadline_ns = IBWAY_NEVER;
    view_take(view, waiter, now_ns);
    return waiter->ep->local.port->info.active ? ibway_state_of(&view->facts) : IBWAY_STATE_INIT;
}

enum ibway_state ibway_resolver_state(const struct ibway_resolver *resolver, uint64_t now_ns,
                                      const struct ibway_lookup *lookup)
{
    struct waiter waiter;
    struct view view;

    return select_waiter(resolver->ports, lookup, &waiter) ? IBWAY_STATE_INIT
                                                           : look(&view, &waiter, now_ns);
}

static void add_entry(GArray *entries, struct endpoint *ep, const struct ibway_addr *addr,
                      const struct path_key *key, const struct peer *peer,
                      const struct binding *binding, uint64_t now_ns)
{
    struct waiter waiter = waiter_make(ep, FOR_CLIENT, addr);
    struct view view;

    if (key)
        waiter.key = *key;

    struct ibway_entry entry = {
        .port = ep->local.port->id,
        .pkey = ep->local.pkey,
        .addr = *addr,
        .state = look(&view, &waiter, now_ns),
    };

    if (peer) {
        uint64_t confirmed_ns = binding ? binding->heard_ns : peer_confirmed_ns(peer);

        entry.origin = binding ? binding->origin : peer->path.origin;
        if (!binding && !entry.origin && peer->qpn)
            entry.origin = IBWAY_ORIGIN_PEER;
        entry.age_ns = confirmed_ns ? now_ns - MIN(confirmed_ns, now_ns) : 0;
        entry.qpn = peer->qpn;
    }
    if (view.found.peer && view.found.path) {
        path_unpack(&ep->local.cache, view.found.peer, &view.found.key, view.found.path,
                    &entry.path);
        entry.origin = key ? view.found.path->origin : entry.origin;
        entry.path_age_ns = now_ns - MIN(view.found.path->fetched_ns, now_ns);
    } else if (view.found.peer) {
        entry.path.dgid = view.found.peer->gid;
        entry.path.dlid = view.found.peer->lid;
    }
    g_array_append_val(entries, entry);
}

/* A path for a service, a class or another of our LIDs or GIDs has an entry of its own. */
static void add_keyed_entry(GArray *entries, struct endpoint *ep, const struct peer *peer,
                            const struct path_key *key, uint64_t now_ns)
{
    struct ibway_addr addr = key->target_bits ? ibway_addr_of_lid(peer->lid + key->target_bits)
                                              : ibway_addr_of_gid(&peer->gid);

    if (key->source_index >= ep->local.port->info.gid_count)
        return;
    add_entry(entries, ep, &addr, key, peer, NULL, now_ns);

    struct ibway_entry *entry = &g_array_index(entries, struct ibway_entry, entries->len - 1);

    entry->path.service_id = key->service_id;
    entry->path.qos_class = key->qos_class;
    entry->asked_traffic_class = key->traffic_class;
}

static int compare_entries(const void *first, const void *second)
{
    const struct ibway_addr *a = &((const struct ibway_entry *)first)->addr;
    const struct ibway_addr *b = &((const struct ibway_entry *)second)->addr;

    if (a->type != b->type)
        return a->type - b->type;
    return memcmp(a->bytes, b->bytes, sizeof(a->bytes));
}

static GArray *list_entries(struct endpoint *ep, uint64_t now_ns, const struct ibway_addr *target)
{
    GArray *entries = g_array_new(FALSE, FALSE, sizeof(struct ibway_entry));
    const struct peer *only = target ? cache_peer_named(&ep->local.cache, target) : NULL;
    void *key;

    for (uint32_t cursor = 0; (key = ibway_set_next(&ep->local.cache.bindings, &cursor));) {
        const struct binding *binding = key;
        struct ibway_addr addr = binding_addr(binding);

        if (binding->origin == IBWAY_ORIGIN_PRELOAD && !binding_holds(&ep->local.cache, binding))
            continue;
        if (binding->origin && (!target || binding->peer == only))
            add_entry(entries, ep, &addr, NULL, binding->peer, binding, now_ns);
    }

    for (uint32_t cursor = 0; (key = ibway_set_next(&ep->local.cache.peers, &cursor));) {
        const struct peer *peer = key;
        struct ibway_addr addr = ibway_addr_of_gid(&peer->gid);

        if (!target || peer == only)
            add_entry(entries, ep, &addr, NULL, peer, NULL, now_ns);
    }

    for (uint32_t cursor = 0; (key = ibway_set_next(&ep->local.queries.set, &cursor));) {
        const struct question *asked = key;
        bool plain = asked->kind == QUERY_PATH && path_key_is_plain(&asked->path);

        if ((plain || asked->kind == QUERY_ADDRESS) &&
            !cache_peer_named(&ep->local.cache, &asked->addr) &&
            (!target || ibway_addr_equal(target, &asked->addr)))
            add_entry(entries, ep, &asked->addr, NULL, NULL, NULL, now_ns);
    }

    const struct peer *owner;
    struct path_key class;

    for (uint32_t cursor = 0; cache_next_keyed_path(&ep->local.cache, &cursor, &owner, &class);)
        if (!target || owner == only)
            add_keyed_entry(entries, ep, owner, &class, now_ns);
    g_array_sort(entries, compare_entries);
    return entries;
}

size_t ibway_resolver_entries(const struct ibway_resolver *resolver, uint64_t now_ns,
                              const struct ibway_addr *target, struct ibway_entry **entries)
{
    GArray *all = g_array_new(FALSE, FALSE, sizeof(struct ibway_entry));
    struct endpoint *ep;

    for (size_t i = 0; (ep = nth_endpoint(resolver, i)); i++) {
        struct ibway_addr here =
            target ? addr_on_subnet(&ep->local.port->info, target) : (struct ibway_addr){0};
        GArray *some = list_entries(ep, now_ns, target ? &here : NULL);

        g_array_append_vals(all, some->data, some->len);
        g_array_free(some, TRUE);
    }

    size_t count = all->len;

    *entries = (struct ibway_entry *)(void *)g_array_free(all, FALSE);
    return count;
}
