/* The rules by which news changes the cache. */
#include "engine/cache/learn.h"

#include "engine/cache/evict.h"

/* Within this time of a port's change its announcement is out, so what is older is from before. */
#define ANNOUNCED_NS (500 * IBWAY_MS)

/*
 * Virtual functions, alias GIDs and all that is behind a router share LIDs. So only two physical
 * ports with one LID contradict each other.
 */
static bool lid_claimed_since(const struct cache *cache, const struct peer *peer, uint16_t lid,
                              uint64_t since_ns)
{
    const struct peer *holder = cache_peer_at(cache, lid);

    return holder && holder != peer && holder->is_physical && peer_confirmed_ns(holder) > since_ns;
}

static void place_peer(struct cache *cache, struct peer *peer, uint16_t lid, uint64_t at_ns)
{
    if (peer->is_physical && lid_claimed_since(cache, peer, lid, at_ns))
        lid = 0;
    if (peer->lid != lid)
        cache_set_lid(cache, peer, lid);

    struct peer *holder = peer->is_physical ? cache_peer_at(cache, lid) : peer;

    if (!lid || holder == peer)
        return;
    /* One that is not known to be physical may share the LID, or may have left it: ask again. */
    if (holder && !holder->is_virtual && peer_confirmed_ns(holder) <= at_ns) {
        tally_probe(cache->tally, PROBE_LID_TAKEN_OVER);
        cache_set_lid(cache, holder, 0);
    }
    cache_name_by_lid(cache, peer);
}

/* A new QPN alone is a restart of the daemon. ibacm does not say whether its port changed too. */
static bool port_has_changed(const struct peer *peer, const struct sender *from)
{
    const struct ibway_acm_port *port = &from->port;

    if (peer->lid && peer->lid != from->lid)
        return true;
    if (peer->rate_code && port->rate_code)
        return peer->epoch != port->epoch || peer->rate_code != port->rate_code ||
               peer->mtu_code != port->mtu_code;
    if (peer->qpn)
        return peer->qpn != from->qpn;
    return port->just_changed && peer->asked_ns && peer->asked_ns + ANNOUNCED_NS < from->heard_ns;
}

/* True if the peer has changed. */
static bool update_peer(struct cache *cache, struct peer *peer, const struct sender *from)
{
    bool changed = false;

    if (from->heard_ns < peer->heard_ns)
        return false;
    if (from->port.rate_code) {
        peer->is_virtual = from->port.is_virtual;
        peer->is_physical = !from->port.is_virtual;
    }
    if (from->heard_ns >= peer->asked_ns) {
        changed = port_has_changed(peer, from);
        if (changed || (peer->qpn && peer->qpn != from->qpn))
            tally_add(cache->tally, IBWAY_COUNTER_PEER_CHANGES);
        if (changed)
            cache_drop_paths(cache, peer);
    }
    place_peer(cache, peer, from->heard_ns >= peer->asked_ns ? from->lid : peer->lid,
               MAX(from->heard_ns, peer->asked_ns));
    peer->qpn = from->qpn;
    peer->group = from->group;
    peer->rate_code = from->port.rate_code;
    peer->mtu_code = from->port.mtu_code;
    peer->epoch = from->port.epoch;
    peer->heard_ns = from->heard_ns;
    return changed;
}

static void bind_address(struct cache *cache, const struct ibway_addr *addr, struct peer *peer,
                         const struct sender *from, enum ibway_origin origin, bool wanted)
{
    struct binding *binding = cache_add_binding(cache, addr, peer, wanted);

    if (!binding)
        return;
    if (binding->peer != peer && binding->origin == IBWAY_ORIGIN_PEER &&
        origin == IBWAY_ORIGIN_PEER && !wanted)
        binding->contested = true;
    if (from->heard_ns < binding->heard_ns)
        return;
    if (binding->peer != peer)
        tally_probe(cache->tally, PROBE_ADDRESS_MOVED);
    binding_set_peer(binding, peer);
    binding->origin = origin;
    binding->heard_ns = from->heard_ns;
    binding->lid = from->lid;
    binding->qpn = from->qpn;
    if (origin == IBWAY_ORIGIN_PEER && from->heard_ns == peer->heard_ns)
        cache_set_alias(cache, peer, addr);
}

bool learn_is_old_news(const struct cache *cache, const struct sender *from,
                       const struct ibway_addr *addr)
{
    const struct peer *peer = cache_peer(cache, &from->gid);
    const struct binding *binding = addr ? cache_binding(cache, addr) : NULL;

    return peer && peer->heard_ns >= from->heard_ns &&
           (!addr || (binding && binding->heard_ns >= from->heard_ns));
}

enum learnt learn_sender(struct cache *cache, const struct sender *from,
                         const struct ibway_addr *addr, bool announced, bool wanted)
{
    const struct peer *known = announced ? cache_peer(cache, &from->gid) : NULL;

    if (announced && (!known || known->qpn != from->qpn || known->lid != from->lid))
        cache->arrival_ns = MAX(cache->arrival_ns, from->heard_ns);

    struct peer *peer = cache_add_peer(cache, &from->gid, wanted);

    if (!peer) {
        /* There is no room for the address's new owner, but the old one is wrong all the same. */
        const struct binding *binding = addr ? cache_binding(cache, addr) : NULL;

        if (binding && binding->heard_ns < from->heard_ns)
            learn_binding_is_wrong(cache, addr, from->heard_ns);
        return LEARNT_NOTHING;
    }

    bool changed = update_peer(cache, peer, from);

    if (addr)
        bind_address(cache, addr, peer, from, IBWAY_ORIGIN_PEER, wanted);
    return changed ? LEARNT_PEER_CHANGED : LEARNT_PEER;
}

static bool contradicted(const struct cache *cache, const struct peer *peer, uint16_t lid,
                         bool is_physical, uint64_t asked_ns)
{
    return (peer && peer->lid != lid && peer_confirmed_ns(peer) > asked_ns) ||
           ((is_physical || (peer && peer->is_physical)) &&
            lid_claimed_since(cache, peer, lid, asked_ns));
}

bool learn_is_outdated(const struct cache *cache, const struct sender *from, uint64_t asked_ns)
{
    const struct peer *peer = cache_peer(cache, &from->gid);
    bool is_physical = from->port.rate_code && !from->port.is_virtual;

    return contradicted(cache, peer, from->lid, is_physical, asked_ns) ||
           (peer && peer->heard_ns > asked_ns &&
            (peer->qpn != from->qpn || port_has_changed(peer, from)));
}

/* The base LID of the port that a path leads to. Switches have no LMC, so it is partly a guess. */
static uint16_t base_lid(const struct cache *cache, const struct peer *peer, uint16_t dlid,
                         const struct path_key *key)
{
    uint16_t masked = dlid & (uint16_t)~lmc_mask(cache->port);

    if (cache->port->ethernet)
        return 0;
    if (peer && (peer->lid == dlid || peer->lid == masked))
        return peer->lid;
    return key->target_bits ? masked : dlid;
}

bool learn_path(struct cache *cache, const struct path_news *news)
{
    const struct ibway_path *path = news->path;
    struct peer *peer = cache_peer(cache, &path->dgid);
    uint16_t lid = base_lid(cache, peer, path->dlid, &news->key);

    if (contradicted(cache, peer, lid, news->names_lid, news->asked_ns)) {
        tally_probe(cache->tally, PROBE_PATH_RESPONSE_OUTDATED);
        return false;
    }
    if (!(peer = cache_add_peer(cache, &path->dgid, news->wanted)))
        return false;
    if (peer->lid && peer->lid != lid)
        tally_add(cache->tally, IBWAY_COUNTER_PEER_CHANGES);
    /* The port has changed since it described itself. */
    if (peer->lid != lid)
        peer->rate_code = 0;
    if (news->names_lid) {
        peer->is_physical = true;
        peer->is_virtual = false;
    }
    place_peer(cache, peer, lid, news->asked_ns);
    peer->asked_ns = MAX(peer->asked_ns, news->asked_ns);

    struct cached_path *cached = cache_add_path(cache, peer, &news->key);

    if (!cached->origin || cached->fetched_ns <= news->asked_ns || !path_is_from_sa(cached))
        path_pack(cache, cached, path, news->origin, news->asked_ns);
    return true;
}

bool learn_path_differs(const struct cached_path *cached, const struct cached_path *fresh)
{
    return cached->dlid == fresh->dlid && cached->source_bits == fresh->source_bits &&
           (cached->sl != fresh->sl || cached->mtu != fresh->mtu || cached->rate != fresh->rate ||
            cached->packet_life != fresh->packet_life || cached->hop_limit != fresh->hop_limit ||
            cached->traffic_class != fresh->traffic_class ||
            cached->flow_label != fresh->flow_label || cached->reversible != fresh->reversible);
}

void learn_absent(struct cache *cache, struct peer *peer, uint64_t now_ns)
{
    cache_set_lid(cache, peer, 0);
    peer->asked_ns = now_ns;
}

void learn_contradiction(struct cache *cache, const struct ibway_path *path, uint64_t asked_ns)
{
    struct peer *peer = cache_peer(cache, &path->dgid);

    if (peer && peer->lid && peer_confirmed_ns(peer) < asked_ns &&
        peer->lid != base_lid(cache, peer, path->dlid, &(struct path_key){0}))
        learn_absent(cache, peer, asked_ns);
}

/*
 * The table gives no LID, so the binding takes the one that we have, which is checked as it would
 * be for a lookup by GID. If the SA then gives another, the table is asked again.
 */
void learn_neighbour(struct cache *cache, const struct ibway_addr *addr,
                     const struct ibway_gid *gid, uint64_t now_ns)
{
    struct peer *peer = cache_add_peer(cache, gid, true);
    struct sender from = {*gid, now_ns, peer->qpn, peer->lid};

    tally_probe(cache->tally, PROBE_NEIGHBOUR_FOUND);
    bind_address(cache, addr, peer, &from, IBWAY_ORIGIN_NEIGHBOUR, true);
}

/* A binding from the fabric that has lapsed gives way to the file only where the two agreed. */
static bool copy_address(struct cache *cache, const struct ibway_addr *addr, bool lapsed)
{
    struct binding *binding = cache_binding(cache, addr);
    struct ibway_gid gid;

    if ((!lapsed && binding && binding_holds(cache, binding)) ||
        !cache_preloaded_gid(cache, addr, &gid))
        return false;
    if (binding && binding->origin != IBWAY_ORIGIN_PRELOAD &&
        (binding->origin == IBWAY_ORIGIN_NONE || !ibway_gid_equal(&binding->peer->gid, &gid)))
        return false;

    struct peer *peer = cache_add_peer(cache, &gid, true);

    /* It keeps the old time, so it gives way to anything new that the fabric says. */
    binding = cache_add_binding(cache, addr, peer, true);
    binding_set_peer(binding, peer);
    binding->origin = IBWAY_ORIGIN_PRELOAD;
    return true;
}

static bool copy_path(struct cache *cache, const struct ibway_addr *target)
{
    struct cached_path path;
    struct ibway_gid gid;

    if (!cache_preloaded_path(cache, target, &gid, &path))
        return false;

    struct peer *peer = cache_peer(cache, &gid);
    bool copied = peer && peer->path.origin == IBWAY_ORIGIN_PRELOAD;

    if (copied && peer->path.dlid == path.dlid && peer->path.fetched_ns == path.fetched_ns &&
        !learn_path_differs(&peer->path, &path))
        return false;
    if (peer && peer_confirmed_ns(peer) &&
        (peer->lid != path.dlid || (peer->path.origin && !copied)))
        return false;
    if (lid_claimed_since(cache, peer, path.dlid, 0))
        return false;

    peer = cache_add_peer(cache, &gid, true);
    peer->is_physical = true;
    place_peer(cache, peer, path.dlid, 0);
    peer->path = path;
    return true;
}

bool learn_from_files(struct cache *cache, const struct ibway_addr *target, bool lapsed)
{
    if (preload_is_empty(cache->preload))
        return false;
    if (target->type == IBWAY_ADDR_GID || target->type == IBWAY_ADDR_LID)
        return copy_path(cache, target);

    bool copied = copy_address(cache, target, lapsed);
    const struct peer *peer = cache_peer_named(cache, target);

    if (!peer)
        return copied;

    struct ibway_addr gid = ibway_addr_of_gid(&peer->gid);

    return copy_path(cache, &gid) || copied;
}

/* The binding stays, with the time, so that nothing heard before now can bring it back. */
void learn_binding_is_wrong(struct cache *cache, const struct ibway_addr *addr, uint64_t now_ns)
{
    struct binding *binding = cache_binding(cache, addr);

    if (!binding)
        return;
    binding->origin = IBWAY_ORIGIN_NONE;
    binding->heard_ns = now_ns;
}

void learn_distrust(struct cache *cache, bool moved, uint64_t now_ns)
{
    cache->distrust_ns = now_ns;
    if (moved) {
        cache->moved_ns = now_ns;
        cache_drop_all_paths(cache);
    }
}

void learn_forget(struct cache *cache, const struct ibway_addr *addr)
{
    if (addr->type == IBWAY_ADDR_NONE) {
        cache_clear(cache);
        return;
    }

    struct peer *peer = cache_peer_named(cache, addr);

    if (peer) {
        cache_remove_bindings(cache, peer);
        cache_remove_peer(cache, peer);
    }
}
