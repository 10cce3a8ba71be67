/* Sorts the hosts' ports into kinds that two policies both treat alike. */
#ifndef IBWAY_CHANGES_PORT_KINDS_H
#define IBWAY_CHANGES_PORT_KINDS_H

#include "sim/changes/questions.h"
#include "sim/fabric/fabric.h"

/* A port's entry for one partition, before and after: 0, or the pkey with its membership bit. */
struct entry_change {
    uint16_t partition;
    uint16_t pkeys[2];
};

struct port_kind {
    GPtrArray *ports; /* of struct fabric_port, in the first fabric */
    struct port_rules rules;
    GArray *entries; /* of struct entry_change, in order of partition */
};

/*
 * A GArray of struct port_kind. Each fabric has one of the policies. With `by_route`, the ports of
 * a kind also have one switch and one rate.
 */
GArray *port_kinds_of(struct fabric *const fabrics[2], const GArray *policy_ports,
                      const struct questions *questions, bool by_route);

#endif
