/* Listening, connecting and SIDR, between rdma_cm's ids and the connection manager's engine. */
#ifndef SIM_LIVE_KERNEL_CM_CONNECTIONS_H
#define SIM_LIVE_KERNEL_CM_CONNECTIONS_H

#include "sim/live/kernel/cm_id.h"

cm_handler cm_listen, cm_connect, cm_accept, cm_reject, cm_disconnect, cm_notify;
/* Lets the id's connection go, if it has one. The peer is told. */
void cm_drop_connection(struct cm_id *id);

#endif
