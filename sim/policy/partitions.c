/*
 * Partitions and their members. What is said of ALL is kept once for each type of node, and merged
 * with a port's own entries when its table is asked for.
 */
#include "sim/policy/partitions.h"

#include <string.h>

/* The last that was said of one partition, for one port or for one type of node. */
struct grant {
    uint16_t pkey;
    uint32_t order;        /* later statements have higher numbers */
    uint32_t index0_order; /* of the last that asked for index 0, or 0 */
};

struct partitions {
    const GArray *ports;
    GHashTable *by_pkey;
    GHashTable *by_name;
    GHashTable *used_by_name;         /* only those with a member */
    unsigned types;                   /* a bit for each type of node that some port has */
    GArray *of_type[NODE_TYPE_COUNT]; /* of struct grant, by rank; NULL while empty */
    GArray **of_port;
    GSList *sm_ports; /* one for each subnet */
    uint32_t statements;
    uint16_t last_generated;
};

/* OpenSM keeps partitions in the order of their pkeys' bytes on the wire, read backwards. */
static uint16_t rank_of(uint16_t pkey)
{
    return GUINT16_SWAP_LE_BE(pkey & IBWAY_PKEY_DEFAULT);
}

/* Of partitions with one name, OpenSM finds the one of the lowest rank. */
static void index_by_name(GHashTable *names, struct partition *partition)
{
    const struct partition *namesake = g_hash_table_lookup(names, partition->name);

    if (!namesake || rank_of(partition->pkey) < rank_of(namesake->pkey))
        g_hash_table_replace(names, partition->name, partition);
}

static bool add_grant(struct partitions *partitions, GArray **grants, struct membership member)
{
    guint at = 0;

    if (!*grants)
        *grants = g_array_new(false, false, sizeof(struct grant));
    while (at < (*grants)->len &&
           rank_of(g_array_index(*grants, struct grant, at).pkey) < rank_of(member.pkey))
        at++;
    if (at == (*grants)->len ||
        !ibway_same_partition(g_array_index(*grants, struct grant, at).pkey, member.pkey)) {
        if ((*grants)->len == POLICY_MAX_PKEYS)
            return false;
        g_array_insert_vals(*grants, at, &(struct grant){0}, 1);
    }

    struct grant *grant = &g_array_index(*grants, struct grant, at);

    grant->pkey = member.pkey;
    grant->order = ++partitions->statements;
    if (member.index0)
        grant->index0_order = grant->order;
    return true;
}

bool partitions_add_port(struct partitions *partitions, uint32_t port, struct membership member)
{
    index_by_name(partitions->used_by_name, partitions_find(partitions, member.pkey));
    return add_grant(partitions, &partitions->of_port[port], member);
}

bool partitions_add_sm(struct partitions *partitions, struct membership member)
{
    for (const GSList *link = partitions->sm_ports; link; link = link->next)
        if (!partitions_add_port(partitions, GPOINTER_TO_UINT(link->data), member))
            return false;
    return true;
}

bool partitions_add_types(struct partitions *partitions, unsigned types, struct membership member)
{
    if (types & partitions->types)
        index_by_name(partitions->used_by_name, partitions_find(partitions, member.pkey));
    for (size_t type = 0; type < NODE_TYPE_COUNT; type++)
        if (types >> type & 1 && !add_grant(partitions, &partitions->of_type[type], member))
            return false;
    return true;
}

void partitions_open_default(struct partitions *partitions)
{
    partitions_add_types(partitions, EVERY_NODE_TYPE,
                         (struct membership){IBWAY_PKEY_FULL | IBWAY_PKEY_DEFAULT});
}

struct partitions *partitions_new(const GArray *ports)
{
    struct partitions *partitions = g_new0(struct partitions, 1);

    partitions->ports = ports;
    partitions->by_pkey = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    partitions->by_name = g_hash_table_new(g_str_hash, g_str_equal);
    partitions->used_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    partitions->of_port = g_new0(GArray *, ports->len);
    for (uint32_t i = 0; i < ports->len; i++) {
        partitions->types |= 1U << policy_port_at(ports, i)->type;
        if (policy_port_at(ports, i)->has_sm)
            partitions->sm_ports = g_slist_prepend(partitions->sm_ports, GUINT_TO_POINTER(i));
    }
    partitions_define(partitions, "Default", IBWAY_PKEY_DEFAULT);
    partitions_add_types(partitions, EVERY_NODE_TYPE, (struct membership){IBWAY_PKEY_DEFAULT});
    partitions_add_sm(partitions, (struct membership){IBWAY_PKEY_FULL | IBWAY_PKEY_DEFAULT});
    return partitions;
}

void partitions_free(struct partitions *partitions)
{
    for (guint i = 0; i < partitions->ports->len; i++)
        g_clear_pointer(&partitions->of_port[i], g_array_unref);
    for (size_t type = 0; type < NODE_TYPE_COUNT; type++)
        g_array_unref(partitions->of_type[type]);
    g_hash_table_unref(partitions->used_by_name);
    g_hash_table_unref(partitions->by_name);
    g_hash_table_unref(partitions->by_pkey);
    g_slist_free(partitions->sm_ports);
    g_free(partitions->of_port);
    g_free(partitions);
}

const GArray *partitions_ports(const struct partitions *partitions)
{
    return partitions->ports;
}

struct partition *partitions_find(const struct partitions *partitions, uint16_t pkey)
{
    return g_hash_table_lookup(partitions->by_pkey, GUINT_TO_POINTER(pkey & IBWAY_PKEY_DEFAULT));
}

struct partition *partitions_find_used(const struct partitions *partitions, const char *name)
{
    return g_hash_table_lookup(partitions->used_by_name, name);
}

struct partition *partitions_define(struct partitions *partitions, const char *name, uint16_t pkey)
{
    pkey &= IBWAY_PKEY_DEFAULT;

    struct partition *partition =
        pkey ? partitions_find(partitions, pkey) : g_hash_table_lookup(partitions->by_name, name);

    if (partition)
        return partition;
    while (!pkey && partitions->last_generated < IBWAY_PKEY_DEFAULT - 1)
        if (!partitions_find(partitions, ++partitions->last_generated))
            pkey = partitions->last_generated;
    if (!pkey)
        return NULL;

    partition = g_new0(struct partition, 1);
    partition->pkey = pkey;
    if (*name)
        g_strlcpy(partition->name, name, sizeof partition->name);
    else
        g_snprintf(partition->name, sizeof partition->name, "%04x", pkey);
    g_hash_table_insert(partitions->by_pkey, GUINT_TO_POINTER(pkey), partition);
    index_by_name(partitions->by_name, partition);
    return partition;
}

/* Takes the grant of the lowest rank off the front of two lists, or the later if both have it. */
static bool take_next(const GArray *const lists[2], guint at[2], struct grant *next)
{
    const struct grant *heads[2];

    for (size_t i = 0; i < 2; i++)
        heads[i] = lists[i] && at[i] < lists[i]->len ? &g_array_index(lists[i], struct grant, at[i])
                                                     : NULL;
    if (heads[0] && heads[1] && ibway_same_partition(heads[0]->pkey, heads[1]->pkey)) {
        *next = *heads[heads[1]->order > heads[0]->order];
        next->index0_order = MAX(heads[0]->index0_order, heads[1]->index0_order);
        at[0]++;
        at[1]++;
        return true;
    }

    size_t first = !heads[0] || (heads[1] && rank_of(heads[1]->pkey) < rank_of(heads[0]->pkey));

    if (!heads[first])
        return false;
    *next = *heads[first];
    at[first]++;
    return true;
}

size_t partitions_table(const struct partitions *partitions, uint32_t port,
                        uint16_t pkeys[2 * POLICY_MAX_PKEYS])
{
    const GArray *const lists[2] = {
        partitions->of_type[policy_port_at(partitions->ports, port)->type],
        partitions->of_port[port]};
    guint at[2] = {0, 0};
    struct grant grant, index0 = {0};
    size_t count = 0, index0_at = 0;

    for (; take_next(lists, at, &grant); count++) {
        pkeys[count] = grant.pkey;
        if (grant.index0_order > index0.index0_order) {
            index0 = grant;
            index0_at = count;
        }
    }
    g_assert(count > 0);

    /* A later entry without indx0 takes the wish back. The default partition ranks last. */
    size_t first = index0.order && index0.order == index0.index0_order ? index0_at : count - 1;
    uint16_t pkey = pkeys[first];

    memmove(pkeys + 1, pkeys, first * sizeof(*pkeys));
    pkeys[0] = pkey;
    return count;
}

uint8_t *partitions_count_full(const struct partitions *partitions)
{
    uint8_t *counts = g_malloc0(IBWAY_PKEY_DEFAULT + 1);
    uint16_t table[2 * POLICY_MAX_PKEYS];

    for (uint32_t port = 0; port < partitions->ports->len; port++)
        for (size_t i = partitions_table(partitions, port, table); i-- > 0;)
            if (table[i] & IBWAY_PKEY_FULL && counts[table[i] & IBWAY_PKEY_DEFAULT] < UINT8_MAX)
                counts[table[i] & IBWAY_PKEY_DEFAULT]++;
    return counts;
}
