/* A port of an open device: its state, its GID and partition tables, and addresses from it. */
#ifndef IBWAY_HW_RDMA_PORT_H
#define IBWAY_HW_RDMA_PORT_H

#include "hw/rdma/device.h"

#define RDMA_HOP_LIMIT 64 /* for a route that gives none, where 0 would lose the packet */

/* How far a GID reaches. On Ethernet, both ends of a packet need the same scope. */
enum rdma_scope { RDMA_SCOPE_LINK_LOCAL, RDMA_SCOPE_GLOBAL, RDMA_SCOPE_IPV4 };

enum rdma_scope rdma_scope_of(const struct ibway_gid *gid);

/* What to read of a port. All zero takes everything, and puts a link-local GID first. */
struct rdma_read_choice {
    bool widest_first;
    bool none_on_ethernet; /* such a port then reads as down */
    struct ibway_gid only;
    /* For a quick reading: the last partition table. Only a few entries in use are read again. */
    const GArray *known_pkeys;
};

/* One reading of a port. All zero is an empty one. The tables of a port that is down are empty. */
struct rdma_reading {
    struct ibway_port_info info; /* it owns the two tables */
    uint8_t *gid_indexes;        /* where each of the GIDs is in the adapter's table */
    uint32_t ifindex;            /* of the first GID's interface, on Ethernet */
};

/*
 * Returns 0 or an errno. Each entry of the partition table is a call to the adapter's firmware, so
 * this can be slow; any thread may call it. Clear the reading whatever it returns.
 */
int rdma_read_port(const struct rdma_device *device, uint8_t number,
                   const struct rdma_read_choice *choice, struct rdma_reading *reading);
void rdma_reading_clear(struct rdma_reading *reading);

/* Set `device` and leave the rest zero. Clear `now` at the end. */
struct rdma_port {
    struct rdma_device *device;
    struct rdma_reading now;
    uint32_t generation; /* address handles from an earlier one are not used again */
};

/* Takes over a reading. `prompted` says that an event has made the address handles doubtful. */
void rdma_port_update(struct rdma_port *port, struct rdma_reading *reading, bool prompted);

/* The address vector of a route, with a GRH from gids[source] unless the route's DGID is zero. */
struct ibv_ah_attr rdma_port_address(const struct rdma_port *port, const struct ibway_route *to,
                                     size_t source);
/* Fills in where a packet came from. Ethernet has none of these. */
void rdma_port_set_sender(const struct rdma_port *port, struct ibway_packet *packet, uint16_t slid,
                          uint8_t sl, uint8_t path_bits);

#endif
