/* An endpoint's UD queue pair, as it is opened, lost and replaced, and the datagrams that cross it.
 */
#ifndef IBWAY_QUERY_QUEUE_PAIR_H
#define IBWAY_QUERY_QUEUE_PAIR_H

#include "engine/cache/learn.h"
#include "engine/query/announce.h"
#include "engine/wire/acm.h"

struct queue_pair {
    struct local_endpoint *ep;
    const struct announcer *announcer;
    uint32_t handle; /* 0 if closed */
    uint32_t qpn;    /* 0 until the driver has opened it */
    uint32_t failures;
    uint64_t opened_ns;
    struct ibway_timer reopen_timer;
};

/* Asks the driver for one, unless it is open, the port is down, or a failure is too recent. */
void queue_pair_open(struct queue_pair *qp);
void queue_pair_on_opened(struct queue_pair *qp, uint32_t qpn);
void queue_pair_close(struct queue_pair *qp);
/* Counts a failure. Call it before closing, and queue_pair_reopen_later after. */
void queue_pair_on_failed(struct queue_pair *qp);
/* Starts TIMER_QUEUE_PAIR. False if it had been working for long enough to be replaced at once. */
bool queue_pair_reopen_later(struct queue_pair *qp);
void queue_pair_send(struct queue_pair *qp, const struct ibway_route *to, uint64_t token,
                     const struct ibway_acm_message *message);
/* Decodes a packet, and all of its sender but the group. False if it is malformed. */
bool queue_pair_receive(struct queue_pair *qp, const struct ibway_packet *packet,
                        struct ibway_acm_message *message, struct sender *from);

#endif
