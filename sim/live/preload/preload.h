/* What the parts of the preload library share. It uses libc alone, as it enters any program. */
#ifndef SIM_LIVE_PRELOAD_H
#define SIM_LIVE_PRELOAD_H

#include "engine/base/timers.h"
#include "sim/live/protocol.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

/* The library exports what these declare, and nothing else. */
#pragma GCC visibility push(default)
#include <infiniband/umad.h>
#include <infiniband/verbs.h>
/* Not in the public header, but ibv_devinfo calls it. */
int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned index, int *type);
#pragma GCC visibility pop

#define MAX_WORK_REQUESTS 32768
#define MAX_SGE 4
#define MAX_INLINE 256
#define MAX_CQE (4 * 1024 * 1024 - 1)

/*
 * link.c. One lock guards everything. A thread plays the adapter: it takes what the fabric sends
 * and calls the on_*() functions below with the lock held, whatever the program is doing.
 */
int link_lock(void);
void link_unlock(const int *cancel_state);
/* Holds the lock to the end of the block. */
#define LOCKED __attribute__((cleanup(link_unlock), unused)) const int locked = link_lock()

struct reply {
    uint32_t value;
    uint32_t size;
    void *payload; /* the caller frees it */
};

/* Returns an errno, and lets go of the lock while it waits. `reply` may be NULL. */
int link_call(struct live_message message, const void *payload, struct reply *reply);
void link_tell(struct live_message message, const void *payload);
/* Lets go of the lock until *count is 0. False if that takes too long. */
bool link_await_zero(const unsigned *count);
void link_wake(void);

void *allocate(size_t size);
void complain(const char *format, ...) IBWAY_PRINTF(1, 2);
/* For what would corrupt memory or hang on an adapter: says so, and aborts. */
_Noreturn void misuse(const char *format, ...) IBWAY_PRINTF(1, 2);
/* Says that `what` is not emulated. Sets errno to EOPNOTSUPP, and returns that. */
int refuse(const char *what);

static inline void *null_with(int error)
{
    errno = error;
    return NULL;
}

/* mailbox.c: a queue behind a real descriptor, which is readable while the queue is not empty. */
struct letter {
    TAILQ_ENTRY(letter) queue;
    const void *about;
    size_t size;
    _Alignas(8) uint8_t bytes[];
};

struct mailbox {
    int fd;
    int bell_fd;
    TAILQ_HEAD(, letter) letters;
};

int mailbox_open(struct mailbox *box, bool blocking);
void mailbox_close(struct mailbox *box);
void mailbox_put(struct mailbox *box, const void *about, const void *bytes, size_t size);
void mailbox_remove(struct mailbox *box, struct letter *letter);
void mailbox_forget(struct mailbox *box, const void *about);
/* Without the lock. Waits as read() would on the descriptor; false with errno set. */
bool mailbox_wait(const struct mailbox *box);

/* devices.c */
struct device {
    struct ibv_device public;
    struct live_device info;
    bool gone;
    LIST_ENTRY(device) all;
};

struct context {
    struct device *device;
    struct mailbox events;
    LIST_ENTRY(context) all;
    struct verbs_context verbs;
};

static inline struct context *context_of(struct ibv_context *context)
{
    return IBWAY_OWNER(context, struct context, verbs.context);
}

/* The device of that name, or the first if it is NULL. */
struct device *device_named(const char *name);
int device_query_port(const struct device *device, unsigned number, struct live_port *port);
/* The fabric counts what each host holds, and may refuse it. */
int context_acquire(struct ibv_context *context, enum live_resource resource);
void context_release(struct ibv_context *context, enum live_resource resource);
void context_raise(struct ibv_context *context, const void *about, struct ibv_async_event event);
void on_event(const struct live_message *message, const void *payload);
void on_fabric_gone(void);

/* domains.c: protection domains, and the memory regions and address handles in them. */
struct region {
    struct ibv_mr public;
    uint64_t iova;
    unsigned access;
    unsigned users;
    LIST_ENTRY(region) in_domain;
};

struct handle {
    struct ibv_ah public;
    struct ibv_ah_attr attr;
    unsigned users;
};

struct domain {
    struct ibv_pd public;
    unsigned users;
    LIST_HEAD(, region) regions;
};

/* The region that the entry's key names, if it covers the entry and allows the access. */
struct region *domain_find_region(struct ibv_pd *pd, const struct ibv_sge *sge, unsigned access);

/* completions.c */
struct pair;

struct completion {
    struct ibv_wc wc;
    struct pair *pair;
    bool is_send;
    uint64_t sequence; /* of a send */
};

struct completions {
    struct ibv_cq public;
    struct completion *ring;
    unsigned first;
    unsigned count;
    unsigned users;
    unsigned unacked;
    bool armed;
    bool solicited_only;
    bool overrun;
};

void completions_add(struct ibv_cq *cq, const struct completion *completion, bool solicited);
void completions_forget(struct ibv_cq *cq, const struct pair *pair);
int completions_poll(struct ibv_cq *cq, int capacity, struct ibv_wc *wc);
int completions_arm(struct ibv_cq *cq, int solicited_only);

/* pairs.c and work.c: queue pairs, and the work requests on them. */
struct buffers {
    unsigned count;
    struct {
        uint8_t *at;
        uint32_t size;
        struct region *region;
    } parts[MAX_SGE];
};

struct work {
    uint64_t id;
    struct buffers buffers;
    enum ibv_wc_status status; /* a bad request is accepted, and fails when its turn comes */
    struct handle *handle;
    uint64_t checksum;
    bool signaled;
};

/* A slot is free again only when a completion at or after it has been polled. */
struct work_queue {
    struct work *ring;
    uint64_t retired;
    uint64_t completed;
    uint64_t posted;
};

struct pair {
    struct ibv_qp public;
    struct ibv_qp_cap cap;
    struct live_qp settings;
    struct work_queue sends;
    struct work_queue receives;
    bool signal_all;
    bool doomed; /* a bad send is on its way, so those after it will be flushed */
    unsigned groups;
    unsigned unacked;
    LIST_ENTRY(pair) all;
};

struct pair *pair_find(uint32_t qpn);
bool pairs_use(const struct ibv_context *context);
void on_pair_fatal(const struct live_message *message, const void *payload);

int work_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int work_post_receive(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
void work_retire(const struct completion *completion);
/* Moves the pair to the error state. */
void work_flush(struct pair *pair);
/* Forgets the pair's requests and completions. */
void work_discard(struct pair *pair);
void on_sent(const struct live_message *message, const void *payload);
void on_packet(const struct live_message *message, const void *payload);

/* umad.c */
void on_mad(const struct live_message *message, const void *payload);
void on_device_gone(const struct device *device);

/* extensions.c */
void refuse_extensions(struct verbs_context *verbs);

#endif
