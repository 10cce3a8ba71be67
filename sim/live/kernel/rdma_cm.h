/* /dev/infiniband/rdma_cm. */
#ifndef SIM_LIVE_KERNEL_RDMA_CM_H
#define SIM_LIVE_KERNEL_RDMA_CM_H

#include "sim/live/kernel/file.h"

/* Returns 0 or an errno. */
int rdma_cm_open(struct process *process);

#endif
