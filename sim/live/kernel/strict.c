/* Finds the misuse by reading the program's own queues. */
#include "sim/live/kernel/strict.h"

#include "engine/base/random.h"

static bool names_key(const struct rxe_sge *parts, uint32_t count, uint32_t key)
{
    for (uint32_t i = 0; i < count; i++)
        if (parts[i].lkey == key && parts[i].length > 0)
            return true;
    return false;
}

static bool receives_use(const struct engine *engine, uint32_t ring, uint32_t key)
{
    struct queue queue;

    if (!queue_open(engine, ring, &queue))
        return false;

    uint32_t first = queue.ring->started, count = (queue_posted(&queue) - first) & queue.shape.mask;
    size_t room =
        ((1U << queue.shape.entry_log2) - sizeof(struct rxe_recv_wqe)) / sizeof(struct rxe_sge);

    for (uint32_t i = 0; i < count; i++) {
        const struct rxe_recv_wqe *entry = queue_entry(&queue, first + i);
        uint32_t parts = entry->dma.num_sge;

        if (names_key(entry->dma.sge, MIN(parts, room), key))
            return true;
    }
    return false;
}

/* A region is in use until the send completes, and a handle until that has been polled. */
static bool sends_use(const struct qp *qp, const struct object *object)
{
    const struct queue *queue = &qp->sender.queue;
    bool is_handle = object->record.kind == RECORD_AH;
    uint32_t completed = queue->ring->completed;
    uint32_t first = is_handle ? queue->ring->released : completed;
    uint32_t count = (queue_posted(queue) - first) & queue->shape.mask;
    struct work work;

    for (uint32_t at = first; count-- > 0; at++) {
        if ((int32_t)(at - completed) < 0 && !work_is_signaled(&qp->sender, at))
            continue;
        work_read(&qp->sender, at, &work);
        if (is_handle ? qp->sender.qp.qp.type == IBV_QPT_UD &&
                            work_address_handle(&work) == object->record.handle
                      : names_key(work.parts, work.part_count, object->record.memory.key))
            return true;
    }
    return false;
}

static bool is_used_by(const struct object *user, const struct object *object)
{
    const struct record *record = &user->record;
    bool is_region = object->record.kind == RECORD_MR;
    uint32_t key = object->record.memory.key;

    if (record->kind == RECORD_SRQ)
        return is_region && receives_use(&user->kernel->engine, record->srq.ring, key);
    return record->kind == RECORD_QP &&
           (sends_use((const struct qp *)user, object) ||
            (is_region && receives_use(&user->kernel->engine, record->qp.receive_ring, key)));
}

int strict_busy(const struct object *object, const char *verb)
{
    if (object->kernel->tables->strict)
        process_say(context_process(object->context), "%s: it is still in use", verb);
    return EBUSY;
}

void strict_check_destroy(const struct object *object)
{
    enum record_kind kind = object->record.kind;

    if (!object->kernel->tables->strict || (kind != RECORD_MR && kind != RECORD_AH))
        return;
    for (const GList *link = object->context->objects.head; link; link = link->next)
        if (is_used_by(link->data, object))
            process_abort_call(context_process(object->context),
                               kind == RECORD_MR
                                   ? "ibv_dereg_mr: the memory region is in use by posted work"
                                   : "ibv_destroy_ah: the address handle is in use by a send");
}

/* Of the first packet's worth, and never 0. */
static void *checksum_of(const struct qp *qp, const struct work *work)
{
    uint64_t words[MAX_MTU / sizeof(uint64_t)] = {0}, sum = 0;
    struct buffers source = work->local, copy;

    source.size = MIN(source.size, sizeof(words));
    buffers_of_own(&copy, qp->sender.engine, words, source.size);
    if (buffers_copy(qp->sender.engine, &copy, &source) != COPY_DONE)
        return NULL;
    for (size_t i = 0; i * sizeof(*words) < source.size; i++)
        sum = ibway_mix(sum, words[i]);
    return GSIZE_TO_POINTER(sum | 1);
}

void strict_note_buffers(struct qp *qp, const struct work *work)
{
    if (!qp->object.kernel->tables->strict || work->part_count == 0 ||
        !(work->effects & (EFFECT_SEND | EFFECT_WRITE)))
        return;
    if (!qp->checksums)
        qp->checksums = g_hash_table_new(NULL, NULL);
    g_hash_table_insert(qp->checksums, GUINT_TO_POINTER(qp->sender.queue.ring->started),
                        checksum_of(qp, work));
}

void strict_check_buffers(struct qp *qp)
{
    uint32_t first = qp->sender.queue.ring->completed;
    uint32_t count = (qp->acknowledged - first) & qp->sender.queue.shape.mask;
    struct work work;

    for (uint32_t at = first; qp->checksums && count-- > 0; at++) {
        void *before = g_hash_table_lookup(qp->checksums, GUINT_TO_POINTER(at)), *now;

        g_hash_table_remove(qp->checksums, GUINT_TO_POINTER(at));
        if (before && work_read(&qp->sender, at, &work) == ATTEMPT_DONE &&
            (now = checksum_of(qp, &work)) && now != before)
            process_abort_now(context_process(qp->object.context),
                              "a send's buffer was changed before the send completed");
    }
}
