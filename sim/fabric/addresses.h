/* Keeps each host's names and IP addresses in step with its ports. */
#ifndef IBWAY_SIM_FABRIC_ADDRESSES_H
#define IBWAY_SIM_FABRIC_ADDRESSES_H

#include "sim/fabric/model.h"

void addresses_init(struct fabric *fabric);
/* Gives the port's names to the partitions that it is in, and takes them from the rest. */
void addresses_follow_pkeys(struct fabric *fabric, struct fabric_port *port);

#endif
