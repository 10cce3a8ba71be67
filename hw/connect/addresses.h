/* The addresses of agents, and IP addresses in the form of GIDs. */
#ifndef IBWAY_HW_CONNECT_ADDRESSES_H
#define IBWAY_HW_CONNECT_ADDRESSES_H

#include <ibway/endpoint.h>

#define GID_PREFIX "gid:"

/* A GID as it is, or an IP address in the form that RoCE gives it. False for any other address. */
bool gid_of_address(const struct ibway_addr *address, struct ibway_gid *gid);
/* Reads HOST[@QPN]. */
bool parse_address(const char *address, struct ibway_addr *target, uint32_t *qpn);
/* The IP address that this host reaches another from. It is the unspecified one with no route. */
struct ibway_gid routed_source(const struct ibway_gid *peer);

#endif
