/* A port that a resolver uses: performs its actions there, and reports the results as events. */
#ifndef IBWAY_HW_RDMA_SERVED_PORT_H
#define IBWAY_HW_RDMA_SERVED_PORT_H

#include "hw/rdma/adapters.h"
#include "hw/rdma/port.h"

/* Where events and counts go. Set `deliver`, `context` and the loop in `shared`. */
struct outlet {
    void (*deliver)(void *context, const struct ibway_event *event);
    void *context;
    struct rdma_shared shared;
    struct adapter_counters counters;
    GArray *postponed; /* events that an action caused, which are delivered after it */
    struct loop_task flush;
};

void outlet_clear(struct outlet *outlet);

struct served_port;

/* Tells the resolver nothing until the first update. */
struct served_port *served_port_new(struct outlet *outlet, struct rdma_device *device, uint32_t id);
/* Tells the resolver that the port is removed, and closes what is open on it. */
void served_port_free(struct served_port *port);

/* Takes over the reading, and passes it to the resolver. */
void served_port_update(struct served_port *port, struct rdma_reading *reading,
                        enum ibway_port_prompt prompt);
const struct ibway_port_info *served_port_info(const struct served_port *port);
const char *served_port_sa_fault(const struct served_port *port);

/* Performs OPEN_QP, CLOSE_QP, ATTACH, SEND or SEND_SA. */
void served_port_perform(struct served_port *port, const struct ibway_action *action);

#endif
