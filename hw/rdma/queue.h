/* A UD queue pair for datagrams of IBWAY_MAD_SIZE, with its buffers and its multicast group. */
#ifndef IBWAY_HW_RDMA_QUEUE_H
#define IBWAY_HW_RDMA_QUEUE_H

#include "hw/rdma/port.h"

struct rdma_queue;

/* Only `received` may call back into the queue, and it may close it. The others may be NULL. */
struct rdma_queue_calls {
    void (*received)(void *owner, const struct ibway_packet *packet);
    /* Once for each send, perhaps before rdma_queue_send() returns. `what` is NULL on success. */
    void (*sent)(void *owner, uint64_t token, const char *what, const char *why);
    /* At most once. From then on every send fails. */
    void (*failed)(void *owner, const char *what, const char *why);
};

struct rdma_queue_config {
    uint32_t qkey;
    uint16_t pkey_index;
    uint32_t send_slots;
    uint32_t receive_slots;
    uint32_t backlog; /* how many more sends may wait for a slot */
    const struct rdma_queue_calls *calls;
    void *owner;
};

struct rdma_queue *rdma_queue_open(struct rdma_port *port, const struct rdma_queue_config *config,
                                   GError **error);
/* Sends that are in flight are lost, and not reported. */
void rdma_queue_close(struct rdma_queue *queue);
/* Waits, for at most so long, until all has been sent. What arrives meanwhile is dropped. */
void rdma_queue_flush(struct rdma_queue *queue, uint64_t patience_ns);

uint32_t rdma_queue_qpn(const struct rdma_queue *queue);
/* Receives from this group, and no longer from the one before. */
void rdma_queue_attach(struct rdma_queue *queue, const struct ibway_gid *mgid, uint16_t mlid);
/* Moves it to another entry of the partition table. It keeps its QPN, but loses what is posted. */
void rdma_queue_set_pkey_index(struct rdma_queue *queue, uint16_t pkey_index);
void rdma_queue_send(struct rdma_queue *queue, const struct ibv_ah_attr *address, uint32_t qpn,
                     const uint8_t bytes[IBWAY_MAD_SIZE], uint64_t token);
/* For an rdma_event that says it is broken. The queue is that event's `object`. */
void rdma_queue_fail(struct rdma_queue *queue, const char *what, const char *why);

#endif
