/*
 * UD queue pairs in the model. A destination that a queue pair keeps sending to gets a route, and
 * its packets then go from one program to the other directly.
 */
#ifndef SIM_LIVE_KERNEL_DATAGRAMS_H
#define SIM_LIVE_KERNEL_DATAGRAMS_H

#include "sim/live/kernel/qp.h"

/* The model's calls, whose data is the struct qp. */
bool datagrams_receive(void *data, const struct fabric_packet *packet);
void datagrams_sent(void *data, uint64_t token, enum fabric_completion completion);

/* Starts what has been posted. */
void datagrams_start(struct qp *qp);
/* Delivers the packets that had to wait for a lock. */
void datagrams_deliver_waiting(struct qp *qp);
void datagrams_reset(struct qp *qp);

/* Sends the bytes to every UD queue pair on the target's first port. */
void datagrams_inject(struct kernel *kernel, struct fabric_host *from, struct fabric_host *to,
                      const uint8_t *bytes, size_t size);

#endif
