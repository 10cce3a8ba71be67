/* The port groups of a QoS policy, each as a bit for each port. */
#ifndef IBWAY_POLICY_PORT_GROUPS_H
#define IBWAY_POLICY_PORT_GROUPS_H

#include "sim/policy/partitions.h"
#include "sim/policy/ranges.h"

/* What a group's lines have said. All zero is empty. */
struct port_group {
    GArray *guids;
    GArray *pkeys;
    unsigned types; /* a bit for each enum node_type */
    bool has_sm;
};

/* Empties the group, and returns its ports. Free them with g_free(). */
uint8_t *port_group_take(struct port_group *group, const struct partitions *partitions);
void port_group_clear(struct port_group *group);
/* Adds `ports` to `*set`, which may be NULL. */
void port_set_add(uint8_t **set, const uint8_t *ports, const struct partitions *partitions);

/* Adds a list of GUIDs, with a warning for each that no port has. False if it is malformed. */
bool port_group_add_guids(struct port_group *group, const GArray *ports, const char *text,
                          unsigned line, struct ibway_problems *problems);
/* The nodes by their descriptions, for port_group_add_name(). */
GHashTable *port_group_index_names(const GArray *ports);
/* Adds "DESCRIPTION/P1". False after adding an error; an unknown node is a warning. */
bool port_group_add_name(struct port_group *group, GHashTable *nodes, char *name, unsigned line,
                         struct ibway_problems *problems);

#endif
