/*
 * A host's IPoIB neighbour table, through which an IP address resolves with no daemon. It is the
 * kernel's, so it outlives a daemon. Each change of an entry reaches the daemon as an event.
 */
#ifndef IBWAY_SIM_RUN_NEIGHBOURS_H
#define IBWAY_SIM_RUN_NEIGHBOURS_H

#include "sim/run/daemon.h"

/*
 * Has the kernel send ARP requests for the address: three, a second apart, unless it is doing so.
 * An address behind a gateway is reported as that instead, and with `route_only` no other is
 * sought.
 */
void neighbour_probe(struct daemon_port *port, const struct ibway_addr *addr, uint16_t pkey,
                     bool route_only);
/* Whether a gratuitous ARP after `since_ns` has given the address to another GID than this. */
bool neighbour_has_moved_from(const struct daemon_port *port, const struct ibway_addr *addr,
                              uint16_t pkey, const struct ibway_gid *gid, uint64_t since_ns);
/* Sends a gratuitous ARP for each address that a host gains. Its data is the run. */
fabric_observer neighbours_observe;
void neighbours_free(struct daemon *daemon);

#endif
