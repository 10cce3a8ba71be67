/* The changes to ports that other faults bring about. Observers and hosts are told of each. */
#ifndef IBWAY_FABRIC_PORT_CHANGES_H
#define IBWAY_FABRIC_PORT_CHANGES_H

#include "sim/fabric/model.h"

/* Adds or takes away one reason for the port to be down. Those that share its link follow it. */
void port_set_down(struct fabric *fabric, struct fabric_port *port, enum down_reason reason,
                   bool down);
/* All change before anyone is told, so that nobody sees two ports with one LID. */
void ports_renumber(struct fabric *fabric, struct fabric_port *const *ports, const uint16_t *lids,
                    size_t count);

#endif
