/* /dev/infiniband/umadN. */
#ifndef SIM_LIVE_KERNEL_UMAD_H
#define SIM_LIVE_KERNEL_UMAD_H

#include "sim/live/kernel/file.h"

/* Returns 0 or an errno. */
int umad_open(struct process *process, struct adapter *adapter, unsigned port);

#endif
