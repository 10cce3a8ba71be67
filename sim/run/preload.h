/* Preloads a simulated daemon's port. A fault in a file is bad input. */
#ifndef IBWAY_SIM_RUN_PRELOAD_H
#define IBWAY_SIM_RUN_PRELOAD_H

#include "sim/run/daemon.h"

bool daemon_preload(struct daemon_port *port, GError **error);

#endif
