/* /dev/infiniband/uverbsN. */
#ifndef SIM_LIVE_KERNEL_UVERBS_H
#define SIM_LIVE_KERNEL_UVERBS_H

#include "sim/live/kernel/file.h"

/* Returns 0 or an errno. */
int uverbs_open(struct process *process, struct adapter *adapter);

#endif
