/* What a sweep needs of a subnet's SM. Drivers use faults.h. */
#ifndef IBWAY_FABRIC_MANAGER_H
#define IBWAY_FABRIC_MANAGER_H

#include "sim/fabric/model.h"

/* The SM has lost its queue and its groups, and tells the ports that it knows to register again. */
void start_new_sm(const struct fabric_subnet *subnet, enum fabric_change_type type);

#endif
