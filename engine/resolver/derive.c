/* An endpoint's patterns, and when they apply. */
#include "engine/resolver/derive.h"

enum { MAX_CLASSES = 16 };

struct service_class {
    struct path_key key;
    struct pattern pattern;
    uint64_t asked_ns; /* when the latest sample was asked for */
    uint32_t asked;    /* how many have been, since the last change */
    struct ibway_gid last_asked;
};

/* What the SA said before this time may no longer hold. */
static uint64_t changed_ns(const struct endpoint *ep)
{
    return MAX(ep->local.cache.distrust_ns, ep->local.port->suspect_ns);
}

static bool applies(const struct endpoint *ep, const struct peer *peer, const struct path_key *key)
{
    const struct local_port *port = ep->local.port;

    return port->context->options.route_prot == IBWAY_ROUTE_AUTO && !port->paths_differ &&
           !port->info.ethernet && !port->info.requires_grh && !key->source_index &&
           !key->source_bits && !key->target_bits && peer && peer->lid && peer->rate_code &&
           peer->is_physical && peer->heard_ns >= ep->local.cache.moved_ns &&
           !port_has_lid(port, peer->lid);
}

static struct service_class *find_class(const struct endpoint *ep, const struct path_key *key)
{
    for (unsigned i = 0; ep->classes && i < ep->classes->len; i++)
        if (path_key_equal(&g_array_index(ep->classes, struct service_class, i).key, key))
            return &g_array_index(ep->classes, struct service_class, i);
    return NULL;
}

/* Programs that take any free port make many classes. The one with the fewest samples gives way. */
static struct service_class *add_class(struct endpoint *ep, const struct path_key *key)
{
    struct service_class *service = find_class(ep, key);
    unsigned least = 0;

    if (service)
        return service;
    if (!ep->classes)
        ep->classes = g_array_new(FALSE, FALSE, sizeof(struct service_class));
    if (ep->classes->len == MAX_CLASSES) {
        const struct service_class *all = (const void *)ep->classes->data;

        g_assert(all);
        for (unsigned i = 1; i < MAX_CLASSES; i++)
            if (all[i].pattern.samples < all[least].pattern.samples)
                least = i;
        g_array_remove_index(ep->classes, least);
    }
    g_array_append_vals(ep->classes, &(struct service_class){*key}, 1);
    return find_class(ep, key);
}

enum derivation derive_path(const struct endpoint *ep, const struct found *found,
                            struct cached_path *path)
{
    if (!applies(ep, found->peer, &found->key))
        return DERIVE_NEVER;

    const struct service_class *service = find_class(ep, &found->key);

    if (!service || service->pattern.first.fetched_ns < ep->local.cache.moved_ns ||
        !pattern_covers(&service->pattern, &ep->local.port->info, found->peer,
                        qos_is_off(&ep->port->qos)))
        return DERIVE_SAMPLING;
    *path = pattern_derive(&service->pattern, &ep->local.port->info, found->peer);
    return service->pattern.first.fetched_ns < changed_ns(ep) ? DERIVE_DOUBTFUL : DERIVE_NOW;
}

struct query *derive_awaited_sample(const struct endpoint *ep, const struct path_key *key)
{
    const struct service_class *service = find_class(ep, key);

    if (!service || service->asked < PATTERN_SAMPLES || service->asked_ns < changed_ns(ep))
        return NULL;

    struct ibway_addr gid = ibway_addr_of_gid(&service->last_asked);

    return query_find(&ep->local, QUERY_PATH, &gid, key);
}

void derive_on_asked(struct endpoint *ep, const struct peer *peer, const struct path_key *key)
{
    struct service_class *service = add_class(ep, key);

    service->asked =
        service->asked_ns < changed_ns(ep) ? 1 : MIN(service->asked + 1, PATTERN_SAMPLES);
    service->asked_ns = time_now(&ep->local);
    service->last_asked = peer->gid;
}

bool derive_on_answer(struct endpoint *ep, const struct path_key *key,
                      const struct ibway_path *path, uint64_t asked_ns)
{
    struct local_port *port = ep->local.port;
    const struct peer *peer = cache_peer(&ep->local.cache, &path->dgid);
    uint64_t interval_ns = (uint64_t)port->context->options.verify_interval_s * IBWAY_SECOND;
    struct path_key served = *key;
    struct cached_path sample;

    if (!qos_heeds(&ep->port->qos, key->service_id))
        served.service_id = 0;
    /* A peer that has been silent for long may no longer have the rate that it told us. */
    if (!applies(ep, peer, &served) || asked_ns < changed_ns(ep) ||
        (interval_ns && peer->heard_ns + 2 * interval_ns < asked_ns))
        return false;

    struct pattern *pattern = &add_class(ep, &served)->pattern;

    if (pattern->first.fetched_ns < changed_ns(ep))
        *pattern = (struct pattern){0};

    bool was_in_use = pattern->samples == PATTERN_SAMPLES;

    path_pack(&ep->local.cache, &sample, path, IBWAY_ORIGIN_SA, asked_ns);
    if (pattern_sample(pattern, &port->info, peer, &sample, qos_is_off(&ep->port->qos)))
        return true;
    probe(port->context, PROBE_PATHS_DIFFER);
    port->paths_differ = true;
    /* The cause may be a new policy, which would have changed the samples too. */
    if (was_in_use)
        port->suspect_ns = asked_ns;
    port_notice(port, IBWAY_NOTICE_PATHS_DIFFER, ep->local.pkey, path->dlid);
    return false;
}

const struct pattern *derive_next_pattern(const struct endpoint *ep, unsigned *cursor,
                                          struct path_key *key)
{
    while (ep->classes && !ep->local.port->paths_differ && *cursor < ep->classes->len) {
        const struct service_class *service =
            &g_array_index(ep->classes, struct service_class, (*cursor)++);

        *key = service->key;
        if (service->pattern.samples == PATTERN_SAMPLES)
            return &service->pattern;
    }
    return NULL;
}

void derive_restore(struct endpoint *ep, const struct path_key *key, const struct pattern *pattern)
{
    if (!find_class(ep, key))
        add_class(ep, key)->pattern = *pattern;
}

void derive_forget(struct endpoint *ep)
{
    g_clear_pointer(&ep->classes, g_array_unref);
}
