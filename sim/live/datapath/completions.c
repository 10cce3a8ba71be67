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
    if (engine_is_server(engine) || cq_has_room(writer))
        return true;
    queue_unlock(&writer->queue);
    return false;
}

/* Every step here can be taken twice. The program may post again as soon as it sees the entry. */
static void publish(const struct queue *queue, const struct completion *entry,
                    const struct queue *work)
{
    if (work && work->ring->started == entry->work_count - 1)
        work->ring->started = entry->work_count;
    if (work && !entry->frees_on_poll)
        queue_release(work, entry->work_count);
    atomic_store(&queue->ring->producer, queue->ring->started & queue->shape.mask);
}

void cq_write(const struct engine *engine, struct cq_writer *writer, const struct ib_uverbs_wc *wc,
              bool solicited, const struct queue *work, uint32_t count, bool frees_now)
{
    struct ring *ring = writer->queue.ring;
    struct completion entry = {*wc, work->handle, count, writer->cq.cq.frees_on_poll && !frees_now};

    if (!cq_has_room(writer)) {
        if (engine_is_server(engine))
            engine->overrun(engine, &writer->cq);
        return;
    }
    *(struct completion *)queue_entry(&writer->queue, ring->started) = entry;
    /* A process that dies before this count has changed nothing. After it, cq_repair() goes on. */
    atomic_signal_fence(memory_order_seq_cst);
    ring->started++;
    atomic_signal_fence(memory_order_seq_cst);
    publish(&writer->queue, &entry, work);
    if (writer->wakes != ARMED_FOR_SOLICITED)
        writer->wakes = solicited || wc->status ? ARMED_FOR_SOLICITED : ARMED_FOR_ANY;
}

void cq_end(const struct engine *engine, struct cq_writer *writer)
{
    struct ring *ring = writer->queue.ring;
    unsigned process = engine->process;
    bool due = writer->wakes != ARMED_NOT && atomic_load(&ring->armed) >= writer->wakes;

    if (due) {
        atomic_store_explicit(&ring->notifier, process, memory_order_relaxed);
        atomic_store(&ring->armed, ARMED_NOT);
    }
    queue_unlock(&writer->queue);
    if (due && writer->cq.cq.has_channel)
        engine->notify(engine, &writer->cq);
    if (due)
        atomic_compare_exchange_strong(&ring->notifier, &process, 0);
}

bool cq_repair(const struct engine *engine, const struct queue *queue, uint32_t process)
{
    struct ring *ring = queue->ring;
    bool owes_event = ring->notifier == process;

    if (ring->lock == process) {
        struct completion last = *(struct completion *)queue_entry(queue, ring->started - 1);
        struct queue work;

        publish(queue, &last, queue_open(engine, last.work_ring, &work) ? &work : NULL);
        owes_event |= atomic_exchange(&ring->armed, ARMED_NOT) != ARMED_NOT;
    }
    return owes_event;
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

        if (entry->frees_on_poll && ((work.ring && work.handle == entry->work_ring) ||
                                     queue_open(engine, entry->work_ring, &work)))
            queue_release(&work, entry->work_count);
    }
    if (polled > 0)
        atomic_store_explicit(&ring->released, seen + polled, memory_order_release);
    return polled > 0;
}
