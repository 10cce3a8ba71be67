/*
 * The switches' forwarding tables, and the way that a packet takes by them.
 *
 * No table is stored. An entry is worked out when it is asked for, as an SM that routes by minimum
 * hops would fill it in: the fastest of the shortest routes, with equals shared out by LID.
 */
#ifndef IBWAY_SIM_FORWARDING_H
#define IBWAY_SIM_FORWARDING_H

#include "sim/fabric/cables.h"
#include "sim/fabric/datagram.h"

IBWAY_BEGIN_DECLS

/* A node, and the number of the port by which a packet came in. */
struct place {
    const struct topology_node *node; /* NULL for nowhere */
    uint8_t port_number;
};

/* The port that answers at a LID, or NULL. An SM with a LID of its own is in its switch. */
struct fabric_port *forwarding_target(const struct fabric_subnet *subnet, uint16_t dlid);
/* The port by which a switch sends a packet on. NULL if it is its own, or if it has no route. */
const struct topology_port *forwarding_port(struct fabric *fabric, const struct topology_node *from,
                                            uint16_t dlid);

typedef void forwarding_visit(void *data, const struct topology_port *out);

/* Follows a packet to its end. `visit`, which may be NULL, sees each port that sends it. */
struct place forwarding_follow(struct fabric *fabric, const struct fabric_port *from, uint16_t dlid,
                               forwarding_visit *visit, void *data);
/* Whether a unicast that leaves now is routed into a cable or a switch that is down. */
bool forwarding_loses(const struct fabric_packet *packet);

IBWAY_END_DECLS

#endif
