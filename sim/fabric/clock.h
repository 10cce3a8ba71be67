/*
 * Events that the model schedules for itself. Those of one time run in the order of their adding.
 */
#ifndef IBWAY_SIM_FABRIC_CLOCK_H
#define IBWAY_SIM_FABRIC_CLOCK_H

#include "sim/fabric/model.h"

/* Something that the fabric will do, with a reference to a packet and to one other object. */
struct event {
    struct fabric_timer timer;
    GList link;
    struct fabric *fabric;
    void (*happen)(struct event *event);
    struct packet *packet; /* see packet.h */
    void *object;          /* a GRcBox */
    struct fabric_port *port;
    uint64_t value;
    uint32_t detail;
};

/* The caller fills in the rest. Takes a reference to the packet and the object, if not NULL. */
struct event *event_add(struct fabric *fabric, uint64_t at_ns, void (*happen)(struct event *event),
                        struct packet *packet, void *object);
/* Drops every event and timer, and runs none. */
void clock_clear(struct fabric *fabric);

#endif
