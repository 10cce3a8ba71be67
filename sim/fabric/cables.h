/* The state of cables, and which parts the fabric has fallen into. sweep.c changes both. */
#ifndef IBWAY_FABRIC_CABLES_H
#define IBWAY_FABRIC_CABLES_H

#include "sim/fabric/fabric.h"

IBWAY_BEGIN_DECLS

struct link {
    const struct link_speed *speed;
    uint8_t lanes;
};

/* Kept alike at each end that is a switch's. An adapter's port holds its own link and state. */
struct cable_state {
    bool is_pulled;
    bool is_active;      /* it has been up since the last sweep */
    uint8_t routed_rate; /* the code that the last sweep found, or 0 if it was down */
    struct link link;
};

/* The state at a switch's end, or NULL if no fault has touched that switch's cables. */
struct cable_state *cable_state_of(const struct fabric *fabric, const struct topology_port *end);
/* Whether the cable at this end carries packets now. */
bool cable_is_up(const struct fabric *fabric, const struct topology_port *end);
/* What the cable at this end is trained to now. */
struct link cable_link(const struct fabric *fabric, const struct topology_port *end);
/* The port that holds the LID for this end: an adapter's own port, or its switch's port 0. */
struct fabric_port *cable_port(const struct fabric *fabric, const struct topology_port *end);
/* The port's own switch, or the node at the other end of its cable. */
const struct topology_node *edge_of(const struct fabric_port *port);
/* Whether the two are in one part, where `parts` is the fabric's of now or of an earlier time. */
bool parts_join(const uint32_t *parts, const struct fabric_port *a, const struct fabric_port *b);
/* Works the parts out anew. */
void cables_find_parts(struct fabric *fabric);

IBWAY_END_DECLS

#endif
