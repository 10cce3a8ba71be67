/* A queue pair's bounded pool of address handles. */
#ifndef IBWAY_HW_VERBS_HANDLES_H
#define IBWAY_HW_VERBS_HANDLES_H

#include "hw/verbs/internal.h"

enum handle_state { HANDLE_EMPTY, HANDLE_MAKING, HANDLE_READY, HANDLE_FAILED };

struct handle {
    enum handle_state state;
    struct ibv_ah *ah;
    struct ibway_route route;
    unsigned users;
    uint32_t generation; /* the port's, when it was made */
    uint64_t made_ns;
    uint64_t used_ns;
    struct handle_job *job;
};

/* Set the first two, and leave the rest zero. */
struct handles {
    struct port *port;
    void (*made)(struct handles *handles); /* one has left HANDLE_MAKING */
    struct handle items[VERBS_MAX_HANDLES];
};

/* A handle for the route, in any state but empty, or NULL while all are in use for others. */
struct handle *handles_get(struct handles *handles, const struct ibway_route *route);
void handle_put(struct handle *handle);
/* The queue pair must be destroyed first, so that no send is using a handle. */
void handles_clear(struct handles *handles);

#endif
