/*
 * An open RDMA device, and its asynchronous events.
 *
 * This header, port.h, queue.h and mad.h are all that calls libibverbs and libibumad for ports,
 * datagrams and MADs. They log nothing, since libibway-connect runs inside other people's programs.
 */
#ifndef IBWAY_HW_RDMA_DEVICE_H
#define IBWAY_HW_RDMA_DEVICE_H

#include "hw/loop/workers.h"

#include <ibway/resolver.h>
#include <infiniband/verbs.h>

/* Errors in this domain have an errno as their code. */
#define RDMA_ERROR g_quark_from_static_string("ibway-rdma")

/* What all the devices of one program share. Set the first two, and leave the rest zero. */
struct rdma_shared {
    struct loop *loop;
    struct workers *workers;  /* NULL makes the calls that can block on the caller's thread */
    uint64_t address_handles; /* how many there are now */
    uint64_t failed_handles;
};

/* An event that has been acknowledged. A device that has gone gives IBV_EVENT_DEVICE_FATAL. */
struct rdma_event {
    enum ibv_event_type type;
    enum ibway_port_prompt prompt; /* these two are set if it is about a port */
    uint8_t port;
    uint32_t qpn; /* set if it is about a queue pair */
    bool broken;  /* a queue pair or completion queue can no longer be used */
    void *object; /* the context that such a queue was made with */
};

/* Read-only. It is counted, because a worker may be using it when it is closed. */
struct rdma_device {
    struct rdma_shared *shared;
    struct ibv_context *context;
    struct ibv_device_attr limits;
    char name[IBWAY_DEVICE_NAME_SIZE]; /* the kernel's, which after a rename is not libibverbs' */
    struct ibv_pd *pd;                 /* made by the first queue */
    struct loop_watch events;
    void (*on_event)(void *owner, const struct rdma_event *event);
    void *owner;
};

/* The name that the kernel has now for a device from ibv_get_device_list(). */
void rdma_device_name(struct ibv_device *found, char name[IBWAY_DEVICE_NAME_SIZE]);

/* NULL, with errno set, on failure. `on_event` may close the device. */
struct rdma_device *rdma_device_open(struct rdma_shared *shared, struct ibv_device *found,
                                     void (*on_event)(void *owner, const struct rdma_event *event),
                                     void *owner);
/* Close its queues and MAD channels first. */
void rdma_device_close(struct rdma_device *device);
struct rdma_device *rdma_device_hold(struct rdma_device *device);
void rdma_device_release(struct rdma_device *device);

/* The error of a call that has just failed. Not every provider sets errno. */
int rdma_errno(void);
/* "; " and what to do about an error from opening or setting up a device, or "". */
const char *rdma_advice(int error);

#endif
