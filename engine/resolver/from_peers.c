/* Overhearing other hosts, taking their responses, and answering those that ask for us. */
#include "engine/resolver/from_peers.h"

#include "engine/query/path.h"
#include "engine/resolver/lookup.h"
#include "engine/resolver/wake.h"

/* Each is counted, but a host that keeps claiming addresses must not fill the log. */
static void report_conflict(struct endpoint *ep, const struct ibway_addr *addr,
                            const struct ibway_gid *first, const struct ibway_gid *second)
{
    struct ibway_conflict conflict = {*addr, {*first, *second}, time_now(&ep->local)};
    const struct ibway_conflict *last = ep->conflict;

    tally(&ep->local, IBWAY_COUNTER_CONFLICTS);
    if (last && conflict.at_ns - last->at_ns <
                    (ibway_addr_equal(&last->addr, addr) ? IBWAY_MINUTE : IBWAY_SECOND))
        return;
    g_free(ep->conflict);
    ep->conflict = g_memdup2(&conflict, sizeof(conflict));

    struct ibway_action *action =
        port_notice(ep->local.port, IBWAY_NOTICE_ADDRESS_CONFLICT, ep->local.pkey, 0);

    action->notice.addr = *addr;
    action->notice.gids[0] = *first;
    action->notice.gids[1] = *second;
}

/* `addr` is one that the sender owns. */
static void learn_from_packet(struct endpoint *ep, const struct sender *from,
                              const struct ibway_addr *addr, bool announced)
{
    struct cache *cache = &ep->local.cache;

    /* GIDs and LIDs come from the packet's headers, whatever its payload claims. */
    if (addr->type != IBWAY_ADDR_NAME && !ibway_addr_is_ip(addr))
        addr = NULL;

    /* A packet that is delivered late, and says nothing new, must not restart a check. */
    bool tells_of_port =
        from->heard_ns == time_now(&ep->local) || !learn_is_old_news(cache, from, NULL);

    if (!tells_of_port && learn_is_old_news(cache, from, addr))
        return;

    struct query *query = addr ? query_find(&ep->local, QUERY_ADDRESS, addr, NULL) : NULL;
    enum learnt learnt = learn_sender(cache, from, addr, announced, query != NULL);
    struct ibway_addr gid = ibway_addr_of_gid(&from->gid);

    if (learnt == LEARNT_NOTHING)
        return;
    if (learnt == LEARNT_PEER_CHANGED)
        path_on_peer_changed(&ep->port->sa, &ep->local, &from->gid);
    if (query)
        wake_to_resume(query);
    if (tells_of_port)
        wake_for_address(ep, &gid);
}

static void answer_by_sa_path(struct endpoint *ep, const struct sender *from, uint64_t tid,
                              uint8_t group)
{
    struct ibway_addr target = ibway_addr_of_gid(&from->gid);
    struct waiter waiter = waiter_make(ep, FOR_REPLY, &target);

    waiter.cookie = tid;
    waiter.reply_qpn = from->qpn;
    waiter.reply_group = group;
    lookup_advance(&waiter);
}

static void answer(struct endpoint *ep, const struct ibway_acm_message *request,
                   const struct sender *from, uint8_t sl)
{
    uint8_t group = groups_best_shared(&ep->groups, request, true);

    if (!group)
        return;
    if (ep->local.context->options.reply_route == IBWAY_REPLY_SA && port_has_sa(ep->local.port)) {
        answer_by_sa_path(ep, from, request->tid, group);
        return;
    }

    struct ibway_route to = groups_route(&ep->groups, &from->gid, from->lid, from->qpn);

    to.sl = sl;
    responder_queue(&ep->responder, request->tid, group, &to);
}

/* A sender that goes by a GID other than its port's is not that port's daemon. */
static bool is_visitor(const struct ibway_acm_message *request, const struct sender *from)
{
    struct ibway_addr sender = ibway_addr_of_gid(&from->gid);

    return request->source.type == IBWAY_ADDR_GID && !ibway_addr_equal(&request->source, &sender);
}

static void on_request(struct endpoint *ep, const struct ibway_acm_message *request,
                       const struct sender *from, const struct ibway_packet *packet)
{
    bool announced = ibway_addr_equal(&request->target, &request->source);
    bool own_port = port_has_gid(ep->local.port, &from->gid);

    /* A sender hears its own multicasts. Another program on our port is answered, not cached. */
    if (own_port && from->qpn == ep->qp.qpn)
        return;
    if (!own_port && from->group && !is_visitor(request, from)) {
        if (query_find(&ep->local, QUERY_ADDRESS, &request->source, NULL))
            probe(ep->local.context, PROBE_OVERHEARD_ENDS_QUERY);
        learn_from_packet(ep, from, &request->source, announced);
    }
    if (announced && !own_port && !packet->age_ns && request->source.type != IBWAY_ADDR_GID &&
        announcer_find(&ep->announcer, &request->source) >= 0)
        report_conflict(ep, &request->source, &ep->local.port->info.gids[0], &from->gid);
    /* One that is delivered late is only a copy: its owner got it on time. */
    if (!announced && !packet->age_ns && endpoint_owns(ep, &request->target))
        answer(ep, request, from, packet->sl);
}

void on_packet(struct endpoint *ep, const struct ibway_packet *packet)
{
    struct ibway_acm_message message;
    struct sender from;

    if (!queue_pair_receive(&ep->qp, packet, &message, &from))
        return;
    from.group = groups_best_shared(&ep->groups, &message, false);
    if (!message.response) {
        on_request(ep, &message, &from, packet);
        return;
    }

    struct address_completion completion = address_complete(&ep->address, &message, &from);

    if (completion.heard)
        learn_from_packet(ep, &from, &completion.owned, false);
    if (completion.rival)
        report_conflict(ep, &completion.rival->addr, &completion.rival->gid, &from.gid);
}

/*
 * The table can be as out of date as we are. So against what a peer has said itself, its news only
 * has the address asked for again.
 */
static void on_neighbour_news(struct endpoint *ep, const struct ibway_addr *addr,
                              const struct ibway_gid *gid)
{
    struct cache *cache = &ep->local.cache;
    const struct binding *binding = cache_binding(cache, addr);
    uint64_t now_ns = time_now(&ep->local);
    bool failed = ibway_gid_is_zero(gid);

    /* A host with no daemon has announced itself, so what has just failed may now work. */
    if (!failed)
        cache->arrival_ns = now_ns;
    if (!binding || !binding->origin || ibway_gid_equal(&binding->peer->gid, gid) ||
        (failed && binding->origin != IBWAY_ORIGIN_NEIGHBOUR))
        return;
    probe(ep->local.context, PROBE_NEIGHBOUR_NEWS);
    if (failed || binding->origin == IBWAY_ORIGIN_PEER)
        learn_binding_is_wrong(cache, addr, now_ns);
    else
        learn_neighbour(cache, addr, gid, now_ns);
}

void on_neighbour(struct endpoint *ep, const struct ibway_addr *addr, const struct ibway_gid *given,
                  bool off_link)
{
    struct query *query = query_find(&ep->local, QUERY_ADDRESS, addr, NULL);
    struct ibway_gid gid = gid_on_subnet(&ep->local.port->info, given);

    if (!ibway_addr_is_ip(addr))
        return;
    if (off_link) {
        if (query)
            wake_on_off_link(query);
    } else if (query && !ibway_gid_is_zero(&gid)) {
        learn_neighbour(&ep->local.cache, addr, &gid, time_now(&ep->local));
        /* Had it a daemon, that would have answered the multicast before now. */
        cache_peer(&ep->local.cache, &gid)->was_sought |= query->tries > 0;
        wake_to_resume(query);
    } else {
        on_neighbour_news(ep, addr, &gid);
    }
}
