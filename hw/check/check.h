/* ibway-check: resolves peers through the backend, and holds each path against the SA's own. */
#ifndef IBWAY_HW_CHECK_H
#define IBWAY_HW_CHECK_H

#include <glib.h>
#include <ibway/resolver.h>

struct check_peer {
    struct ibway_addr target;
    struct ibway_answer resolved;
    struct ibway_answer direct; /* asked for only if the peer was resolved */
    uint64_t resolve_ns;
};

struct check {
    struct ibway_options options;
    const char *device; /* NULL for any */
    int port_number;    /* 0 for any */
    uint16_t pkey;      /* 0 for the default */
    struct check_peer *peers;
    size_t peer_count;
};

/* Prints the ports, and fills in the peers. False, having said why, if no port can be used. */
bool check_run(struct check *check);

void check_print_port(const struct ibway_port_info *port, bool used);
/* True if every peer was resolved, and to the path that the SA gives. */
bool check_print_peers(const struct check *check);

#endif
