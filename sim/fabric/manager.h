/* Where a subnet's SM is. Drivers use faults.h. */
#ifndef IBWAY_FABRIC_MANAGER_H
#define IBWAY_FABRIC_MANAGER_H

#include "sim/fabric/model.h"

/* Port 0 of the switch that the SM is in, or hangs on. NULL if the subnet has no switch. */
struct fabric_port *sm_switch_port(const struct fabric_subnet *subnet);

#endif
