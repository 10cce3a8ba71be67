/* Completion queues, as both the server and programs write them. */
#include "sim/live/datapath/completions.h"

uint32_t cq_unpolled(const struct queue *queue)
{
    const struct ring *ring = queue->ring;

    return (atomic_load(&ring->producer) - atomic_load(&ring->consumer)) & queue->shape.mask;
}

bool cq_has_room(const struct cq_writer *writer)
{
    const struct queue *queue = &writer->queue;
    uint32_t used = writer->cq.cq.frees_on_poll
                        ? queue->ring->started - atomic_load(&queue->ring->released)
                        : cq_unpolled(queue);

    return !writer->cq.cq.overrun && used < queue->shape.depth;
}

bool cq_begin(const struct engine *engine, uint32_t cq, struct cq_writer *writer)
{
    writer->wakes = ARMED_NOT;
    if (!table_read(engine->tables, cq, RECORD_CQ, &writer->cq) ||
        !queue_open(engine, writer->cq.cq.ring, &writer->queue) ||
        !queue_lock(engine, &writer->queue))
        return false;

    /* The last writer may have died between publishing an entry and counting it. */
    writer->queue.ring->started = queue_posted(&writer->queue);
    if (engine_is_server(engine) || cq_has_room(writer))
        return true;
    queue_unlock(&writer->queue);
    return false;
}

void cq_write(const struct engine *engine, struct cq_writer *writer, const struct ib_uverbs_wc *wc,
              bool solicited, const struct queue *work, uint32_t count, bool frees_now)
{
    struct ring *ring = writer->queue.ring;
    bool frees_later = writer->cq.cq.frees_on_poll && !frees_now;

    if (!cq_has_room(writer)) {
        if (engine_is_server(engine))
            engine->overrun(engine, &writer->cq);
        return;
    }
    *(struct completion *)queue_entry(&writer->queue, ring->started) =
        (struct completion){*wc, frees_later ? work->handle : 0, count};
    if (!frees_later)
        queue_release(work, count);
    atomic_store(&ring->producer, (ring->started + 1) & writer->queue.shape.mask);
    ring->started++;
    if (writer->wakes != ARMED_FOR_SOLICITED)
        writer->wakes = solicited || wc->status ? ARMED_FOR_SOLICITED : ARMED_FOR_ANY;
}

void cq_end(const struct engine *engine, struct cq_writer *writer)
{
    struct ring *ring = writer->queue.ring;
    bool due = writer->wakes != ARMED_NOT && atomic_load(&ring->armed) >= writer->wakes;

    if (due)
        atomic_store(&ring->armed, ARMED_NOT);
    queue_unlock(&writer->queue);
    if (due && writer->cq.cq.has_channel)
        engine->notify(engine, &writer->cq);
}

bool cq_open(const struct engine *engine, uint32_t cq, struct queue *queue)
{
    struct record record = {0};

    /* A failure here would lose an event or a slot, so it waits if the server is writing. */
    while (!table_read(engine->tables, cq, RECORD_CQ, &record))
        if (record.kind != RECORD_CQ || !table_has(engine->tables, cq))
            return false;
    return queue_open(engine, record.cq.ring, queue);
}

void cq_arm(const struct queue *queue, bool solicited_only)
{
    unsigned idle = ARMED_NOT;

    if (solicited_only)
        atomic_compare_exchange_strong(&queue->ring->armed, &idle, ARMED_FOR_SOLICITED);
    else
        atomic_store(&queue->ring->armed, ARMED_FOR_ANY);
}

bool cq_follow_poll(const struct engine *engine, const struct queue *queue)
{
    struct ring *ring = queue->ring;
    uint32_t mask = queue->shape.mask, seen = atomic_load(&ring->released);
    uint32_t polled = (atomic_load(&ring->consumer) - seen) & mask;
    uint32_t written = (atomic_load(&ring->producer) - seen) & mask;
    struct queue work = {0};

    /* In rdma-core 44, ibv_end_poll() steps past the end after ibv_next_poll() found nothing. */
    if (polled > written) {
        polled = written;
        atomic_store(&ring->consumer, (seen + polled) & mask);
    }
    for (uint32_t i = 0; i < polled; i++) {
        const struct completion *entry = queue_entry(queue, seen + i);

        if (entry->work_ring && ((work.ring && work.handle == entry->work_ring) ||
                                 queue_open(engine, entry->work_ring, &work)))
            queue_release(&work, entry->work_count);
    }
    if (polled > 0)
        atomic_store_explicit(&ring->released, seen + polled, memory_order_release);
    return polled > 0;
}
