/* Joins the topologies of several subnets into one. */
#include "sim/topology/builder.h"

/* Generated GUIDs differ only below this bit, or above the 32nd. */
#define SUBNET_SHIFT 28

typedef bool guid_visit(uint64_t *guid, const struct topology_node *node, void *data);

static bool each_guid(const struct topology *topology, guid_visit *visit, void *data)
{
    bool ok = true;

    for (guint i = 0; ok && i < topology->switches->len; i++) {
        struct topology_node *node = topology->switches->pdata[i];

        ok = visit(&node->guid, node, data);
    }
    for (guint i = 0; i < topology->adapters->len; i++) {
        const struct topology_node *node = topology->adapters->pdata[i];

        for (guint j = 0; ok && j < node->ports->len; j++)
            ok = visit(&((struct topology_port *)node->ports->pdata[j])->guid, node, data);
    }
    return ok;
}

struct guid_check {
    GHashTable *taken;
    uint64_t offset; /* for generated GUIDs */
    uint64_t *sm_guid;
    uint64_t repeated;
};

static bool take_guid(uint64_t *guid, const struct topology_node *node, void *data)
{
    struct guid_check *check = data;
    bool is_sm = check->sm_guid && *check->sm_guid == *guid;

    if (node->guid_generated)
        *guid += check->offset;
    if (is_sm)
        *check->sm_guid = *guid;
    check->repeated = *guid;
    return g_hash_table_add(check->taken, guid);
}

static void move_nodes(GPtrArray *to, GPtrArray *from, uint8_t subnet)
{
    for (guint i = 0; i < from->len; i++) {
        struct topology_node *node = from->pdata[i];

        node->subnet = subnet;
        node->index = to->len + i;
        if (node->guid_generated && !node->is_switch)
            node->guid += (uint64_t)subnet << SUBNET_SHIFT;
    }
    g_ptr_array_extend(to, from, NULL, NULL);
    g_ptr_array_set_free_func(from, NULL);
}

/* An adapter with a port on each subnet is in both files, and stays one device. */
static bool join_adapter(struct topology_host *host, struct topology_node *node)
{
    for (guint i = 0; i < host->ports->len; i++) {
        struct topology_node *other = ((struct topology_port *)host->ports->pdata[i])->node;

        if (other->guid != node->guid)
            continue;
        g_free(node->device);
        node->device = g_strdup(other->device);
        node->port_count = other->port_count = MAX(node->port_count, other->port_count);
        g_ptr_array_extend(host->ports, node->ports, NULL, NULL);
        return true;
    }
    return false;
}

static void move_host(struct topology *topology, const struct topology_host *added)
{
    uint32_t number = topology_find_host(topology, added->name);

    if (!number) {
        number = ++topology->host_count;
        topology->hosts[number - 1] =
            (struct topology_host){g_strdup(added->name), g_ptr_array_new()};
        g_hash_table_insert(topology->host_numbers, topology->hosts[number - 1].name,
                            GUINT_TO_POINTER(number));
    }
    for (guint i = 0; i < added->ports->len; i++) {
        struct topology_port *port = added->ports->pdata[i];

        if (port == port->node->ports->pdata[0] &&
            !join_adapter(&topology->hosts[number - 1], port->node))
            topology_add_adapter(&topology->hosts[number - 1], port->node);
    }
}

bool topology_add_subnet(struct topology *topology, struct topology *added, unsigned line,
                         struct ibway_problems *problems)
{
    g_autoptr(GHashTable) taken = g_hash_table_new(g_int64_hash, g_int64_equal);
    uint8_t subnet = (uint8_t)topology->subnet_count;
    struct guid_check check = {taken};

    g_assert(subnet < TOPOLOGY_MAX_SUBNETS && added->subnet_count == 1);

    each_guid(topology, take_guid, &check);
    check.offset = (uint64_t)subnet << SUBNET_SHIFT;
    check.sm_guid = &added->subnets[0].sm_guid;
    if (!each_guid(added, take_guid, &check)) {
        ibway_problems_add(problems, line, IBWAY_PROBLEM_ERROR,
                           "the GUID 0x%016" G_GINT64_MODIFIER "x is also in an earlier subnet",
                           check.repeated);
        topology_free(added);
        return false;
    }
    topology->subnets[topology->subnet_count++] = added->subnets[0];
    topology->subnets[subnet].first_switch = topology->switches->len;
    added->subnet_count = 0;
    move_nodes(topology->switches, added->switches, subnet);
    move_nodes(topology->adapters, added->adapters, subnet);
    topology->hosts =
        g_renew(struct topology_host, topology->hosts, topology->host_count + added->host_count);
    for (uint32_t i = 0; i < added->host_count; i++)
        move_host(topology, &added->hosts[i]);
    topology->adapter_count += added->adapter_count;
    topology->adapter_ports += added->adapter_ports;
    topology->reassigned_lids += added->reassigned_lids;
    topology_free(added);
    return true;
}
