/* Our own end of a query: the port that it leaves by, and the partition that it is asked in. */
#ifndef IBWAY_QUERY_LOCAL_H
#define IBWAY_QUERY_LOCAL_H

#include "engine/cache/cache.h"
#include "engine/query/context.h"
#include "engine/wire/acm.h"

enum { ROCE_HOP_LIMIT = 64 };

struct local_port {
    struct context *context;
    uint32_t id;
    struct ibway_port_info info; /* the last active reading, even while the port is down */
    uint32_t fabric_ports;       /* as the SA has said, or 0 */
    uint16_t highest_lid; /* of the peers whose paths were asked for: a hint of the fabric's size */
    uint8_t epoch;        /* as in struct ibway_acm_port */
    uint64_t suspect_ns;  /* when the SA was last seen to have changed a path unannounced */
    bool paths_differ;    /* from peer to peer, so that none can be derived */
    uint32_t sa_queries;  /* of all its endpoints */
    bool sa_away; /* a query that still waits is overdue, and nothing has come since it was sent */
};

/* A port in one partition. */
struct local_endpoint {
    struct context *context;
    struct local_port *port;
    uint16_t pkey;
    uint16_t pkey_index;
    struct questions queries;
    uint32_t plain_paths; /* those of its queries that a path table could answer */
    struct cache cache;   /* the query clients only read it */
    struct tally tally;
};

/* The index of a GID in the port's table, or -1. */
int port_gid_index(const struct local_port *port, const struct ibway_gid *gid);
bool port_has_gid(const struct local_port *port, const struct ibway_gid *gid);
bool port_has_lid(const struct local_port *port, uint16_t lid);
/* A RoCE port has none, unless `sa_gid` names one. */
bool port_has_sa(const struct local_port *port);
/* The number of ports on the subnet: the option `fabric_size`, or what the SA has said, or 0. */
uint32_t port_fabric_size(const struct local_port *port);
/* The same, or else a guess that costs no query: the highest peer's LID, or twice our own. */
uint32_t port_fabric_guess(const struct local_port *port);
/* The fewest ports that the subnet can be said to have, going by the LIDs that are known. */
uint32_t port_fabric_least(const struct local_port *port);
/* The longest that a lookup waits on this port. */
uint64_t port_deadline_ns(const struct local_port *port);
/* What our datagrams say of the port. */
struct ibway_acm_port port_description(const struct local_port *port);
struct ibway_action *port_notice(const struct local_port *port, enum ibway_notice what,
                                 uint16_t pkey, uint32_t value);

static inline uint64_t time_now(const struct local_endpoint *ep)
{
    return ep->context->now_ns;
}

static inline void tally(struct local_endpoint *ep, enum ibway_counter counter)
{
    tally_add(&ep->tally, counter);
}

#endif
