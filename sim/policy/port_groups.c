/* Finds the ports of a QoS policy's groups. */
#include "sim/policy/port_groups.h"

#include <string.h>

static size_t set_size(const struct partitions *partitions)
{
    return partitions_ports(partitions)->len / 8 + 1;
}

static bool is_in_partitions(const struct partitions *partitions, uint32_t port,
                             const GArray *pkeys)
{
    uint16_t table[2 * POLICY_MAX_PKEYS];
    size_t count = pkeys ? partitions_table(partitions, port, table) : 0;

    for (size_t i = 0; i < count; i++)
        if (ranges_have(pkeys, table[i] & IBWAY_PKEY_DEFAULT))
            return true;
    return false;
}

uint8_t *port_group_take(struct port_group *group, const struct partitions *partitions)
{
    const GArray *ports = partitions_ports(partitions);
    uint8_t *set = g_malloc0(set_size(partitions));

    ranges_settle(group->guids);
    ranges_settle(group->pkeys);
    for (uint32_t i = 0; i < ports->len; i++) {
        const struct policy_port *port = policy_port_at(ports, i);

        if (group->types >> port->type & 1 || (group->has_sm && port->has_sm) ||
            ranges_have(group->guids, port->guid) || is_in_partitions(partitions, i, group->pkeys))
            set[i / 8] |= 1U << i % 8;
    }
    port_group_clear(group);
    return set;
}

void port_group_clear(struct port_group *group)
{
    g_clear_pointer(&group->guids, g_array_unref);
    g_clear_pointer(&group->pkeys, g_array_unref);
    *group = (struct port_group){0};
}

void port_set_add(uint8_t **set, const uint8_t *ports, const struct partitions *partitions)
{
    size_t size = set_size(partitions);

    if (!*set)
        *set = g_malloc0(size);
    for (size_t i = 0; i < size; i++)
        (*set)[i] |= ports[i];
}

bool port_group_add_guids(struct port_group *group, const GArray *ports, const char *text,
                          unsigned line, struct ibway_problems *problems)
{
    guint before = group->guids ? group->guids->len : 0;

    if (!ranges_parse(&group->guids, text, UINT64_MAX))
        return false;
    for (guint i = before; i < group->guids->len; i++) {
        const struct number_range *range = &g_array_index(group->guids, struct number_range, i);
        uint32_t first = policy_ports_from(ports, range->low);

        if (first == ports->len || policy_port_at(ports, first)->guid > range->high)
            ibway_problems_add(problems, line, IBWAY_PROBLEM_WARNING,
                               "no port of the topology has %s 0x%016" G_GINT64_MODIFIER "x",
                               range->low == range->high ? "the GUID" : "a GUID of the range from",
                               range->low);
    }
    return true;
}

GHashTable *port_group_index_names(const GArray *ports)
{
    GHashTable *nodes = g_hash_table_new(g_str_hash, g_str_equal);

    for (uint32_t i = 0; i < ports->len; i++) {
        const struct topology_node *node = policy_port_at(ports, i)->node;
        const struct topology_node *other = g_hash_table_lookup(nodes, node->description);

        /* Of nodes with one description, OpenSM knows the first by the GUID's bytes, backwards. */
        if (!other || GUINT64_SWAP_LE_BE(node->guid) < GUINT64_SWAP_LE_BE(other->guid))
            g_hash_table_insert(nodes, node->description, (void *)node);
    }
    return nodes;
}

bool port_group_add_name(struct port_group *group, GHashTable *nodes, char *name, unsigned line,
                         struct ibway_problems *problems)
{
    char *slash = strrchr(name, '/');
    uint64_t number;

    if (!slash || g_ascii_tolower(slash[1]) != 'p' || !policy_number(slash + 2, &number) ||
        !number) {
        ibway_problems_add(problems, line, IBWAY_PROBLEM_ERROR,
                           "'%.80s' is not a port's name, such as \"cn01 mlx5_0/P1\"", name);
        return false;
    }
    *slash = '\0';

    const struct topology_node *node = g_hash_table_lookup(nodes, name);

    if (!node) {
        ibway_problems_add(
            problems, line, IBWAY_PROBLEM_WARNING,
            "no node is described as '%.80s'; OpenSM keeps the spaces of a name only "
            "between double quotes",
            name);
        return true;
    }

    const struct topology_port *port = topology_find_port(node, (unsigned)MIN(number, UINT16_MAX));

    if (node->is_switch ? number > node->port_count : !port) {
        ibway_problems_add(problems, line, IBWAY_PROBLEM_ERROR,
                           "'%.80s' has no port %s on this subnet", name, slash + 2);
        return false;
    }

    uint64_t guid = node->is_switch ? node->guid : port->guid;

    ranges_add(&group->guids, guid, guid);
    return true;
}
