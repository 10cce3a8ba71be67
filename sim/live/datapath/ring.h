/*
 * The queues that rdma-core's rxe provider shares with the kernel, and the locks on them.
 *
 * A ring is writable by its owner and its owner's peers, any of which may be broken, stopped or
 * dead. So indexes are always masked, entries are copied before they are checked, and no lock is
 * waited for without limit.
 */
#ifndef SIM_LIVE_DATAPATH_RING_H
#define SIM_LIVE_DATAPATH_RING_H

#include "sim/live/datapath/tables.h"

#define CONTEXT_VISITORS 64
#define CONTEXT_TALLIES 4096

enum arming { ARMED_NOT, ARMED_FOR_SOLICITED, ARMED_FOR_ANY };

/* struct rxe_queue_buf, with our own state in its padding. Counts run freely, and wrap. */
struct ring {
    uint32_t entry_log2;
    uint32_t index_mask;

    atomic_uint lock;      /* the process that holds it, or 0 */
    uint32_t started;      /* work queue: requests taken up; CQ: completions written */
    uint32_t completed;    /* send queue: requests that are over */
    atomic_uint released;  /* entries whose slots are free again */
    atomic_uint delegated; /* send queue: the server is working on it, so programs keep off */
    atomic_uint armed;     /* CQ: an enum arming */
    uint32_t followed;     /* CQ: its owner calls cq_follow_poll() after each poll */
    atomic_uint notifier;  /* CQ: the process that has disarmed it and still owes the event, or 0 */
    uint32_t unused[22];

    atomic_uint producer;
    uint32_t producer_padding[31];
    atomic_uint consumer;
    uint32_t consumer_padding[31];
    uint8_t entries[];
};

/* Traffic between two ports that has not passed through the model. */
struct tally {
    _Atomic uint64_t datagrams;
    _Atomic uint64_t packets[2]; /* outward, and back */
    _Atomic uint64_t bytes[2];
};

struct context_page {
    /* For each transfer into or out of the context now: its process, and a number of its own. */
    _Atomic uint64_t visitors[CONTEXT_VISITORS];
    struct tally tallies[CONTEXT_TALLIES];
};

/* What event descriptors carry. It begins as the kernel's completion and asynchronous events do. */
struct event_record {
    uint64_t element;
    uint32_t type;
    uint32_t handle; /* of the object that it is about, or 0 */
};

/* Whoever carries out work requests: a program for itself, or the server. */
struct engine {
    const struct tables *tables;
    uint32_t process;
    /* The ring in this process's memory, or NULL if it cannot be had. */
    void *(*map)(const struct engine *engine, const struct record *ring);
    /* Raises a completion event. No lock is held. */
    void (*notify)(const struct engine *engine, const struct record *cq);
    /* The server's alone. A program leaves the work to the server before either could happen. */
    void (*overrun)(const struct engine *engine, const struct record *cq);
    void (*srq_limit_reached)(const struct engine *engine, const struct record *srq);
};

static inline bool engine_is_server(const struct engine *engine)
{
    return engine->process == SERVER_PROCESS;
}

/* A ring with its true shape. */
struct queue {
    struct ring *ring;
    struct ring_record shape;
    uint32_t handle;
};

bool queue_open(const struct engine *engine, uint32_t handle, struct queue *queue);
/* False if a living process holds the lock for long, or the ring has gone. */
bool queue_lock(const struct engine *engine, const struct queue *queue);
void queue_unlock(const struct queue *queue);
void *queue_entry(const struct queue *queue, uint32_t count);

/* How many requests have been posted to a work queue. */
uint32_t queue_posted(const struct queue *queue);
/* Frees a work queue's slots up to that count, unless they are free already. */
void queue_release(const struct queue *queue, uint32_t count);

/* NULL if the context has gone. */
struct context_page *context_page_open(const struct engine *engine,
                                       const struct context_record *context);
/*
 * A visit brackets the use of another context's keys and memory. Returns the visitor's slot, or
 * NULL if there is none free.
 */
_Atomic uint64_t *visit_begin(const struct engine *engine, struct context_page *page);
void visit_end(_Atomic uint64_t *slot);
/* Returns when every visit that has begun is over, so that what was revoked is no longer in use. */
void visits_await(const struct engine *engine, struct context_page *page);

#endif
