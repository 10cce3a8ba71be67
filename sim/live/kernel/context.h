/* An open uverbs device: the objects that it owns, their rings, and its asynchronous events. */
#ifndef SIM_LIVE_KERNEL_CONTEXT_H
#define SIM_LIVE_KERNEL_CONTEXT_H

#include "sim/live/kernel/file.h"

#include <rdma/rdma_user_rxe.h>

struct context {
    struct file file;
    struct object *self; /* its record; NULL until the program has asked for the context */
    int memory_fd;       /* the program's device file, which holds the rings */
    uint64_t next_offset;
    GQueue objects; /* but for rings, which their queues own */
    uint32_t async_file;
    struct context_page *page;
    GArray *tallies;           /* whose traffic each tally of the page counts */
    GHashTable *tally_numbers; /* by the two ports */
    GList link;                /* in the kernel */
};

static inline struct process *context_process(const struct context *context)
{
    return context->file.process;
}

static inline struct kernel *context_kernel(const struct context *context)
{
    return process_kernel(context->file.process);
}

/* Opens the device for the process. Returns 0 or an errno. */
int context_open(struct process *process, struct adapter *adapter, const struct file_calls *calls);
/* Gives it its record and its page. False if there is no room. */
bool context_start(struct context *context);
/* Destroys all that it holds. */
void context_clear(struct file *file);

/* A new object of the context's, yet to be published. NULL at the process's or the fabric's limit.
 */
void *context_add(struct context *context, enum record_kind kind, size_t size);
/* NULL unless the context owns such an object. */
void *context_find(const struct context *context, uint32_t handle, enum record_kind kind);
void context_remove(struct object *object);

/* Makes a ring of at least `depth` + 1 entries. False if there is no room. */
bool ring_new(struct context *context, size_t entry_size, uint32_t depth, struct queue *queue);
/* The handle may be 0. */
void ring_free(struct kernel *kernel, uint32_t handle);
/* What the provider needs to map it. */
struct mminfo ring_place(const struct queue *queue);
/* The `map` of the server's engine. */
void *ring_memory(const struct engine *engine, const struct record *ring);

/* `object` is NULL for an event of the device, or of the port that `element` names. */
void context_raise(const struct context *context, enum ibv_event_type type,
                   const struct object *object, uint64_t element);
/* Takes back the unread events of objects that have gone. */
void context_drop_stale_events(const struct context *context);

/* Where in the page traffic between these ports is counted. 0, which nobody reads, if it is full.
 */
uint16_t context_tally(struct context *context, struct fabric_port *from, struct fabric_port *to);
/* Hands what has been counted to the model. */
void context_collect(struct context *context);

#endif
