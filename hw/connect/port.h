/* The one port that an agent uses, and the address vectors that leave from it. */
#ifndef IBWAY_HW_CONNECT_PORT_H
#define IBWAY_HW_CONNECT_PORT_H

#include "hw/rdma/port.h"

#include <ibway/agent.h>

struct agent_port {
    struct rdma_port rdma; /* its device is NULL until it is open */
    struct rdma_read_choice choice;
    uint16_t pkey; /* the agent's own partition */
};

/* Opens the first device that has an active port which suits the configuration. */
bool agent_port_open(struct agent_port *port, const struct ibway_agent_config *config,
                     struct rdma_shared *shared,
                     void (*on_event)(void *owner, const struct rdma_event *event), void *owner,
                     GError **error);
void agent_port_close(struct agent_port *port);
/* A port that cannot be read counts as down. */
void agent_port_read(struct agent_port *port);

static inline const struct ibway_port_info *agent_port_info(const struct agent_port *port)
{
    return &port->rdma.now.info;
}

/* Where the partition is in the table now, as a full member if possible. -1 if it is not there. */
int agent_port_pkey_index(const struct agent_port *port, uint16_t pkey);
/* The GID to reach this peer from. It is zero while the port is down. */
struct ibway_gid agent_port_source(const struct agent_port *port, const struct ibway_gid *peer);
struct ibv_ah_attr agent_port_address(const struct agent_port *port,
                                      const struct ibway_cm_route *route);

#endif
