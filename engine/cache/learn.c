/* The rules by which news changes the cache. */
#include "engine/cache/learn.h"

#include "engine/cache/evict.h"

static bool lid_claimed_since(const struct cache *cache, const struct peer *peer, uint16_t lid,
                              uint64_t since_ns)
{
    const struct peer *holder = cache_peer_at(cache, lid);

    return holder && holder != peer && peer_confirmed_ns(holder) > since_ns;
}

static void move_peer(struct cache *cache, struct peer *peer, uint16_t lid, uint64_t at_ns)
{
    if (lid_claimed_since(cache, peer, lid, at_ns))
        lid = 0;

    struct peer *holder = cache_peer_at(cache, lid);

    if (holder) {
        tally_probe(cache->tally, PROBE_LID_TAKEN_OVER);
        cache_set_lid(cache, holder, 0);
    }
    cache_set_lid(cache, peer, lid);
}

/* True if the peer has changed. */
static bool update_peer(struct cache *cache, struct peer *peer, const struct sender *from)
{
    bool changed = false;

    if (from->heard_ns < peer->heard_ns)
        return false;
    if (from->heard_ns >= peer->asked_ns) {
        /* A new QPN means a new daemon: whatever else we knew of the peer may have changed too. */
        changed = (peer->qpn && peer->qpn != from->qpn) || (peer->lid && peer->lid != from->lid);
        if (changed) {
            tally_add(cache->tally, IBWAY_COUNTER_PEER_CHANGES);
            cache_drop_paths(cache, peer);
        }
        if (peer->lid != from->lid)
            move_peer(cache, peer, from->lid, from->heard_ns);
    }
    peer->qpn = from->qpn;
    peer->group = from->group;
    peer->heard_ns = from->heard_ns;
    return changed;
}

static void bind_address(struct cache *cache, const struct ibway_addr *addr, struct peer *peer,
                         const struct sender *from, enum ibway_origin origin, bool wanted)
{
    struct binding *binding = cache_add_binding(cache, addr, peer, wanted);

    if (!binding || from->heard_ns < binding->heard_ns)
        return;
    if (binding->peer != peer)
        tally_probe(cache->tally, PROBE_ADDRESS_MOVED);
    binding_set_peer(binding, peer);
    binding->origin = origin;
    binding->heard_ns = from->heard_ns;
    binding->lid = from->lid;
    binding->qpn = from->qpn;
    if (origin == IBWAY_ORIGIN_PEER && from->heard_ns == peer->heard_ns)
        peer->alias = binding;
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

    if (!peer)
        return LEARNT_NOTHING;

    bool changed = update_peer(cache, peer, from);

    if (addr)
        bind_address(cache, addr, peer, from, IBWAY_ORIGIN_PEER, wanted);
    return changed ? LEARNT_PEER_CHANGED : LEARNT_PEER;
}

static bool contradicted(const struct cache *cache, const struct peer *peer, uint16_t lid,
                         uint64_t asked_ns)
{
    return (peer && peer->lid != lid && peer_confirmed_ns(peer) > asked_ns) ||
           lid_claimed_since(cache, peer, lid, asked_ns);
}

bool learn_is_outdated(const struct cache *cache, const struct sender *from, uint64_t asked_ns)
{
    const struct peer *peer = cache_peer(cache, &from->gid);

    return contradicted(cache, peer, from->lid, asked_ns) ||
           (peer && peer->qpn != from->qpn && peer->heard_ns > asked_ns);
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

bool learn_path(struct cache *cache, const struct ibway_path *path, const struct path_key *key,
                uint64_t asked_ns, enum ibway_origin origin, bool wanted)
{
    struct peer *peer = cache_peer(cache, &path->dgid);
    uint16_t lid = base_lid(cache, peer, path->dlid, key);

    if (contradicted(cache, peer, lid, asked_ns)) {
        tally_probe(cache->tally, PROBE_PATH_RESPONSE_OUTDATED);
        return false;
    }
    if (!(peer = cache_add_peer(cache, &path->dgid, wanted)))
        return false;
    if (peer->lid != lid) {
        if (peer->lid)
            tally_add(cache->tally, IBWAY_COUNTER_PEER_CHANGES);
        move_peer(cache, peer, lid, asked_ns);
    }
    peer->asked_ns = MAX(peer->asked_ns, asked_ns);
    path_pack(cache, cache_add_path(cache, peer, key), path, origin, asked_ns);
    return true;
}

void learn_absent(struct cache *cache, struct peer *peer, uint64_t now_ns)
{
    cache_set_lid(cache, peer, 0);
    peer->asked_ns = now_ns;
}

void learn_neighbour(struct cache *cache, const struct ibway_addr *addr,
                     const struct ibway_gid *gid, uint64_t asked_ns, uint64_t now_ns)
{
    struct peer *peer = cache_add_peer(cache, gid, true);
    const struct binding *binding = cache_binding(cache, addr);
    bool news = !binding || binding->peer != peer || binding->origin == IBWAY_ORIGIN_NONE;

    /* The table gives no LID, and the one that we have may be from before the address came. */
    if (news && peer_confirmed_ns(peer) < asked_ns)
        cache_set_lid(cache, peer, 0);

    struct sender from = {*gid, now_ns, peer->qpn, peer->lid};

    tally_probe(cache->tally, PROBE_NEIGHBOUR_FOUND);
    bind_address(cache, addr, peer, &from, IBWAY_ORIGIN_NEIGHBOUR, true);
}

bool learn_preloaded_address(struct cache *cache, const struct ibway_addr *addr,
                             const struct ibway_gid *gid)
{
    const struct binding *binding = cache_binding(cache, addr);

    if (binding && binding->origin != IBWAY_ORIGIN_PRELOAD)
        return false;

    struct peer *peer = cache_add_peer(cache, gid, true);

    /* At time 0, it gives way to anything that the fabric says. */
    bind_address(cache, addr, peer, &(struct sender){0}, IBWAY_ORIGIN_PRELOAD, true);
    return true;
}

void learn_preloaded_path(struct cache *cache, const struct ibway_path *given, uint16_t pkey,
                          uint64_t now_ns)
{
    if (given->slid != cache->port->lid || !given->dlid)
        return;

    struct peer *peer = cache_peer(cache, &given->dgid);
    bool learnt = peer && peer_confirmed_ns(peer) &&
                  (peer->lid != given->dlid ||
                   (peer->path.origin && peer->path.origin != IBWAY_ORIGIN_PRELOAD));

    if (learnt || lid_claimed_since(cache, peer, given->dlid, 0))
        return;

    struct ibway_path path = {
        .dlid = given->dlid,
        .reversible = true,
        .sl = given->sl,
        .pkey = pkey,
        .mtu = given->mtu,
        .rate = given->rate,
        .packet_life = ibway_exactly(cache->port->subnet_timeout),
    };

    peer = cache_add_peer(cache, &given->dgid, true);
    if (peer->lid != given->dlid)
        move_peer(cache, peer, given->dlid, 0);
    path_pack(cache, &peer->path, &path, IBWAY_ORIGIN_PRELOAD, now_ns);
}

/* The binding stays, with the time, so that nothing heard before now can bring it back. */
void learn_binding_is_wrong(struct cache *cache, const struct ibway_addr *addr, uint64_t now_ns)
{
    struct binding *binding = cache_binding(cache, addr);

    if (!binding)
        return;
    binding_set_peer(binding, binding->peer);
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
        peer->doomed = true;
        cache_sweep(cache);
    }
}
