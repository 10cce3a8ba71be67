/*
 * The switches' forwarding tables, and the way that a packet takes by them.
 *
 * No table is stored. An entry is worked out when it is asked for, as an SM that routes by minimum
 * hops would fill it in: the fastest of the shortest routes, with equals shared out by LID.
 */
#ifndef IBWAY_SIM_FORWARDING_H
#define IBWAY_SIM_FORWARDING_H

#include "sim/fabric/fabric.h"

IBWAY_BEGIN_DECLS

/* A node, and the number of the port by which a packet came in. */
struct place {
    const struct topology_node *node; /* NULL for nowhere */
    uint8_t port_number;
};

struct link {
    const struct link_speed *speed;
    uint8_t lanes;
};

/* Whether the cable at this end carries packets now. */
bool cable_is_up(const struct fabric *fabric, const struct topology_port *end);
/* What the cable at this end is trained to now. */
struct link cable_link(const struct fabric *fabric, const struct topology_port *end);
/* The port that holds the LID for this end: an adapter's own port, or its switch's port 0. */
struct fabric_port *cable_port(const struct fabric *fabric, const struct topology_port *end);

/* The port that answers at a LID, or NULL. An SM with a LID of its own is in the first switch. */
struct fabric_port *forwarding_target(const struct fabric_subnet *subnet, uint16_t dlid);
/* The port by which a switch sends a packet on. NULL if it is its own, or if it has no route. */
const struct topology_port *forwarding_port(struct fabric *fabric, const struct topology_node *from,
                                            uint16_t dlid);
/* Call it when a cable between switches has changed. */
void forwarding_forget(struct fabric *fabric);

typedef void forwarding_visit(void *data, const struct topology_port *out);

/* Follows a packet to its end. `visit`, which may be NULL, sees each port that sends it. */
struct place forwarding_follow(struct fabric *fabric, const struct fabric_port *from, uint16_t dlid,
                               forwarding_visit *visit, void *data);

IBWAY_END_DECLS

#endif
