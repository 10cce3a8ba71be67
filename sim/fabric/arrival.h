/* For a driver that keeps its own record of when a host was listening. */
#ifndef IBWAY_SIM_ARRIVAL_H
#define IBWAY_SIM_ARRIVAL_H

#include "sim/fabric/datagram.h"

/* When a multicast reaches a port by loss, delay and `drop next` alone; IBWAY_NEVER if it is lost.
 */
uint64_t fabric_arrival_at(const struct fabric_packet *packet, const struct fabric_port *port);

#endif
