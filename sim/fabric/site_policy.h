/* What a site's policy files say about a path. Each function also works without those files. */
#ifndef IBWAY_SIM_FABRIC_SITE_POLICY_H
#define IBWAY_SIM_FABRIC_SITE_POLICY_H

#include "sim/fabric/model.h"

/* Whether the subnet's SA says that QoS is on. */
bool policy_has_qos(const struct fabric_subnet *subnet);
/* The level for a query with these components, or NULL if there is no QoS policy. */
const struct qos_level *policy_level(const struct fabric_port *from, const struct fabric_port *to,
                                     const struct ibway_path *asked, uint64_t components);
/* Lowers an MTU code and a rate code to the level's limits. */
void level_limit(const struct qos_level *level, uint8_t *mtu, uint8_t *rate);
/* The partition of a path: `*asked` if that is not NULL, or else OpenSM's choice. 0 for none. */
uint16_t level_pkey(const struct qos_level *level, const struct fabric_port *from,
                    const struct fabric_port *to, const uint16_t *asked);
/* False unless the SL is the partition's own, which it is when the QoS policy file is empty. */
bool policy_partition_sl(const struct fabric_port *from, uint16_t pkey, uint8_t *sl);

#endif
