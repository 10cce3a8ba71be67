/* A queue pair's bounded pool of address handles. */
#ifndef IBWAY_HW_RDMA_HANDLES_H
#define IBWAY_HW_RDMA_HANDLES_H

#include "hw/rdma/port.h"

#define MAX_HANDLES 64

enum handle_state { HANDLE_EMPTY, HANDLE_MAKING, HANDLE_READY, HANDLE_FAILED };

struct handle {
    enum handle_state state;
    int error; /* why it failed */
    struct ibv_ah *ah;
    struct ibv_ah_attr address;
    unsigned users;
    uint32_t generation; /* the port's, when it was made */
    uint64_t made_ns;
    uint64_t used_ns;
    struct handle_job *job;
};

/* Set `port` and `made`, and leave the rest zero. */
struct handles {
    const struct rdma_port *port;
    struct loop_task *made; /* deferred whenever a worker has finished one */
    struct handle items[MAX_HANDLES];
};

/* A handle for the address, in any state but empty, or NULL while all are in use for others. */
struct handle *handles_get(struct handles *handles, const struct ibv_ah_attr *address);
void handle_put(struct handle *handle);
/* No send may be posted with one of them. */
void handles_clear(struct handles *handles);

#endif
