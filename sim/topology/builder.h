/* What the fat-tree generator and the file reader use to put a topology together. */
#ifndef IBWAY_SIM_TOPOLOGY_BUILDER_H
#define IBWAY_SIM_TOPOLOGY_BUILDER_H

#include "sim/topology/topology.h"

#define TOPOLOGY_DEFAULT_DEVICE "mlx5_0"

/* A table whose keys are names, compared without case. */
GHashTable *topology_name_table(void);
struct topology *topology_new(void);
/* Takes the description. */
struct topology_node *topology_add_node(struct topology *topology, bool is_switch, uint64_t guid,
                                        char *description);
/* A 4x SDR port with no peer yet. Its node must not have one of that number. */
struct topology_port *topology_add_port(struct topology_node *node, uint8_t number);

/* Appends its ports. A second mlx5_0 in the host becomes mlx5_1, and a second HCA-1, HCA-2. */
void topology_add_adapter(struct topology_host *host, struct topology_node *node);

/* Gives fresh LIDs where they are missing, repeated or invalid. False if they run out. */
bool topology_settle_lids(struct topology *topology);
/* Makes hosts of the adapters, by their descriptions. Numbers them by name, or in their order. */
void topology_make_hosts(struct topology *topology, bool by_name);

#endif
