/* Answers MCMemberRecord requests as OpenSM does: joins, leaves and queries. */
#include "sim/fabric/groups.h"
#include "sim/fabric/ports.h"
#include "sim/fabric/sa_records.h"
#include "sim/fabric/scales.h"

#define TO_JOIN (IBWAY_MEMBER_MGID | IBWAY_MEMBER_PORT_GID | IBWAY_MEMBER_JOIN_STATE)
#define TO_CREATE \
    (TO_JOIN | IBWAY_MEMBER_QKEY | IBWAY_MEMBER_TRAFFIC_CLASS | IBWAY_MEMBER_PKEY | \
     IBWAY_MEMBER_FLOW_LABEL | IBWAY_MEMBER_SL)
#define WITH_MTU (IBWAY_MEMBER_MTU_SELECTOR | IBWAY_MEMBER_MTU)
#define WITH_RATE (IBWAY_MEMBER_RATE_SELECTOR | IBWAY_MEMBER_RATE)
/* OpenSM makes IPoIB's broadcast group first, and ibsim's switches have room for 1,024. */
#define FIRST_FREE_MLID (FABRIC_FIRST_MLID + 1)
#define MAX_GROUPS 1023

static bool differs(const struct query *query, uint64_t component, uint32_t a, uint32_t b)
{
    return query_has(query, component) && a != b;
}

static bool code_suits(enum scale scale, uint8_t selected, uint8_t group_code)
{
    uint32_t have = scale_value(scale, ibway_code_of(group_code));
    uint32_t want = scale_value(scale, ibway_code_of(selected));
    const bool by_selector[] = {have > want, have < want, have == want, true};

    return by_selector[ibway_selector_of(selected)];
}

static bool speed_suits(const struct query *query, const struct ibway_member *asked,
                        const struct ibway_member *group)
{
    return (!query_has(query, IBWAY_MEMBER_MTU_SELECTOR) ||
            code_suits(SCALE_MTU, asked->mtu, group->mtu)) &&
           (!query_has(query, IBWAY_MEMBER_RATE_SELECTOR) ||
            code_suits(SCALE_RATE, asked->rate, group->rate));
}

static bool keys_suit(const struct query *query, const struct ibway_member *asked,
                      const struct ibway_member *group)
{
    if (query_has(query, IBWAY_MEMBER_PKEY) && (!ibway_same_partition(asked->pkey, group->pkey) ||
                                                !((asked->pkey | group->pkey) & IBWAY_PKEY_FULL)))
        return false;
    return !differs(query, IBWAY_MEMBER_QKEY, asked->qkey, group->qkey) &&
           !differs(query, IBWAY_MEMBER_TRAFFIC_CLASS, asked->traffic_class,
                    group->traffic_class) &&
           !differs(query, IBWAY_MEMBER_SL, asked->sl, group->sl) &&
           !differs(query, IBWAY_MEMBER_FLOW_LABEL, asked->flow_label, group->flow_label) &&
           !differs(query, IBWAY_MEMBER_HOP_LIMIT, asked->hop_limit, group->hop_limit);
}

static bool port_can_carry(const struct fabric_port *port, const struct ibway_member *group)
{
    return port->mtu_code >= ibway_code_of(group->mtu) &&
           scale_value(SCALE_RATE, port->rate_code) >=
               scale_value(SCALE_RATE, ibway_code_of(group->rate)) &&
           fabric_port_pkey(port, group->pkey);
}

/* The code that a new group gets, or 0 if none will do. */
static uint8_t choose_code(enum scale scale, bool given, uint8_t selected, uint8_t port_code)
{
    uint8_t wanted = ibway_code_of(selected);
    uint32_t have = scale_value(scale, port_code), want = scale_value(scale, wanted);

    switch (given ? ibway_selector_of(selected) : IBWAY_SELECT_BEST) {
    case IBWAY_SELECT_GREATER:
        return have > want ? port_code : 0;
    case IBWAY_SELECT_LESS:
        return have < want ? port_code : scale_below(scale, wanted);
    case IBWAY_SELECT_EXACTLY:
        return wanted;
    default:
        return port_code;
    }
}

static uint16_t free_mlid(const GPtrArray *groups)
{
    bool taken[MAX_GROUPS + 1] = {false};
    uint16_t offset = 0;

    for (guint i = 0; i < groups->len; i++)
        taken[((struct group *)groups->pdata[i])->record.mlid - FIRST_FREE_MLID] = true;
    while (taken[offset])
        offset++;
    return FIRST_FREE_MLID + offset;
}

/* Turns the request into the record of a new group. */
static uint16_t design_group(const struct query *query, const struct fabric_port *port,
                             struct ibway_member *group)
{
    const GPtrArray *groups = query->requester->subnet->state->groups;
    uint8_t mtu = choose_code(SCALE_MTU, query_has(query, WITH_MTU), group->mtu, port->mtu_code);
    uint8_t rate =
        choose_code(SCALE_RATE, query_has(query, WITH_RATE), group->rate, port->rate_code);

    if (!(group->join_state & FULL_JOIN_STATES))
        return IBWAY_SA_INVALID;
    if (!query_has(query, TO_CREATE))
        return IBWAY_SA_MISSING_COMPONENTS;
    if (group->mgid.raw[0] != 0xff || group->mgid.raw[1] & 0xe0 || !mtu || !rate)
        return IBWAY_SA_INVALID;
    if (groups->len == MAX_GROUPS)
        return IBWAY_SA_NO_RESOURCES;
    group->mlid = free_mlid(groups);
    group->mtu = ibway_exactly(mtu);
    group->rate = ibway_exactly(rate);
    group->packet_life = ibway_exactly(ibway_code_of(group->packet_life));
    return 0;
}

/* A port's own membership is its own to change. One made by proxy is its partition's. */
static bool may_change(const struct query *query, const struct fabric_port *port,
                       const struct span *membership, const struct ibway_member *group)
{
    return membership->by_proxy ? fabric_port_pkey(query->requester, group->pkey) != 0
                                : query->requester == port;
}

static uint16_t join(struct query *query, struct fabric_port *port,
                     const struct ibway_member *asked)
{
    const struct ibway_member *existing = fabric_group(query->requester->subnet, &asked->mgid);
    struct ibway_member group = existing ? *existing : *asked;

    if (!ports_see_each_other(query->requester, port) ||
        (query_has(query, IBWAY_MEMBER_PKEY) && !(asked->pkey & IBWAY_PKEY_DEFAULT)))
        return IBWAY_SA_INVALID;

    const struct span *membership = span_find(port->state->memberships, &asked->mgid, 0);
    uint16_t status = existing ? 0 : design_group(query, port, &group);

    if (status)
        return status;
    if ((existing && !keys_suit(query, asked, &group)) || !speed_suits(query, asked, &group) ||
        !port_can_carry(port, &group) || !asked->join_state ||
        (membership && !may_change(query, port, membership, &group)))
        return IBWAY_SA_INVALID;
    group.port_gid = asked->port_gid;
    group.proxy_join = asked->proxy_join;
    group.join_state = asked->join_state;
    group.join_state = group_join(query->fabric, port, &group, query->requester != port);
    ibway_member_encode(&group, query_add_record(query));
    return 0;
}

static uint16_t leave(struct query *query, struct fabric_port *port, struct ibway_member *asked)
{
    const struct ibway_member *group = fabric_group(query->requester->subnet, &asked->mgid);
    const struct span *membership = span_find(port->state->memberships, &asked->mgid, 0);

    if (!membership || !asked->join_state || asked->join_state & ~membership->join_state ||
        !may_change(query, port, membership, group))
        return IBWAY_SA_INVALID;
    asked->scope = group->scope;
    asked->join_state = group_leave(query->fabric, port, &asked->mgid, asked->join_state);
    asked->mtu = ibway_exactly(ibway_code_of(asked->mtu));
    asked->rate = ibway_exactly(ibway_code_of(asked->rate));
    asked->packet_life = ibway_exactly(ibway_code_of(asked->packet_life));
    ibway_member_encode(asked, query_add_record(query));
    return 0;
}

/* Without the SM's key, a query learns a group's parameters, and nothing of its members. */
static void offer_group(struct query *query, const struct ibway_member *asked,
                        struct ibway_member group)
{
    if (query_has(query, IBWAY_MEMBER_PORT_GID)) {
        const struct fabric_port *port =
            port_by_guid(query->fabric, ibway_gid_guid(&asked->port_gid));
        const struct span *membership =
            port ? span_find(port->state->memberships, &group.mgid, 0) : NULL;

        if (!membership)
            return;
        group.join_state = membership->join_state;
    }
    if ((query_has(query, IBWAY_MEMBER_MGID) && !ibway_gid_equal(&asked->mgid, &group.mgid)) ||
        differs(query, IBWAY_MEMBER_MLID, asked->mlid, group.mlid) ||
        differs(query, IBWAY_MEMBER_SCOPE, asked->scope, group.scope) ||
        differs(query, IBWAY_MEMBER_JOIN_STATE, asked->join_state, group.join_state) ||
        !fabric_port_pkey(query->requester, group.pkey) || !keys_suit(query, asked, &group) ||
        !speed_suits(query, asked, &group))
        return;
    group.port_gid = (struct ibway_gid){0};
    group.join_state = 0;
    group.proxy_join = false;
    ibway_member_encode(&group, query_add_record(query));
}

uint16_t answer_members(struct query *query)
{
    const GPtrArray *groups = query->requester->subnet->state->groups;
    uint8_t method = query->header.method;
    bool changes = method == IBWAY_SA_SET || method == IBWAY_SA_DELETE;
    struct ibway_member asked;

    ibway_member_decode(&asked, query->record);
    if (!changes && method != IBWAY_SA_GET && method != IBWAY_SA_GET_TABLE)
        return IBWAY_SA_UNSUPPORTED;
    if (changes && !query_has(query, TO_JOIN))
        return IBWAY_SA_MISSING_COMPONENTS;
    if ((query_has(query, WITH_RATE) && !scale_value(SCALE_RATE, ibway_code_of(asked.rate))) ||
        (query_has(query, WITH_MTU) && !scale_value(SCALE_MTU, ibway_code_of(asked.mtu))))
        return IBWAY_SA_INVALID;
    if (!changes) {
        for (guint i = 0; i < groups->len; i++)
            offer_group(query, &asked, ((struct group *)groups->pdata[i])->record);
        return 0;
    }
    if (ibway_gid_prefix(&asked.port_gid) != query->requester->subnet->prefix)
        return IBWAY_SA_INVALID_GID;

    struct fabric_port *port =
        known_in(query->requester->subnet, fabric_port_by_gid(query->fabric, &asked.port_gid));

    if (!port)
        return IBWAY_SA_INVALID;
    return method == IBWAY_SA_SET ? join(query, port, &asked) : leave(query, port, &asked);
}
