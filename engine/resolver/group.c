/* An endpoint's multicast groups: joining them, and the paths and routes that they give. */
#include "engine/resolver/state.h"

enum { SITE_LOCAL_SCOPE = 5, FULL_MEMBER = 1, ROCE_PACKET_LIFE = 16 };

/*
 * Whatever made us join, a boot or a new SM, probably has others in the SA's queue behind us.
 * Asking at once would miss them, and cost a whole resend.
 */
#define SETTLE_NS (5 * IBWAY_MS)

#define JOIN_COMPONENTS \
    (IBWAY_MEMBER_MGID | IBWAY_MEMBER_PORT_GID | IBWAY_MEMBER_QKEY | IBWAY_MEMBER_MTU_SELECTOR | \
     IBWAY_MEMBER_MTU | IBWAY_MEMBER_TRAFFIC_CLASS | IBWAY_MEMBER_PKEY | \
     IBWAY_MEMBER_RATE_SELECTOR | IBWAY_MEMBER_RATE | IBWAY_MEMBER_SL | IBWAY_MEMBER_FLOW_LABEL | \
     IBWAY_MEMBER_SCOPE | IBWAY_MEMBER_JOIN_STATE)

/* The pkey has its top bit set: OpenSM refuses a limited pkey on a group that was made with one. */
static struct ibway_member membership(const struct endpoint *ep, uint8_t rate, uint8_t mtu)
{
    return (struct ibway_member){
        .mgid = ibway_acm_mgid(ep->pkey, rate, mtu),
        .port_gid = ep->port->info.gids[0],
        .qkey = IBWAY_QKEY,
        .pkey = ep->pkey | IBWAY_PKEY_FULL,
        .mtu = ibway_exactly(mtu),
        .rate = ibway_exactly(rate),
        .scope = SITE_LOCAL_SCOPE,
        .join_state = FULL_MEMBER,
    };
}

/* Decides which groups the endpoint should be in, and forgets any joins. */
void group_plan(struct endpoint *ep)
{
    const struct ibway_resolver_options *options = &ep->resolver->options;
    const struct ibway_port_info *port = &ep->port->info;
    GList *joins = query_list(ep, QUERY_JOIN);

    for (GList *link = joins; link; link = link->next)
        query_end(link->data);
    g_list_free(joins);

    ep->groups[0] = (struct group){
        membership(ep, (uint8_t)options->min_rate_code, (uint8_t)options->min_mtu_code)};
    ep->groups[1] = (struct group){membership(ep, port->rate_code, port->mtu_code)};
    ep->group_count =
        1 + (options->route_prot == IBWAY_ROUTE_ACM && !port->ethernet &&
             !ibway_gid_equal(&ep->groups[0].record.mgid, &ep->groups[1].record.mgid));
}

static void on_first_group_joined(struct endpoint *ep)
{
    const struct ibway_member *record = &ep->groups[0].record;

    if (!ep->attached || ep->mlid != record->mlid) {
        struct ibway_action *action =
            resolver_emit(ep->resolver, IBWAY_ACTION_ATTACH, ep->port->id, ep->qp);

        action->group.mgid = record->mgid;
        action->group.mlid = record->mlid;
    }
    ep->mlid = record->mlid;
    ep->attached = ep->ever_joined = ep->groups[0].joined = true;
    resolver_notice(ep->port, IBWAY_NOTICE_JOINED, ep->pkey, ep->mlid);
    resolver_start_timer(ep->resolver, &ep->settle_timer, TIMER_MAY_SEND, SETTLE_NS);
    announce_plan(ep);
    ep->urgency = ANNOUNCE_NOTHING;
    address_restart_all(ep);
}

/* Until the SA answers, the old MLID stays in use: it often still works, and does no harm if not.
 */
void group_join_all(struct endpoint *ep, uint64_t delay_ns)
{
    group_plan(ep);
    if (ep->port->info.ethernet) {
        on_first_group_joined(ep);
        return;
    }
    if (ep->attached && ep->urgency == ANNOUNCE_QUICKLY)
        announce_plan(ep);

    /* The first group comes last, so that the first request that we send can list them all. */
    for (unsigned i = ep->group_count; i-- > 0;) {
        struct ibway_addr mgid = ibway_addr_of_gid(&ep->groups[i].record.mgid);
        struct query *join = query_new(ep, QUERY_JOIN, &mgid, NULL);

        resolver_start_timer(ep->resolver, &join->timer, TIMER_RESEND, delay_ns);
    }
}

static struct group *group_of(const struct query *join)
{
    struct ibway_gid mgid = ibway_addr_gid(&join->key.addr);

    return &join->ep->groups[!ibway_gid_equal(&mgid, &join->ep->groups[0].record.mgid)];
}

void group_ask(const struct query *query, struct ibway_sa_header *header, uint8_t *record)
{
    if (query->tries)
        probe(query->ep->resolver, PROBE_JOIN_RESENT);
    header->method = IBWAY_SA_SET;
    header->components = JOIN_COMPONENTS;
    ibway_member_encode(&group_of(query)->record, record);
}

/* A join that fails is left to its timer, which sends it again for as long as the port is up. */
void group_on_response(struct query *query, uint16_t status, const uint8_t *record, size_t size)
{
    struct endpoint *ep = query->ep;
    struct group *group = group_of(query);
    struct ibway_member granted = {0};

    if (status) {
        if (!group->refused)
            resolver_notice(ep->port, IBWAY_NOTICE_JOIN_REFUSED, ep->pkey, status);
        group->refused = true;
        return;
    }
    if (size >= IBWAY_MEMBER_SIZE)
        ibway_member_decode(&granted, record);
    if (!ibway_gid_equal(&granted.mgid, &group->record.mgid) ||
        granted.mlid <= IBWAY_MAX_UNICAST_LID) {
        tally(ep, IBWAY_COUNTER_MALFORMED);
        return;
    }

    query_end(query);
    *group = (struct group){granted, true};
    if (group == &ep->groups[0])
        on_first_group_joined(ep);
}

/* The first group is always on offer, since its parameters are our own options. */
uint8_t group_best_shared(const struct endpoint *ep, const struct ibway_acm_message *message,
                          bool joined_only)
{
    for (unsigned theirs = message->group_count; theirs-- > 0;)
        for (uint8_t ours = 0; ours < ep->group_count; ours++)
            if (ibway_gid_equal(&message->groups[theirs], &ep->groups[ours].record.mgid) &&
                (ours == 0 || !joined_only || ep->groups[ours].joined))
                return ours + 1;
    return 0;
}

static struct ibway_path roce_path(const struct endpoint *ep)
{
    return (struct ibway_path){
        .hop_limit = ROCE_HOP_LIMIT,
        .reversible = true,
        .pkey = ep->pkey,
        .mtu = ibway_exactly(ep->port->info.mtu_code),
        .rate = ibway_exactly(ep->port->info.rate_code),
        .packet_life = ibway_exactly(ROCE_PACKET_LIFE),
    };
}

/* False if the path must come from the SA. */
bool group_path(const struct endpoint *ep, const struct peer *peer, struct ibway_path *path)
{
    bool by_choice = ep->resolver->options.route_prot == IBWAY_ROUTE_ACM;

    if (ep->port->info.ethernet) {
        *path = roce_path(ep);
        return by_choice || !port_has_sa(ep->port);
    }
    if (!by_choice || !peer->lid || !peer->group || peer->heard_ns < ep->moved_ns)
        return false;

    const struct ibway_member *group = &ep->groups[peer->group > 1 && ep->groups[1].joined].record;

    *path = (struct ibway_path){
        .dlid = peer->lid,
        .flow_label = group->flow_label,
        .hop_limit = group->hop_limit,
        .traffic_class = group->traffic_class,
        .reversible = true,
        .sl = group->sl,
        .pkey = group->pkey,
        .mtu = group->mtu,
        .rate = group->rate,
        .packet_life = ibway_exactly(ibway_code_of(group->packet_life)),
    };
    return true;
}

/* The way to any member of the first group, all of whom can take its rate. */
struct ibway_route group_route(const struct endpoint *ep, const struct ibway_gid *dgid,
                               uint16_t dlid, uint32_t qpn)
{
    const struct ibway_member *group = &ep->groups[0].record;

    if (ep->port->info.ethernet)
        return (struct ibway_route){.dgid = *dgid, .qpn = qpn, .hop_limit = ROCE_HOP_LIMIT};
    return (struct ibway_route){
        .dgid = *dgid,
        .qpn = qpn,
        .flow_label = group->flow_label,
        .dlid = dlid,
        .sl = group->sl,
        .rate_code = ibway_code_of(group->rate),
        .hop_limit = group->hop_limit,
        .traffic_class = group->traffic_class,
    };
}
