/* A simulated daemon's probes of the neighbour table, which answer through daemon_step(). */
#ifndef IBWAY_SIM_RUN_NEIGHBOURS_H
#define IBWAY_SIM_RUN_NEIGHBOURS_H

#include "sim/run/daemon.h"

void neighbour_probe(struct daemon_port *port, const struct ibway_addr *addr, uint16_t pkey);
void neighbour_cancel_all(struct daemon *daemon);

#endif
