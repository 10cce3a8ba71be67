/* Reports a change that has been made. Observers and watches are called before these return. */
#ifndef IBWAY_SIM_FABRIC_WATCH_H
#define IBWAY_SIM_FABRIC_WATCH_H

#include "sim/fabric/model.h"

void tell_observers(struct fabric *fabric, const struct fabric_change *change);
void tell_watches_of_address(struct fabric_host *host, const struct fabric_address *address,
                             bool added);

#endif
