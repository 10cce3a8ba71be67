/* The IP network between hosts, which no fault of the fabric touches. */
#ifndef SIM_LIVE_NETWORK_H
#define SIM_LIVE_NETWORK_H

#include "sim/live/live.h"

bool network_begin(struct live *live, GError **error);
void network_end(struct live *live);
/* Gives a host whose namespaces are new its interface, addresses and routes. */
bool network_connect(struct live_host *host, GError **error);
bool network_change_address(struct live *live, const struct fabric_address *address, bool added,
                            GError **error);

#endif
