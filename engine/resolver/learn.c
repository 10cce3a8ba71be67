/* Folding what packets, the SA, the neighbour table and files say into the cache. */
#include "engine/resolver/state.h"

void path_pack(const struct endpoint *ep, struct cached_path *cached, const struct ibway_path *path,
               enum ibway_origin origin, uint64_t fetched_ns)
{
    *cached = (struct cached_path){
        .fetched_ns = fetched_ns,
        .flow_label = path->flow_label,
        .hop_limit = path->hop_limit,
        .origin = origin,
        .dlid = path->dlid,
        .pkey = path->pkey,
        .qos_class = path->qos_class,
        .sl = path->sl,
        .reversible = path->reversible,
        .source_bits = path->slid & lmc_mask(ep->port),
        .traffic_class = path->traffic_class,
        .mtu = path->mtu,
        .rate = path->rate,
        .packet_life = path->packet_life,
        .preference = path->preference,
    };
}

void path_unpack(const struct endpoint *ep, const struct peer *peer,
                 const struct cached_path *cached, struct ibway_path *path)
{
    *path = (struct ibway_path){
        .dgid = peer->gid,
        .sgid = ep->port->info.gids[0],
        .dlid = cached->dlid,
        .slid = ep->port->info.lid | cached->source_bits,
        .flow_label = cached->flow_label,
        .hop_limit = cached->hop_limit,
        .traffic_class = cached->traffic_class,
        .reversible = cached->reversible,
        .path_count = cached->origin == IBWAY_ORIGIN_GROUP,
        .sl = cached->sl,
        .pkey = cached->pkey,
        .qos_class = cached->qos_class,
        .mtu = cached->mtu,
        .rate = cached->rate,
        .packet_life = cached->packet_life,
        .preference = cached->preference,
    };
}

bool binding_holds(const struct endpoint *ep, const struct binding *binding)
{
    if (binding->origin == IBWAY_ORIGIN_PRELOAD)
        return true;
    return binding->origin != IBWAY_ORIGIN_NONE && binding->heard_ns >= ep->moved_ns &&
           binding->lid == binding->peer->lid && binding->qpn == binding->peer->qpn;
}

static bool lid_claimed_since(const struct endpoint *ep, const struct peer *peer, uint16_t lid,
                              uint64_t since_ns)
{
    const struct peer *holder = cache_peer_at(&ep->cache, lid);

    return holder && holder != peer && peer_confirmed_ns(holder) > since_ns;
}

static void move_peer(struct endpoint *ep, struct peer *peer, uint16_t lid, uint64_t at_ns)
{
    if (lid_claimed_since(ep, peer, lid, at_ns))
        lid = 0;

    struct peer *holder = cache_peer_at(&ep->cache, lid);

    if (holder) {
        probe(ep->resolver, PROBE_LID_TAKEN_OVER);
        cache_set_lid(&ep->cache, holder, 0);
    }
    cache_set_lid(&ep->cache, peer, lid);
}

struct peer *learn_peer(struct endpoint *ep, const struct origin *from, bool wanted)
{
    struct peer *peer = cache_add_peer(ep, &from->gid, wanted);

    if (!peer || from->heard_ns < peer->heard_ns)
        return peer;

    if (from->heard_ns >= peer->asked_ns) {
        /* A new QPN means a new daemon: whatever else we knew of the peer may have changed too. */
        if ((peer->qpn && peer->qpn != from->qpn) || (peer->lid && peer->lid != from->lid)) {
            tally(ep, IBWAY_COUNTER_PEER_CHANGES);
            cache_drop_paths(&ep->cache, peer);
            route_on_peer_changed(ep, peer);
        }
        if (peer->lid != from->lid)
            move_peer(ep, peer, from->lid, from->heard_ns);
    }
    peer->qpn = from->qpn;
    peer->group = from->group;
    peer->heard_ns = from->heard_ns;
    return peer;
}

static void bind_address(struct endpoint *ep, const struct ibway_addr *addr, struct peer *peer,
                         const struct origin *from, enum ibway_origin origin, bool wanted)
{
    struct binding *binding = cache_add_binding(ep, addr, peer, wanted);

    if (!binding || from->heard_ns < binding->heard_ns)
        return;
    if (binding->peer != peer)
        probe(ep->resolver, PROBE_ADDRESS_MOVED);
    binding_set_peer(binding, peer);
    binding->origin = origin;
    binding->heard_ns = from->heard_ns;
    binding->lid = from->lid;
    binding->qpn = from->qpn;
    if (origin == IBWAY_ORIGIN_PEER && from->heard_ns == peer->heard_ns)
        peer->alias = binding;
}

static struct query *pending(const struct endpoint *ep, const struct ibway_addr *addr)
{
    return query_find(ep, QUERY_ADDRESS, addr, NULL);
}

/* A packet that is delivered late, and says nothing new, must not restart a check. */
static bool is_old_news(const struct endpoint *ep, const struct origin *from,
                        const struct ibway_addr *addr)
{
    if (from->heard_ns == time_now(ep))
        return false;

    const struct peer *peer = cache_peer(&ep->cache, &from->gid);
    const struct binding *binding = addr ? cache_binding(&ep->cache, addr) : NULL;

    return peer && peer->heard_ns >= from->heard_ns &&
           (!addr || (binding && binding->heard_ns >= from->heard_ns));
}

/* `addr` is one that the sender owns, or NULL. */
void learn_from_packet(struct endpoint *ep, const struct origin *from,
                       const struct ibway_addr *addr, bool announced)
{
    /* GIDs and LIDs come from the packet's headers, whatever its payload claims. */
    if (addr && addr->type != IBWAY_ADDR_NAME && !ibway_addr_is_ip(addr))
        addr = NULL;
    if (is_old_news(ep, from, addr))
        return;

    struct query *query = addr ? pending(ep, addr) : NULL;
    const struct peer *known = announced ? cache_peer(&ep->cache, &from->gid) : NULL;

    if (announced && (!known || known->qpn != from->qpn || known->lid != from->lid))
        ep->arrival_ns = MAX(ep->arrival_ns, from->heard_ns);

    struct peer *peer = learn_peer(ep, from, query != NULL);

    if (!peer)
        return;
    if (addr)
        bind_address(ep, addr, peer, from, IBWAY_ORIGIN_PEER, query != NULL);
    if (query)
        lookup_resume_all(query);

    struct ibway_addr gid = ibway_addr_of_gid(&from->gid);

    if ((query = pending(ep, &gid)))
        lookup_resume_all(query);
}

/* Whether something heard since a question was sent contradicts its answer, which may be older. */
static bool contradicted(const struct endpoint *ep, const struct peer *peer, uint16_t lid,
                         uint64_t asked_ns)
{
    return (peer && peer->lid != lid && peer_confirmed_ns(peer) > asked_ns) ||
           lid_claimed_since(ep, peer, lid, asked_ns);
}

bool learn_is_outdated(const struct endpoint *ep, const struct origin *from, uint64_t asked_ns)
{
    const struct peer *peer = cache_peer(&ep->cache, &from->gid);

    return contradicted(ep, peer, from->lid, asked_ns) ||
           (peer && peer->qpn != from->qpn && peer->heard_ns > asked_ns);
}

/* The base LID of the port that a path leads to. Switches have no LMC, so it is partly a guess. */
static uint16_t base_lid(const struct endpoint *ep, const struct peer *peer, uint16_t dlid,
                         const struct path_key *key)
{
    uint16_t masked = dlid & (uint16_t)~lmc_mask(ep->port);

    if (ep->port->info.ethernet)
        return 0;
    if (peer && (peer->lid == dlid || peer->lid == masked))
        return peer->lid;
    return key->target_bits ? masked : dlid;
}

/* False, storing nothing, if the path may already be out of date. */
bool learn_path(struct endpoint *ep, const struct ibway_path *path, const struct path_key *key,
                uint64_t asked_ns, enum ibway_origin origin, bool wanted)
{
    struct peer *peer = cache_peer(&ep->cache, &path->dgid);
    uint16_t lid = base_lid(ep, peer, path->dlid, key);

    if (contradicted(ep, peer, lid, asked_ns)) {
        probe(ep->resolver, PROBE_PATH_RESPONSE_OUTDATED);
        return false;
    }
    if (!(peer = cache_add_peer(ep, &path->dgid, wanted)))
        return false;
    if (peer->lid != lid) {
        if (peer->lid)
            tally(ep, IBWAY_COUNTER_PEER_CHANGES);
        move_peer(ep, peer, lid, asked_ns);
    }
    peer->asked_ns = MAX(peer->asked_ns, asked_ns);
    path_pack(ep, cache_add_path(ep, peer, key), path, origin, asked_ns);
    return true;
}

/* Sends the peer, and so every address bound to it, back to INIT. */
void learn_absent(struct endpoint *ep, struct peer *peer)
{
    cache_set_lid(&ep->cache, peer, 0);
    peer->asked_ns = time_now(ep);
}

void learn_neighbour(struct endpoint *ep, const struct ibway_addr *addr,
                     const struct ibway_gid *gid)
{
    struct query *query = pending(ep, addr);

    if (!query)
        return;

    struct peer *peer = cache_add_peer(ep, gid, true);
    const struct binding *binding = cache_binding(&ep->cache, addr);
    bool news = !binding || binding->peer != peer || binding->origin == IBWAY_ORIGIN_NONE;

    /* The table gives no LID, and the one that we have may be from before the address came. */
    if (news && peer_confirmed_ns(peer) < query->started_ns)
        cache_set_lid(&ep->cache, peer, 0);

    struct origin from = {*gid, time_now(ep), peer->qpn, peer->lid};

    probe(ep->resolver, PROBE_NEIGHBOUR_FOUND);
    bind_address(ep, addr, peer, &from, IBWAY_ORIGIN_NEIGHBOUR, true);
    lookup_resume_all(query);
}

void learn_preloaded_address(struct endpoint *ep, const struct ibway_addr *addr,
                             const struct ibway_gid *gid)
{
    const struct binding *binding = cache_binding(&ep->cache, addr);

    if (binding && binding->origin != IBWAY_ORIGIN_PRELOAD)
        return;

    struct peer *peer = cache_add_peer(ep, gid, true);
    struct query *query = pending(ep, addr);

    /* At time 0, it gives way to anything that the fabric says. */
    bind_address(ep, addr, peer, &(struct origin){0}, IBWAY_ORIGIN_PRELOAD, true);
    if (query)
        lookup_resume_all(query);
}

void learn_preloaded_path(struct endpoint *ep, const struct ibway_path *given)
{
    if (given->slid != ep->port->info.lid || !given->dlid)
        return;

    struct peer *peer = cache_peer(&ep->cache, &given->dgid);
    bool learnt = peer && peer_confirmed_ns(peer) &&
                  (peer->lid != given->dlid ||
                   (peer->path.origin && peer->path.origin != IBWAY_ORIGIN_PRELOAD));

    if (learnt || lid_claimed_since(ep, peer, given->dlid, 0))
        return;

    struct ibway_path path = {
        .dlid = given->dlid,
        .reversible = true,
        .sl = given->sl,
        .pkey = ep->pkey,
        .mtu = given->mtu,
        .rate = given->rate,
        .packet_life = ibway_exactly(ep->port->info.subnet_timeout),
    };

    peer = cache_add_peer(ep, &given->dgid, true);
    if (peer->lid != given->dlid)
        move_peer(ep, peer, given->dlid, 0);
    path_pack(ep, &peer->path, &path, IBWAY_ORIGIN_PRELOAD, time_now(ep));
}

/* The binding stays, with the time, so that nothing heard before now can bring it back. */
void learn_binding_is_wrong(struct endpoint *ep, const struct ibway_addr *addr)
{
    struct binding *binding = cache_binding(&ep->cache, addr);

    if (!binding)
        return;
    binding_set_peer(binding, binding->peer);
    binding->origin = IBWAY_ORIGIN_NONE;
    binding->heard_ns = time_now(ep);
}

void learn_forget(struct endpoint *ep, const struct ibway_addr *addr)
{
    g_hash_table_remove_all(ep->setbacks);
    if (addr->type == IBWAY_ADDR_NONE) {
        cache_destroy(&ep->cache);
        cache_init(&ep->cache);
        return;
    }

    struct peer *peer = cache_peer_named(&ep->cache, addr);

    if (peer) {
        peer->doomed = true;
        cache_sweep(&ep->cache);
    }
}
