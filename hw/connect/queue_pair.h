/* Moves a consumer's queue pair through its states. Each call returns 0 or an errno. */
#ifndef IBWAY_HW_CONNECT_QUEUE_PAIR_H
#define IBWAY_HW_CONNECT_QUEUE_PAIR_H

#include "hw/connect/port.h"

/* To INIT, in the agent's own partition. The path's partition replaces that when it is known. */
int queue_pair_init(const struct agent_port *port, struct ibv_qp *qp);
int queue_pair_modify(const struct agent_port *port, struct ibv_qp *qp,
                      const struct ibway_connector_action *action);

#endif
