/* A host's devices, and what their ports say of themselves. */
#ifndef SIM_LIVE_KERNEL_ADAPTER_H
#define SIM_LIVE_KERNEL_ADAPTER_H

#include "engine/wire/sa.h"
#include "sim/live/live.h"

#include <rdma/ib_user_verbs.h>

#define PKEY_TABLE_SIZE 128
#define MAX_READS 16       /* RDMA reads and atomics in flight on a queue pair */
#define LOCAL_ACK_DELAY 15 /* an exponent, as for timeouts */

/* The device numbers that Linux gives. */
#define DEVICE_MAJOR 231
#define FIRST_UVERBS_MINOR 192

struct adapter {
    struct live_host *host;
    const char *name;
    uint64_t guid;
    unsigned index;      /* the N of uverbsN */
    unsigned first_umad; /* the N of its first port's umadN */
    unsigned port_count;
    bool present;
    struct mad_port **mad_ports;   /* by port number less one */
    struct connection_manager *cm; /* NULL until it is needed */
};

/* Makes host->adapters from the model, and points each port's `driver` at its adapter. */
void adapters_build(struct live_host *host);
bool adapter_has_port(const struct adapter *adapter, unsigned number);
/* NULL if that port has no cable. */
struct fabric_port *adapter_port(const struct adapter *adapter, unsigned number);

struct port_facts {
    struct ib_uverbs_query_port_resp attributes;
    struct ibway_gid gids[FABRIC_MAX_GIDS];
    uint16_t pkeys[PKEY_TABLE_SIZE];
    uint32_t lanes;
    uint32_t lane_mbps;
    const char *speed;
};

/* Sets every byte, so that two readings can be compared. The adapter must have that port. */
void adapter_read_port(const struct adapter *adapter, unsigned number, struct port_facts *facts);
/* The first entry for that partition, and a full member's if there is one; or -1. */
int port_find_pkey(const struct fabric_port *port, uint16_t partition);
/* Whether the kernel would take it for an address handle, or for a queue pair's path. */
bool address_is_valid(const struct adapter *adapter, const struct ib_uverbs_ah_attr *address);
/* How the model is told of an address vector. */
struct fabric_send send_to(const struct ib_uverbs_ah_attr *address, uint32_t qpn, uint32_t qkey);

#endif
