/* The ports that a policy can name. */
#include "sim/policy/ports.h"

static gint compare_ports(const void *a, const void *b)
{
    const struct policy_port *x = a, *y = b;

    return (x->guid > y->guid) - (x->guid < y->guid);
}

static void add_port(GArray *ports, const struct topology *topology,
                     const struct topology_node *node, uint64_t guid)
{
    struct policy_port port = {
        .guid = guid,
        .type = node->is_switch   ? NODE_SWITCH
                : node->is_router ? NODE_ROUTER
                                  : NODE_ADAPTER,
        .has_sm = guid == topology->subnets[node->subnet].sm_guid,
        .node = node,
    };

    g_array_append_val(ports, port);
}

GArray *policy_ports_new(const struct topology *topology)
{
    GArray *ports = g_array_new(false, false, sizeof(struct policy_port));

    for (guint i = 0; i < topology->switches->len; i++) {
        const struct topology_node *node = topology->switches->pdata[i];

        add_port(ports, topology, node, node->guid);
    }
    for (guint i = 0; i < topology->adapters->len; i++) {
        const struct topology_node *node = topology->adapters->pdata[i];

        for (guint j = 0; j < node->ports->len; j++)
            add_port(ports, topology, node, ((struct topology_port *)node->ports->pdata[j])->guid);
    }
    g_array_sort(ports, compare_ports);
    return ports;
}

uint32_t policy_ports_from(const GArray *ports, uint64_t guid)
{
    uint32_t low = 0, high = ports->len;

    while (low < high) {
        uint32_t middle = (low + high) / 2;

        if (policy_port_at(ports, middle)->guid < guid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool policy_ports_find(const GArray *ports, uint64_t guid, uint32_t *index)
{
    *index = policy_ports_from(ports, guid);
    return *index < ports->len && policy_port_at(ports, *index)->guid == guid;
}
