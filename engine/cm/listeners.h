/* The listeners. No two of them match the same service ID. */
#ifndef IBWAY_CM_LISTENERS_H
#define IBWAY_CM_LISTENERS_H

#include "engine/cm/tables.h"

struct cm_listener {
    struct object object;
    struct ibway_cm_listen_params listen;
    uint32_t undecided; /* connections on its backlog */
};

/* NULL if nothing listens on that service ID. */
struct cm_listener *cm_find_listener(const struct ibway_cm *cm, uint64_t service_id);

#endif
