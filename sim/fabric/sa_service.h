/* The life of the SA's queue. Drivers use sa.h. */
#ifndef IBWAY_SIM_FABRIC_SA_SERVICE_H
#define IBWAY_SIM_FABRIC_SA_SERVICE_H

#include "sim/fabric/model.h"

void sa_init(struct fabric *fabric);
void sa_clear(struct fabric *fabric);
void sa_forget_queue(const struct fabric_subnet *subnet);

#endif
