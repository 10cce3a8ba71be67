/* Locks, counts and visits on memory that several processes share. */
#include "sim/live/datapath/ring.h"

#include <rdma/rdma_user_rxe.h>
#include <sched.h>
#include <unistd.h>

/* The server comes back on a timer, and a program leaves the work to the server. */
#define SERVER_LOCK_TRIES 2
#define PROGRAM_LOCK_TRIES 200
#define VISIT_POLL_US 50

_Static_assert(offsetof(struct ring, producer) == offsetof(struct rxe_queue_buf, producer_index) &&
                   offsetof(struct ring, consumer) ==
                       offsetof(struct rxe_queue_buf, consumer_index) &&
                   offsetof(struct ring, entries) == offsetof(struct rxe_queue_buf, data),
               "a ring has the provider's layout");

bool queue_open(const struct engine *engine, uint32_t handle, struct queue *queue)
{
    struct record record;

    if (!table_read(engine->tables, handle, RECORD_RING, &record))
        return false;
    *queue = (struct queue){engine->map(engine, &record), record.ring, handle};
    return queue->ring != NULL;
}

/* The server has one thread, so a lock that it finds in its own name is a program's scribble. */
static bool may_hold_locks(const struct engine *engine, uint32_t process)
{
    if (process == SERVER_PROCESS)
        return !engine_is_server(engine);
    return process != 0 && table_has(engine->tables, process);
}

bool queue_lock(const struct engine *engine, const struct queue *queue)
{
    int tries = engine_is_server(engine) ? SERVER_LOCK_TRIES : PROGRAM_LOCK_TRIES;

    while (tries-- > 0) {
        unsigned holder = atomic_load(&queue->ring->lock);
        struct record ring;

        if (may_hold_locks(engine, holder) ||
            !atomic_compare_exchange_strong(&queue->ring->lock, &holder, engine->process)) {
            sched_yield();
            continue;
        }
        /* It may have been resized or destroyed meanwhile. */
        if (table_read(engine->tables, queue->handle, RECORD_RING, &ring))
            return true;
        queue_unlock(queue);
        return false;
    }
    return false;
}

void queue_unlock(const struct queue *queue)
{
    atomic_store_explicit(&queue->ring->lock, 0, memory_order_release);
}

void *queue_entry(const struct queue *queue, uint32_t count)
{
    return queue->ring->entries + ((size_t)(count & queue->shape.mask) << queue->shape.entry_log2);
}

uint32_t queue_posted(const struct queue *queue)
{
    uint32_t started = queue->ring->started;

    return started + ((atomic_load(&queue->ring->producer) - started) & queue->shape.mask);
}

/*
 * The provider takes a queue for full when the consumer's index is one past the producer's. Setting
 * that index ahead, and not at the oldest entry, gives the queue its depth in a larger ring.
 */
void queue_release(const struct queue *queue, uint32_t count)
{
    if ((int32_t)(count - atomic_load(&queue->ring->released)) < 0)
        return;
    atomic_store_explicit(&queue->ring->released, count, memory_order_relaxed);
    atomic_store_explicit(&queue->ring->consumer,
                          (count + queue->shape.depth + 1) & queue->shape.mask,
                          memory_order_release);
}

struct context_page *context_page_open(const struct engine *engine,
                                       const struct context_record *context)
{
    struct queue page;

    return queue_open(engine, context->page, &page) ? (struct context_page *)page.ring : NULL;
}

_Atomic uint64_t *visit_begin(const struct engine *engine, struct context_page *page)
{
    static _Thread_local uint32_t visits;
    uint64_t mark = (uint64_t)engine->process << 32 | ++visits;

    for (unsigned i = 0; i < CONTEXT_VISITORS; i++) {
        uint64_t empty = 0;

        if (atomic_compare_exchange_strong(&page->visitors[i], &empty, mark))
            return &page->visitors[i];
    }
    return NULL;
}

void visit_end(_Atomic uint64_t *slot)
{
    atomic_store_explicit(slot, 0, memory_order_release);
}

void visits_await(const struct engine *engine, struct context_page *page)
{
    for (unsigned i = 0; i < CONTEXT_VISITORS; i++) {
        uint64_t mark = atomic_load(&page->visitors[i]);

        while (may_hold_locks(engine, (uint32_t)(mark >> 32)) &&
               atomic_load(&page->visitors[i]) == mark)
            usleep(VISIT_POLL_US);
    }
}
