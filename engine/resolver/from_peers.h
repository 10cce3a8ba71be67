/* What other hosts say, in packets or through the neighbour table: it is learnt, and answered. */
#ifndef IBWAY_RESOLVER_FROM_PEERS_H
#define IBWAY_RESOLVER_FROM_PEERS_H

#include "engine/resolver/endpoint.h"

void on_packet(struct endpoint *ep, const struct ibway_packet *packet);
/* A GID of zero says that the entry has failed. */
void on_neighbour(struct endpoint *ep, const struct ibway_addr *addr, const struct ibway_gid *given,
                  bool off_link);

#endif
