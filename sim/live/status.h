/* `show`. */
#ifndef SIM_LIVE_STATUS_H
#define SIM_LIVE_STATUS_H

#include "sim/live/live.h"

/* Adds the state of the fabric and of those hosts, as JSON. */
void status_show(struct live *live, const struct host_set *hosts, GString *output);

#endif
