/*
 * The tables of one adapter's connection manager. cm.c makes and frees them, and each other module
 * keeps its own entries in them.
 */
#ifndef IBWAY_CM_TABLES_H
#define IBWAY_CM_TABLES_H

#include "engine/base/random.h"
#include "engine/base/timers.h"
#include "engine/cm/containers.h"
#include "engine/cm/probes.h"

/* The types of object in `handles`. */
enum { CM_CONNECTION, CM_LISTENER };

/* The key of `remote_ids` and `remote_qps`: a peer's communication ID, or its queue pair. */
struct cm_key {
    uint64_t guid;
    uint32_t number;
    uint32_t cm_qpn; /* for an ID, as each process on an adapter may have a CM of its own */
};

struct ibway_cm {
    struct ibway_cm_options options;
    uint64_t guid;
    uint64_t now_ns;
    struct ibway_random random;
    GArray *ports; /* struct ibway_port_info, with tables of our own */
    struct handles handles;
    GPtrArray *listeners;
    GHashTable *remote_ids;
    GHashTable *remote_qps;
    GHashTable *local_qps;
    GQueue outgoing;   /* waiting for the first answer */
    GQueue peers;      /* the same, peer to peer */
    GQueue remembered; /* ended and destroyed, oldest first */
    struct ibway_timers timers;
    struct fifo actions;
    struct ibway_cm_status status;
    uint64_t probes[CM_PROBE_COUNT];
};

#endif
