/*
 * From socket addresses to ports and paths. A host's IP addresses are those of the model, each on a
 * port and in a partition, as though that port had an IPoIB interface.
 */
#ifndef SIM_LIVE_KERNEL_CM_ADDRESSES_H
#define SIM_LIVE_KERNEL_CM_ADDRESSES_H

#include "sim/live/kernel/cm_id.h"

/* 0 for a family that rdma_cm does not have. */
size_t address_size(const union socket_address *address);
/* The IP address or the GID in it. */
struct ibway_addr address_host(const union socket_address *address);
uint16_t address_port(const union socket_address *address);
/* Whether it is the wildcard or the loopback address, which name no device. */
bool address_is_any(const union socket_address *address);
union socket_address address_of_ip(const struct ibway_addr *ip, uint16_t port);
/* The service ID that a listener on this address has. */
uint64_t address_service(const struct cm_id *id, const union socket_address *address);

/* Returns 0 or an errno. */
int cm_bind_to(struct cm_id *id, const union socket_address *address);
/* Whether another id holds its port in a way that forbids it. */
bool cm_port_is_taken(const struct cm_id *id, bool to_listen);
/* Takes a path that the program gives. Returns 0 or an errno. */
int cm_set_path(struct cm_id *id, const struct ibway_path *path);
void cm_stop_resolving(struct cm_id *id);

cm_handler cm_bind, cm_resolve_address, cm_resolve_route;

#endif
