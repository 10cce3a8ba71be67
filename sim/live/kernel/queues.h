/* Completion queues and shared receive queues, as far as others than their commands need them. */
#ifndef SIM_LIVE_KERNEL_QUEUES_H
#define SIM_LIVE_KERNEL_QUEUES_H

#include "sim/live/kernel/context.h"

struct cq {
    struct object object;
    uint32_t channel; /* a file, or 0 */
};

/* Gives the server's engine its calls. */
void queues_equip(struct engine *engine);
/* Call when a queue pair is made on the CQ, by when the provider has set the CQ up. */
void cq_settle(struct cq *cq);
/* Makes the ring of a work queue. As on hardware, the depth is rounded up to a power of two. */
bool work_ring_new(struct context *context, size_t entry_size, uint32_t depth, struct queue *queue);
size_t receive_entry_size(uint32_t max_sge);
/* Gives others the completions and events that a process owed them when it died. */
void queues_after_death(struct kernel *kernel, uint32_t process);

#endif
