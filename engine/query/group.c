/* The client for MCMemberRecords. */
#include "engine/query/group.h"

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
static struct ibway_member membership(const struct local_endpoint *ep, uint8_t rate, uint8_t mtu)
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

void groups_plan(struct groups *groups)
{
    struct local_endpoint *ep = groups->ep;
    const struct ibway_resolver_options *options = &ep->context->options;
    const struct ibway_port_info *port = &ep->port->info;
    GList *joins = query_list(ep, QUERY_JOIN);

    for (GList *link = joins; link; link = link->next)
        query_end(link->data);
    g_list_free(joins);

    groups->all[0] = (struct group){
        membership(ep, (uint8_t)options->min_rate_code, (uint8_t)options->min_mtu_code)};
    groups->all[1] = (struct group){membership(ep, port->rate_code, port->mtu_code)};
    groups->count =
        1 + (options->route_prot == IBWAY_ROUTE_ACM && !port->ethernet &&
             !ibway_gid_equal(&groups->all[0].record.mgid, &groups->all[1].record.mgid));
}

void groups_attach(struct groups *groups, const struct queue_pair *qp)
{
    struct local_endpoint *ep = groups->ep;
    const struct ibway_member *record = &groups->all[0].record;

    if (!groups->attached || groups->mlid != record->mlid) {
        struct ibway_action *action =
            context_emit(ep->context, IBWAY_ACTION_ATTACH, ep->port->id, qp->handle);

        action->group.mgid = record->mgid;
        action->group.mlid = record->mlid;
    }
    groups->mlid = record->mlid;
    groups->attached = groups->ever_joined = groups->all[0].joined = true;
    port_notice(ep->port, IBWAY_NOTICE_JOINED, ep->pkey, groups->mlid);
    context_start_timer(ep->context, &groups->settle_timer, TIMER_MAY_SEND, SETTLE_NS);
}

void groups_detach(struct groups *groups)
{
    groups->attached = false;
    ibway_timers_stop(&groups->ep->context->timers, &groups->settle_timer);
}

void groups_join(struct groups *groups, uint64_t delay_ns)
{
    /* The first group comes last, so that the first request that we send can list them all. */
    for (unsigned i = groups->count; i-- > 0;) {
        struct ibway_addr mgid = ibway_addr_of_gid(&groups->all[i].record.mgid);

        query_resend_after(query_new(groups->ep, sizeof(struct query), QUERY_JOIN, &mgid, NULL),
                           delay_ns);
    }
}

static struct group *group_of(struct groups *groups, const struct query *join)
{
    struct ibway_gid mgid = ibway_addr_gid(&join->key.addr);

    return &groups->all[!ibway_gid_equal(&mgid, &groups->all[0].record.mgid)];
}

struct sa_request groups_request(struct groups *groups, const struct query *query)
{
    struct sa_request request = {IBWAY_SA_SET, JOIN_COMPONENTS};

    if (query->tries)
        probe(query->ep->context, PROBE_JOIN_RESENT);
    ibway_member_encode(&group_of(groups, query)->record, request.record);
    return request;
}

bool groups_complete(struct groups *groups, const struct sa_response *response)
{
    struct local_endpoint *ep = groups->ep;
    struct group *group = group_of(groups, response->query);
    struct ibway_member granted = {0};

    if (response->status) {
        if (!group->refused)
            port_notice(ep->port, IBWAY_NOTICE_JOIN_REFUSED, ep->pkey, response->status);
        group->refused = true;
        return false;
    }
    if (response->size >= IBWAY_MEMBER_SIZE)
        ibway_member_decode(&granted, response->records);
    if (!ibway_gid_equal(&granted.mgid, &group->record.mgid) ||
        granted.mlid <= IBWAY_MAX_UNICAST_LID) {
        tally(ep, IBWAY_COUNTER_MALFORMED);
        return false;
    }

    query_end(response->query);
    *group = (struct group){granted, true};
    return group == &groups->all[0];
}

/* The first group is always on offer, since its parameters are our own options. */
uint8_t groups_best_shared(const struct groups *groups, const struct ibway_acm_message *message,
                           bool joined_only)
{
    for (unsigned theirs = message->group_count; theirs-- > 0;)
        for (uint8_t ours = 0; ours < groups->count; ours++)
            if (ibway_gid_equal(&message->groups[theirs], &groups->all[ours].record.mgid) &&
                (ours == 0 || !joined_only || groups->all[ours].joined))
                return ours + 1;
    return 0;
}

static struct ibway_path roce_path(const struct local_endpoint *ep)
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

bool groups_path(const struct groups *groups, const struct peer *peer, struct ibway_path *path)
{
    const struct local_endpoint *ep = groups->ep;
    bool by_choice = ep->context->options.route_prot == IBWAY_ROUTE_ACM;

    if (ep->port->info.ethernet) {
        *path = roce_path(ep);
        return by_choice || !port_has_sa(ep->port);
    }
    /* A virtual function needs a GRH, for which a group's hop limit of 0 does not ask. */
    if (ep->port->info.requires_grh || peer->is_virtual)
        return false;
    if (!by_choice || !peer->lid || !peer->group || peer->heard_ns < ep->cache.moved_ns)
        return false;

    const struct ibway_member *group =
        &groups->all[peer->group > 1 && groups->all[1].joined].record;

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

struct ibway_route groups_route(const struct groups *groups, const struct ibway_gid *dgid,
                                uint16_t dlid, uint32_t qpn)
{
    const struct ibway_member *group = &groups->all[0].record;

    if (groups->ep->port->info.ethernet)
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
