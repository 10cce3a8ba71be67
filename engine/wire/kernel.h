/* The kernel's path queries: the "local service" messages of RDMA netlink, in host byte order. */
#ifndef IBWAY_KERNEL_H
#define IBWAY_KERNEL_H

#include <ibway/types.h>

IBWAY_BEGIN_DECLS

#define IBWAY_KERNEL_DEVICE_SIZE 64
#define IBWAY_KERNEL_REPLY_SIZE 92

/* What a reply needs to know of its request. */
struct ibway_kernel_ticket {
    uint32_t sequence;
    uint16_t type;
    bool one_way;
};

enum ibway_kernel_verdict {
    IBWAY_KERNEL_IGNORE,  /* it is no request of the local service */
    IBWAY_KERNEL_REFUSE,  /* reply with an error, and the kernel does the work itself */
    IBWAY_KERNEL_RESOLVE, /* only with this one are `device`, `port` and `hint` filled in */
};

struct ibway_kernel_request {
    enum ibway_kernel_verdict verdict;
    struct ibway_kernel_ticket ticket;
    char device[IBWAY_KERNEL_DEVICE_SIZE + 1];
    uint8_t port;
    struct ibway_path hint; /* the service ID, GIDs, traffic class, pkey and QoS class, or zero */
};

/* Decodes a datagram's first message. Returns how many bytes that took, or 0 if there is none. */
size_t ibway_kernel_decode(struct ibway_kernel_request *request, const uint8_t *bytes, size_t size);

/* Encodes the reply, which is an error if `path` is NULL. Returns its size. */
size_t ibway_kernel_encode_reply(const struct ibway_kernel_ticket *ticket,
                                 const struct ibway_path *path,
                                 uint8_t bytes[IBWAY_KERNEL_REPLY_SIZE]);

IBWAY_END_DECLS

#endif
