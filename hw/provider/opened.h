/*
 * A port as a plug-in has it open, with its endpoints and their addresses.
 *
 * The loop makes and lists these objects, and the plug-in's thread opens them in the same order. So
 * an object is listed before it is open, and a call that is posted later finds it open or failed.
 */
#ifndef IBWAY_PROVIDER_OPENED_H
#define IBWAY_PROVIDER_OPENED_H

#include "hw/provider/abi.h"

#include <glib.h>
#include <stdatomic.h>

struct opened_port {
    struct acm_port abi;
    const struct acm_provider *provider;
    uint32_t id;
    struct ibway_port_info info; /* as it was when opened; it owns the two tables */
    GPtrArray *endpoints;        /* of struct opened_endpoint */
    atomic_bool failed;          /* the plug-in refused the port, or something on it */
    bool open;
    void *context;
};

struct opened_endpoint {
    struct acm_endpoint abi;
    struct opened_port *port;
    GArray *addrs;        /* of struct ibway_addr */
    GPtrArray *addresses; /* of struct opened_address, in the same order */
    atomic_bool open;
    void *context;
};

struct opened_address {
    struct acm_address abi;
    struct opened_endpoint *endpoint;
    char text[IBWAY_ADDR_TEXT_SIZE];
    bool open;
    void *context;
};

struct opened_port *opened_port_new(const struct acm_provider *provider, uint32_t id,
                                    const struct ibway_port_info *info);
/* The loop may not use the port, or anything on it, afterwards. */
void opened_port_close(struct opened_port *port);
/* Tells the plug-in that the SM wants its multicast groups joined again. */
void opened_port_reregister(struct opened_port *port);

/* A pkey of 0 is the first in the port's table. A partition that the port lacks is ignored. */
void opened_port_add_address(struct opened_port *port, const struct ibway_addr *addr,
                             uint16_t pkey);
void opened_port_remove_address(struct opened_port *port, const struct ibway_addr *addr,
                                uint16_t pkey);
/* The first address that fits: any if `addr` is IBWAY_ADDR_NONE, in any partition if `pkey` is 0.
 */
struct opened_address *opened_port_find_address(const struct opened_port *port,
                                                const struct ibway_addr *addr, uint16_t pkey);

#endif
