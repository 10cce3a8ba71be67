/* Answering hosts that ask for us. Responses have credits of their own, `send_depth` of them. */
#ifndef IBWAY_QUERY_RESPOND_H
#define IBWAY_QUERY_RESPOND_H

#include "engine/query/group.h"

/* The token of every response's send. No transaction id is 0. */
#define RESPONSE_TOKEN 0

struct responder {
    struct queue_pair *qp;
    const struct groups *groups;
    GQueue queue;
    uint32_t in_flight;
};

/* `group` is as groups_best_shared gives it. */
void responder_queue(struct responder *responder, uint64_t tid, uint8_t group,
                     const struct ibway_route *to);
/* Sends as many as there are credits for. */
void responder_send(struct responder *responder);
void responder_on_sent(struct responder *responder);
/* The queue pair is gone. */
void responder_clear(struct responder *responder);

#endif
