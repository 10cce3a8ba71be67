/* What the model itself does to queue pairs. Drivers use datagram.h. */
#ifndef IBWAY_SIM_FABRIC_QUEUE_PAIRS_H
#define IBWAY_SIM_FABRIC_QUEUE_PAIRS_H

#include "sim/fabric/model.h"

void close_queue_pairs(struct fabric_port *port);

#endif
