/* Management datagrams of one class, to and from QP 1 of a port, through libibumad. */
#ifndef IBWAY_HW_RDMA_MAD_H
#define IBWAY_HW_RDMA_MAD_H

#include "hw/rdma/port.h"

struct rdma_mad;

/* Only `broken` may close the channel. All but `received` may be NULL. */
struct rdma_mad_calls {
    /* A table comes whole, with its segments joined. */
    void (*received)(void *owner, const struct ibway_packet *packet, uint16_t pkey_index);
    /* The kernel would not take this send. It may be called before rdma_mad_send() returns. */
    void (*refused)(void *owner, const uint8_t bytes[IBWAY_MAD_SIZE], int error);
    /* A send came back unanswered. */
    void (*returned)(void *owner, int error);
    /* Nothing more will be received. */
    void (*broken)(void *owner, int error);
};

struct rdma_mad_config {
    uint8_t management_class;
    uint8_t class_version;
    bool rmpp;
    bool unsolicited; /* also receives the class's Send method, which one agent a port may */
    struct rdma_mad_calls calls;
    void *owner;
};

/* NULL, with errno set. EBUSY says that the port was opened, but that the class was refused. */
struct rdma_mad *rdma_mad_open(const struct rdma_port *port, const struct rdma_mad_config *config);
void rdma_mad_close(struct rdma_mad *channel);

/* Sends once. A response is accepted for `timeout_ns`, which is 0 if none is due. */
void rdma_mad_send(struct rdma_mad *channel, const struct ibv_ah_attr *address, uint16_t pkey_index,
                   const uint8_t bytes[IBWAY_MAD_SIZE], uint64_t timeout_ns);

/* Sets how much libibumad itself prints. */
void rdma_mad_set_debug_level(int level);

#endif
