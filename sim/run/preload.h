/* Preloads a simulated daemon's port. A fault in a file is bad input. */
#ifndef IBWAY_SIM_RUN_PRELOAD_H
#define IBWAY_SIM_RUN_PRELOAD_H

#include "sim/run/daemon.h"

/* Does nothing if it is done already, or while the port is down or the daemon is paused. */
bool daemon_preload(struct daemon_port *port, GError **error);
/* Has the files read again for every port. */
bool daemon_reload(struct daemon *daemon, GError **error);

#endif
