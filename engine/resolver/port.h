/* A local port: its readings, its addresses, and an endpoint for each of its partitions. */
#ifndef IBWAY_RESOLVER_PORT_H
#define IBWAY_RESOLVER_PORT_H

#include "engine/resolver/endpoint.h"

struct port_address {
    struct ibway_addr addr;
    uint16_t pkey;
};

struct port {
    struct port_clients clients;
    struct waiters *waiters;
    GArray *addresses;             /* struct port_address */
    GPtrArray *endpoints;          /* in the order of the pkey table */
    struct endpoint *first_choice; /* for a lookup that names no partition */
    struct ibway_timer preload_timer;
    uint32_t turns[2]; /* the endpoints that have the next multicast, and the next extra one */
    bool extra_turn_is_due;
};

/* The port is down until its first reading. */
struct port *port_new(struct waiters *waiters, uint32_t id, const struct ibway_port_info *info);
/* Fails its lookups, and closes its queue pairs. */
void port_free(struct port *port);
/* A pkey of 0 asks for the first in the table. NULL if the port is not in that partition. */
struct endpoint *port_endpoint(const struct port *port, uint16_t pkey);
void port_on_reading(struct port *port, const struct ibway_port_info *info,
                     enum ibway_port_prompt prompt);
/* False if that changes nothing. */
bool port_on_address(struct port *port, const struct ibway_addr *addr, uint16_t pkey, bool added);
void port_on_options(struct port *port, const struct ibway_resolver_options *old);
/* Sends what the credits and the budget allow. Nothing is sent anywhere else. */
void port_send(struct port *port);

static inline const struct ibway_port_info *port_info(const struct port *port)
{
    return &port->clients.local.info;
}

static inline struct endpoint *endpoint_at(const struct port *port, unsigned index)
{
    return g_ptr_array_index(port->endpoints, index);
}

static inline struct port *port_at(const GPtrArray *ports, unsigned index)
{
    return g_ptr_array_index(ports, index);
}

#endif
