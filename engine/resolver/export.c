/* Turns a resolver's knowledge into events. restore.c reads them back. */
#include "engine/query/path.h"
#include "engine/resolver/derive.h"
#include "engine/resolver/port.h"
#include "engine/resolver/resolver.h"
#include "engine/resolver/saved.h"

struct exporter {
    const struct ibway_resolver *resolver;
    bool all;
    uint64_t now_ns;
    void (*give)(void *context, const struct ibway_event *event);
    void *context;
    uint32_t port; /* that is being exported */
};

static void give(const struct exporter *export, struct ibway_event event)
{
    event.port = export->port;
    export->give(export->context, &event);
}

static void give_saved(const struct exporter *export, struct ibway_saved saved)
{
    give(export, (struct ibway_event){IBWAY_EVENT_RESTORE, .saved = &saved});
}

static void export_port_facts(const struct exporter *export, const struct port_clients *port)
{
    struct ibway_saved_port saved = {
        .suspect_ns = port->local.suspect_ns,
        .next_audit_ns = port->auditor.next_ns,
        .fabric_ports = port->local.fabric_ports,
        .highest_lid = port->local.highest_lid,
        .epoch = port->local.epoch,
        .qos_known = port->qos.known,
        .qos_on = port->qos.on,
        .qos_was_off = port->qos.was_off,
        .sa_answered_ns = IBWAY_NEVER,
    };

    if (export->all) {
        saved.last_qp = port->local.context->last_qp;
        saved.sa_silent = port->sa.reported;
        saved.sa_latency_ns = port->sa.latency_ns;
        saved.sa_answered_ns = port->sa.answered_ns;
        saved.paths_differ = port->local.paths_differ;
    }
    give_saved(export, (struct ibway_saved){IBWAY_SAVED_PORT, .port = saved});
}

static void export_peer(const struct exporter *export, const struct cache *cache,
                        const struct peer *peer)
{
    const struct ibway_saved_peer saved = {
        .heard_ns = peer->heard_ns,
        .asked_ns = peer->asked_ns,
        .qpn = peer->qpn,
        .lid = peer->lid,
        .group = peer->group,
        .rate_code = peer->rate_code,
        .mtu_code = peer->mtu_code,
        .epoch = peer->epoch,
        .used = peer->used,
        .is_physical = peer->is_physical,
        .is_virtual = peer->is_virtual,
        .first_shared = peer->first_shared,
        .named_by_lid = cache_peer_at(cache, peer->lid) == peer,
    };

    give_saved(export,
               (struct ibway_saved){IBWAY_SAVED_PEER, *cache->pkey, peer->gid, .peer = saved});
}

/* Other paths are made again from a group or a file, which costs the SA nothing. */
static void export_path(const struct exporter *export, const struct cache *cache,
                        const struct peer *peer, const struct path_key *key,
                        const struct cached_path *path)
{
    struct ibway_saved saved = {IBWAY_SAVED_PATH, *cache->pkey,     peer->gid,
                                path->origin,     path->fetched_ns, .key = *key};

    if (!path_is_from_sa(path) || key->source_index >= cache->port->gid_count)
        return;
    path_unpack(cache, peer, key, path, &saved.path);
    give_saved(export, saved);
}

static void export_binding(const struct exporter *export, const struct cache *cache,
                           const struct binding *binding)
{
    const struct ibway_saved_binding saved = {binding_addr(binding), binding->qpn, binding->lid,
                                              binding->used,
                                              cache_alias(cache, binding->peer) == binding};

    if (binding->origin != IBWAY_ORIGIN_PRELOAD)
        give_saved(export,
                   (struct ibway_saved){IBWAY_SAVED_BINDING, *cache->pkey, binding->peer->gid,
                                        binding->origin, binding->heard_ns, .binding = saved});
}

static void export_cache(const struct exporter *export, const struct cache *cache)
{
    /* Another process has not heard what happened meanwhile, so it confirms all of this. */
    const struct ibway_saved_endpoint times = {cache->distrust_ns, cache->moved_ns, cache->up_ns,
                                               export->all ? cache->restored_ns : IBWAY_NEVER};
    const struct cached_path *path;
    const struct binding *binding;
    const struct peer *peer;
    struct path_key key = {0};

    give_saved(export, (struct ibway_saved){IBWAY_SAVED_ENDPOINT, *cache->pkey, .endpoint = times});
    for (uint32_t cursor = 0; (peer = ibway_set_next(&cache->peers, &cursor));) {
        if (!peer_confirmed_ns(peer))
            continue;
        export_peer(export, cache, peer);
        export_path(export, cache, peer, &key, &peer->path);
    }
    for (uint32_t cursor = 0; (path = cache_next_keyed_path(cache, &cursor, &peer, &key));)
        export_path(export, cache, peer, &key, path);
    for (uint32_t cursor = 0; (binding = cache_next_binding(cache, &cursor));)
        export_binding(export, cache, binding);
}

static void export_patterns(const struct exporter *export, const struct endpoint *ep)
{
    struct ibway_saved saved = {IBWAY_SAVED_PATTERN, ep->local.pkey};
    const struct pattern *pattern;

    for (unsigned cursor = 0; (pattern = derive_next_pattern(ep, &cursor, &saved.key));) {
        path_unpack(&ep->local.cache, &(struct peer){0}, &saved.key, &pattern->first, &saved.path);
        saved.learnt_ns = pattern->first.fetched_ns;
        saved.pattern = (struct ibway_saved_pattern){pattern->confirmed_ns, pattern->mtu_ceiling,
                                                     pattern->highest_rate, pattern->highest_mtu,
                                                     pattern->any_rate};
        give_saved(export, saved);
    }
}

static void export_queue_pair(const struct exporter *export, const struct endpoint *ep)
{
    struct ibway_saved_queue_pair saved = {ep->qp.handle, ep->qp.qpn,
                                           ep->groups.attached ? ep->groups.mlid : 0};

    G_STATIC_ASSERT(G_N_ELEMENTS(saved.groups) == MAX_GROUPS);
    for (unsigned i = 0; i < ep->groups.count; i++)
        if (ep->groups.all[i].joined)
            saved.groups[i] = ep->groups.all[i].record;
    if (saved.handle)
        give_saved(export, (struct ibway_saved){IBWAY_SAVED_QUEUE_PAIR, ep->local.pkey,
                                                .queue_pair = saved});
}

static void export_file_path(void *export, const struct ibway_path *path, uint64_t read_ns)
{
    give_saved(export,
               (struct ibway_saved){IBWAY_SAVED_FILE_PATH, .learnt_ns = read_ns, .path = *path});
}

static void export_file_address(void *export, const struct ibway_addr *addr, uint16_t pkey,
                                const struct ibway_gid *gid)
{
    give(export,
         (struct ibway_event){IBWAY_EVENT_PRELOAD_ADDRESS, .neighbour = {*addr, pkey, *gid}});
}

/* If the files are being read again, the driver goes on with that reading, and ends it. */
static void export_files(struct exporter *export, const struct preload *preload)
{
    preload_visit(preload, &preload->previous, export_file_path, export_file_address, export);
    give(export, (struct ibway_event){IBWAY_EVENT_PRELOAD_BEGIN});
    preload_visit(preload, &preload->latest, export_file_path, export_file_address, export);
}

/* A port that is down keeps its caches, so it is shown as it last was, and then goes down. */
static void export_port(struct exporter *export, const struct port *port)
{
    struct ibway_port_info info = *port_info(port);
    struct ibway_event reading = {IBWAY_EVENT_PORT, .reading.info = &info};

    info.active = info.gid_count > 0;
    give(export, reading);
    export_port_facts(export, &port->clients);
    for (unsigned i = 0; i < port->endpoints->len; i++) {
        export_cache(export, &endpoint_at(port, i)->local.cache);
        export_patterns(export, endpoint_at(port, i));
        if (export->all)
            export_queue_pair(export, endpoint_at(port, i));
    }
    if (!export->all)
        return;
    export_files(export, &port->clients.preload);
    info.active = false;
    if (!port_info(port)->active)
        give(export, reading);
    for (unsigned i = 0; i < port->addresses->len; i++) {
        const struct port_address *own = &g_array_index(port->addresses, struct port_address, i);

        give(export,
             (struct ibway_event){IBWAY_EVENT_ADDRESS_ADDED, .address = {own->addr, own->pkey}});
    }
}

static void export_waiter(const struct exporter *export, const struct waiter *waiter)
{
    const struct local_endpoint *ep = &waiter->ep->local;
    const struct ibway_port_info *port = &ep->port->info;
    const struct path_key *key = &waiter->key;
    struct ibway_lookup lookup = {
        .cookie = waiter->cookie,
        .flags = (waiter->nodelay ? IBWAY_LOOKUP_NODELAY : 0) |
                 (waiter->confirm ? IBWAY_LOOKUP_CONFIRM : 0),
        .port = waiter->any_port ? 0 : export->port,
        .max_wait_ns = MAX(waiter->deadline_ns, export->now_ns + 1) - export->now_ns,
        .target = waiter->target,
        .hint = {.service_id = waiter->service_id,
                 .slid = key->source_bits ? port->lid | key->source_bits : 0,
                 .traffic_class = key->traffic_class,
                 .pkey = waiter->any_partition ? 0 : ep->pkey,
                 .qos_class = key->qos_class},
        .owner = waiter->owner,
    };

    if (waiter->link_local) {
        struct ibway_gid here = ibway_addr_gid(&waiter->target);
        struct ibway_gid given = ibway_gid_make(LINK_LOCAL_PREFIX, ibway_gid_guid(&here));

        lookup.target = ibway_addr_of_gid(&given);
    }
    if (key->source_index)
        lookup.hint.sgid = ibway_gid_make(ibway_gid_prefix(&port->gids[0]), waiter->source_guid);
    if (waiter->query->key.kind == QUERY_DIRECT) {
        lookup.flags = IBWAY_LOOKUP_QUERY_SA;
        lookup.hint = *path_query_direct_fields(waiter->query);
    }
    export->give(export->context, &(struct ibway_event){IBWAY_EVENT_LOOKUP, .lookup = &lookup});
}

static void export_lookups(const struct exporter *export, const struct endpoint *ep)
{
    GList *queries = query_list_all(&ep->local);

    for (const GList *query = queries; query; query = query->next)
        for (const GList *link = ((struct query *)query->data)->waiters.head; link;
             link = link->next)
            if (((const struct waiter *)link->data)->role == FOR_CLIENT)
                export_waiter(export, link->data);
    g_list_free(queries);
}

static void export_counts(const struct exporter *export, enum ibway_saved_kind kind, uint16_t pkey,
                          const uint64_t *counts, uint32_t size)
{
    for (uint32_t i = 0; i < size; i++)
        if (counts[i])
            give_saved(export, (struct ibway_saved){kind, pkey, .index = i, .count = counts[i]});
}

static void export_counters(const struct exporter *export, const struct endpoint *ep)
{
    export_counts(export, IBWAY_SAVED_COUNTER, ep->local.pkey, ep->local.tally.counters,
                  IBWAY_COUNTER_COUNT);
}

static void export_endpoints(struct exporter *export,
                             void (*export_one)(const struct exporter *, const struct endpoint *))
{
    for (unsigned p = 0; p < export->resolver->ports->len; p++) {
        const struct port *port = port_at(export->resolver->ports, p);

        export->port = port->clients.local.id;
        for (unsigned e = 0; e < port->endpoints->len; e++)
            export_one(export, endpoint_at(port, e));
    }
}

void ibway_resolver_export(const struct ibway_resolver *resolver, enum ibway_export what,
                           uint64_t now_ns, void (*to)(void *context, const struct ibway_event *),
                           void *context)
{
    struct exporter export = {resolver, what == IBWAY_EXPORT_ALL, now_ns, to, context};

    for (unsigned p = 0; p < resolver->ports->len; p++) {
        const struct port *port = port_at(resolver->ports, p);

        export.port = port->clients.local.id;
        if (export.all || port_info(port)->active)
            export_port(&export, port);
    }
    if (!export.all)
        return;

    /* The counters come after all lookups, which have been counted once already. */
    export_endpoints(&export, export_lookups);
    export_endpoints(&export, export_counters);
    export.port = 0;
    export_counts(&export, IBWAY_SAVED_COUNTER, 0, resolver->context.totals.counters,
                  IBWAY_COUNTER_COUNT);
    export_counts(&export, IBWAY_SAVED_FAILURES, 0, resolver->waiters.failures, IBWAY_CAUSE_COUNT);
}
