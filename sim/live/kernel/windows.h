/* The requests that only the server carries out: those on memory windows, and atomics. */
#ifndef SIM_LIVE_KERNEL_WINDOWS_H
#define SIM_LIVE_KERNEL_WINDOWS_H

#include "sim/live/kernel/qp.h"

struct window {
    struct object object;
    enum ibv_mw_type type;
};

/* A bind or a local invalidation. */
enum attempt windows_perform(struct qp *qp, const struct work *work);
/* The window that a request on this queue pair may invalidate by that key, or NULL. */
struct window *window_to_invalidate(const struct qp *qp, uint32_t rkey);
void window_invalidate(struct window *window);

/* The server has one thread, which makes these atomic among all queue pairs. */
enum attempt atomic_perform(const struct qp *qp, const struct work *work, const struct route *route,
                            const struct receiver *peer);

#endif
