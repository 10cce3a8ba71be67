/* The ports that a policy can name: each cabled port of an adapter or router, and each switch. */
#ifndef IBWAY_POLICY_PORTS_H
#define IBWAY_POLICY_PORTS_H

#include "sim/topology/topology.h"

enum node_type { NODE_ADAPTER, NODE_SWITCH, NODE_ROUTER, NODE_TYPE_COUNT };

#define EVERY_NODE_TYPE ((1U << NODE_TYPE_COUNT) - 1)

struct policy_port {
    uint64_t guid;
    enum node_type type;
    bool has_sm;
    const struct topology_node *node;
};

/* A GArray of struct policy_port, in order of GUID. A port is known by its index in it. */
GArray *policy_ports_new(const struct topology *topology);
/* The index of the first whose GUID is no lower, which may be the count. */
uint32_t policy_ports_from(const GArray *ports, uint64_t guid);
bool policy_ports_find(const GArray *ports, uint64_t guid, uint32_t *index);

static inline const struct policy_port *policy_port_at(const GArray *ports, uint32_t index)
{
    return &g_array_index(ports, struct policy_port, index);
}

#endif
