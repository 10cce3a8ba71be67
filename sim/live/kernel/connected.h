/*
 * RC and UC queue pairs. Their data never enters the model: a small datagram, the probe, stands for
 * it. The requests that are posted take effect when the probe reaches the peer, and under RC they
 * complete when its answer is back. So the model's LIDs, partitions, links, loss and delay all
 * apply. If nothing is impaired, one round trip earns a route, and no more probes are needed until
 * something changes.
 */
#ifndef SIM_LIVE_KERNEL_CONNECTED_H
#define SIM_LIVE_KERNEL_CONNECTED_H

#include "sim/live/kernel/qp.h"

/* The model's calls, whose data is the struct qp. */
bool connected_receive(void *data, const struct fabric_packet *packet);
void connected_sent(void *data, uint64_t token, enum fabric_completion completion);

/* Starts what has been posted, and follows up what has timed out. */
void connected_start(struct qp *qp);
/* Forgets the probe that is out. */
void connected_cancel(struct qp *qp);
/* Makes the alternate path the primary one. */
void connected_migrate(struct qp *qp);

#endif
