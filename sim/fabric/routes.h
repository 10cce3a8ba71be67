/* Routes between switches, which are worked out on demand and then cached. */
#ifndef IBWAY_SIM_FABRIC_ROUTES_H
#define IBWAY_SIM_FABRIC_ROUTES_H

#include "sim/fabric/model.h"

void routes_init(struct fabric *fabric);
void routes_clear(struct fabric *fabric);
/* The ports by which such routes leave a switch for another, as of the SM's last sweep. */
size_t route_exits(struct fabric *fabric, const struct topology_node *from,
                   const struct topology_node *goal, const struct topology_port *exits[UINT8_MAX]);

#endif
