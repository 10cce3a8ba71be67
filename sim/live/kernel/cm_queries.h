/* The commands that only read an id. */
#ifndef SIM_LIVE_KERNEL_CM_QUERIES_H
#define SIM_LIVE_KERNEL_CM_QUERIES_H

#include "sim/live/kernel/cm_id.h"

cm_handler cm_query, cm_qp_attributes;

#endif
