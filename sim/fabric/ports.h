/* The indexes of ports, and the rules of partitions. Lookups return NULL for none. */
#ifndef IBWAY_SIM_FABRIC_PORTS_H
#define IBWAY_SIM_FABRIC_PORTS_H

#include "sim/fabric/model.h"

/* Points the port's range of LIDs at `owner`, which may be NULL. */
void index_lids(const struct fabric_port *port, struct fabric_port *owner);
/* The lowest free range of LIDs, or 0. */
uint16_t free_lid(const struct fabric_subnet *subnet, uint8_t lmc);
/* Sets its first GID, and gives its aliases the same prefix. The indexes are left alone. */
void port_set_gid(struct fabric_port *port, uint64_t prefix, uint64_t guid);
/* For messages: its host's name, or its node's description. */
const char *port_name(const struct fabric_port *port);
/* An alias finds its port too. */
struct fabric_port *port_by_guid(const struct fabric *fabric, uint64_t guid);
struct fabric_port *port_of_switch(const struct fabric *fabric, uint32_t index);
/* Port 0 of the switch that the SM is in, or hangs on. NULL if the subnet has no switch. */
struct fabric_port *sm_switch_port(const struct fabric_subnet *subnet);

/* A port that is down or cut off is unknown to the SA. */
struct fabric_port *known_port(struct fabric_port *port);
/* The same for one subnet's SA. */
struct fabric_port *known_in(const struct fabric_subnet *subnet, struct fabric_port *port);
/* The entry of `a` for the partition that OpenSM would choose for the two, or 0. */
uint16_t common_pkey(const struct fabric_port *a, const struct fabric_port *b);
bool ports_see_each_other(const struct fabric_port *a, const struct fabric_port *b);

#endif
