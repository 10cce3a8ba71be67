/* Multicast groups, and which ports are in them, or were. */
#include "sim/fabric/groups.h"

struct span *span_begin(GArray **spans, const struct ibway_gid *mgid, uint16_t mlid,
                        uint64_t now_ns)
{
    struct span span = {.mgid = *mgid, .mlid = mlid, .from_ns = now_ns, .until_ns = IBWAY_NEVER};

    if (!*spans)
        *spans = g_array_sized_new(false, false, sizeof span, 1);
    g_array_append_val(*spans, span);
    return &g_array_index(*spans, struct span, (*spans)->len - 1);
}

struct span *span_find(GArray *spans, const struct ibway_gid *mgid, uint16_t mlid)
{
    for (guint i = spans ? spans->len : 0; i-- > 0;) {
        struct span *span = &g_array_index(spans, struct span, i);

        if (span->until_ns == IBWAY_NEVER && (!mlid || span->mlid == mlid) &&
            ibway_gid_equal(&span->mgid, mgid))
            return span;
    }
    return NULL;
}

/* Lazy delivery asks about the whole past, but the fabric's own only about the last moments. */
void span_end(struct fabric *fabric, GArray *spans, struct span *span)
{
    span->until_ns = fabric->now_ns;
    for (guint i = spans->len; !fabric->fan_out && i-- > 0;)
        if (g_array_index(spans, struct span, i).until_ns < fabric->now_ns)
            g_array_remove_index(spans, i);
}

struct group *group_find(const struct fabric_subnet *subnet, const struct ibway_gid *mgid)
{
    for (guint i = 0; i < subnet->state->groups->len; i++) {
        struct group *group = subnet->state->groups->pdata[i];

        if (ibway_gid_equal(&group->record.mgid, mgid))
            return group;
    }
    return NULL;
}

const struct ibway_member *fabric_group(const struct fabric_subnet *subnet,
                                        const struct ibway_gid *mgid)
{
    const struct group *group = group_find(subnet, mgid);

    return group ? &group->record : NULL;
}

static void dissolve(const struct fabric_subnet *subnet, struct group *group, bool has_members)
{
    struct fabric *fabric = subnet->fabric;

    for (uint32_t i = 0; has_members && i < fabric->port_count; i++) {
        GArray *spans = fabric->port_states[i].memberships;
        struct span *span = span_find(spans, &group->record.mgid, 0);

        if (span && fabric->ports[i].subnet == subnet)
            span_end(fabric, spans, span);
    }
    g_ptr_array_remove(subnet->state->groups, group);
}

uint8_t group_join(struct fabric *fabric, struct fabric_port *port,
                   const struct ibway_member *record, bool by_proxy)
{
    struct group *group = group_find(port->subnet, &record->mgid);

    /* An SA elsewhere has made the group anew. */
    if (group && group->record.mlid != record->mlid) {
        dissolve(port->subnet, group, true);
        group = NULL;
    }
    if (!group) {
        group = g_new0(struct group, 1);
        group->record = *record;
        g_ptr_array_add(port->subnet->state->groups, group);
    }

    struct span *span = span_find(port->state->memberships, &record->mgid, 0);

    if (!span) {
        span = span_begin(&port->state->memberships, &record->mgid, record->mlid, fabric->now_ns);
        span->by_proxy = by_proxy;
        group->members++;
    }
    if (record->join_state & FULL_JOIN_STATES && !(span->join_state & FULL_JOIN_STATES))
        group->full_members++;
    return span->join_state |= record->join_state;
}

uint8_t group_leave(struct fabric *fabric, struct fabric_port *port, const struct ibway_gid *mgid,
                    uint8_t join_state)
{
    struct group *group = group_find(port->subnet, mgid);
    struct span *span = span_find(port->state->memberships, mgid, 0);

    if (!span)
        return 0;

    uint8_t left = span->join_state & ~join_state;

    if (span->join_state & FULL_JOIN_STATES && !(left & FULL_JOIN_STATES))
        group->full_members--;
    if (left) {
        span->join_state = left;
    } else {
        group->members--;
        span_end(fabric, port->state->memberships, span);
    }
    if (group->full_members)
        return left;
    dissolve(port->subnet, group, group->members > 0);
    return 0;
}

void groups_leave_all(struct fabric *fabric, struct fabric_port *port)
{
    for (guint i = port->subnet->state->groups->len; i-- > 0;) {
        const struct group *group = port->subnet->state->groups->pdata[i];

        group_leave(fabric, port, &group->record.mgid, UINT8_MAX);
    }
}
