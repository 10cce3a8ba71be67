/* rdma_cm's multicast: joining and leaving groups at the SA. */
#ifndef SIM_LIVE_KERNEL_CM_GROUPS_H
#define SIM_LIVE_KERNEL_CM_GROUPS_H

#include "sim/live/kernel/cm_id.h"

cm_handler cm_join, cm_leave;
void cm_leave_all(struct cm_id *id);
/* The SA has forgotten the port's groups, so each of the id's gets an error. */
void cm_lose_groups(struct cm_id *id);

#endif
