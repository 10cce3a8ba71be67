/* Requests as the rxe provider posts them. */
#include "sim/live/datapath/work.h"

#include "sim/live/datapath/completions.h"

#include <string.h>

#define RELIABLE (1U << IBV_QPT_RC)
#define CONNECTED (RELIABLE | 1U << IBV_QPT_UC)
#define ANY (CONNECTED | 1U << IBV_QPT_UD)

/* The headers of Ubuntu 22.04, from rdma-core 39 and Linux 5.15, have no names for these. */
#define WR_ATOMIC_WRITE 15
#define WC_ATOMIC_WRITE 9
#define UD_AH_NUM_AT 12

static const struct operation {
    unsigned transports;
    unsigned effects;
    enum ibv_wc_opcode completion;
} operations[] = {
    [IBV_WR_SEND] = {ANY, EFFECT_SEND, IBV_WC_SEND},
    [IBV_WR_SEND_WITH_IMM] = {ANY, EFFECT_SEND | EFFECT_IMMEDIATE, IBV_WC_SEND},
    [IBV_WR_SEND_WITH_INV] = {CONNECTED, EFFECT_SEND | EFFECT_INVALIDATE, IBV_WC_SEND},
    [IBV_WR_RDMA_WRITE] = {CONNECTED, EFFECT_WRITE, IBV_WC_RDMA_WRITE},
    [IBV_WR_RDMA_WRITE_WITH_IMM] = {CONNECTED, EFFECT_WRITE | EFFECT_IMMEDIATE, IBV_WC_RDMA_WRITE},
    [IBV_WR_RDMA_READ] = {RELIABLE, EFFECT_READ, IBV_WC_RDMA_READ},
    [IBV_WR_ATOMIC_CMP_AND_SWP] = {RELIABLE, EFFECT_ATOMIC, IBV_WC_COMP_SWAP},
    [IBV_WR_ATOMIC_FETCH_AND_ADD] = {RELIABLE, EFFECT_ATOMIC, IBV_WC_FETCH_ADD},
    [WR_ATOMIC_WRITE] = {RELIABLE, EFFECT_ATOMIC | EFFECT_WRITE, WC_ATOMIC_WRITE},
    [IBV_WR_LOCAL_INV] = {CONNECTED, EFFECT_INVALIDATE, IBV_WC_LOCAL_INV},
    [IBV_WR_BIND_MW] = {CONNECTED, EFFECT_BIND, IBV_WC_BIND_MW},
};

uint32_t work_address_handle(const struct work *work)
{
    uint32_t handle;

    memcpy(&handle, (const uint8_t *)&work->wr.wr + UD_AH_NUM_AT, sizeof(handle));
    return handle;
}

static struct operation operation_of(uint32_t opcode)
{
    return opcode < sizeof(operations) / sizeof(*operations) ? operations[opcode]
                                                             : (struct operation){0};
}

bool sender_open(const struct engine *engine, uint32_t qp, struct sender *sender)
{
    struct record context;

    sender->engine = engine;
    if (!table_read(engine->tables, qp, RECORD_QP, &sender->qp) ||
        !table_read(engine->tables, sender->qp.context, RECORD_CONTEXT, &context))
        return false;
    sender->context = context.as_context;
    return queue_open(engine, sender->qp.qp.send_ring, &sender->queue);
}

static struct rxe_send_wqe *entry_at(const struct sender *sender, uint32_t count)
{
    return queue_entry(&sender->queue, count);
}

enum attempt work_read(const struct sender *sender, uint32_t count, struct work *work)
{
    const struct rxe_send_wqe *entry = entry_at(sender, count);
    size_t room = ((size_t)1 << sender->queue.shape.entry_log2) - sizeof(*entry);
    uint32_t parts = entry->dma.num_sge, length = entry->dma.length;

    work->wr = entry->wr;
    work->part_count = 0;
    buffers_begin(&work->local, &sender->context.space);

    struct operation operation = operation_of(work->wr.opcode);
    bool fills = operation.effects == EFFECT_READ || operation.effects == EFFECT_ATOMIC;

    work->effects = operation.effects;
    if (!(operation.transports & 1U << sender->qp.qp.type))
        return ATTEMPT_LOCAL_OPERATION;
    if (!(work->effects & EFFECTS_ON_PEER))
        return ATTEMPT_DONE;

    /* The extended calls mark inline data only by giving it no list. */
    if (!fills && (parts == 0 || work->wr.send_flags & IBV_SEND_INLINE)) {
        if (length > room || length > MAX_INLINE)
            return ATTEMPT_LOCAL_LENGTH;
        memcpy(work->inline_data, entry->dma.inline_data, length);
        buffers_of_own(&work->local, sender->engine, work->inline_data, length);
    } else {
        if (parts > MAX_SGE || parts * sizeof(*work->parts) > room)
            return ATTEMPT_LOCAL_OPERATION;
        memcpy(work->parts, entry->dma.sge, parts * sizeof(*work->parts));
        work->part_count = parts;
        if (!buffers_add_local(&work->local, sender->engine, sender->qp.qp.pd, work->parts, parts,
                               fills ? IBV_ACCESS_LOCAL_WRITE : 0))
            return ATTEMPT_LOCAL_PROTECTION;
    }
    if (work->local.size > (sender->qp.qp.type == IBV_QPT_UD ? MAX_MTU : MAX_MESSAGE) ||
        (work->effects & EFFECT_ATOMIC && work->local.size < sizeof(uint64_t)))
        return ATTEMPT_LOCAL_LENGTH;
    return ATTEMPT_DONE;
}

void work_set_status(const struct sender *sender, uint32_t count, enum ibv_wc_status status)
{
    entry_at(sender, count)->status = status;
}

void work_finish(const struct sender *sender, enum ibv_wc_status status, uint64_t size)
{
    uint32_t count = sender->queue.ring->started++;

    work_set_status(sender, count, status);
    entry_at(sender, count)->ack_length = (uint32_t)size;
}

bool work_is_signaled(const struct sender *sender, uint32_t count)
{
    const struct rxe_send_wqe *entry = entry_at(sender, count);

    return entry->status || sender->qp.qp.signal_all || entry->wr.send_flags & IBV_SEND_SIGNALED;
}

enum completing work_complete(const struct sender *sender, uint32_t count)
{
    struct ring *ring = sender->queue.ring;
    uint32_t next = ring->completed;

    /* Only a scribble could put more in flight than the ring holds. */
    if (count - next > sender->queue.shape.mask)
        ring->completed = next = count;
    for (; next != count; ring->completed = ++next) {
        const struct rxe_send_wqe *entry = entry_at(sender, next);
        struct cq_writer writer;

        if (!work_is_signaled(sender, next))
            continue;

        struct ib_uverbs_wc wc = {.wr_id = entry->wr.wr_id,
                                  .status = entry->status,
                                  .opcode = operation_of(entry->wr.opcode).completion,
                                  .byte_len = entry->ack_length,
                                  .qp_num = sender->qp.qp.qpn};

        if (!cq_begin(sender->engine, sender->qp.qp.send_cq, &writer))
            return COMPLETED_SOME;
        cq_write(sender->engine, &writer, &wc, false, &sender->queue, next + 1, false);
        cq_end(sender->engine, &writer);
        if (wc.status != IBV_WC_SUCCESS) {
            ring->completed = next + 1;
            return COMPLETED_AN_ERROR;
        }
    }
    return COMPLETED_ALL;
}
