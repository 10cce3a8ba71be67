/* The responder's half of the transport, run by whoever works on the requester's queue. */
#include "sim/live/datapath/transfer.h"

#include "sim/live/datapath/completions.h"

#include <string.h>

#define TRANSPORT_OVERHEAD 24 /* base and datagram headers, and the CRC */
#define UNDEFINED_BYTE 0xa5

bool receiver_open(const struct engine *engine, uint32_t qp, struct receiver *receiver)
{
    struct record context;

    if (!table_read(engine->tables, qp, RECORD_QP, &receiver->qp) ||
        !table_read(engine->tables, receiver->qp.context, RECORD_CONTEXT, &context))
        return false;
    receiver->context = context.as_context;
    return true;
}

bool route_open(const struct engine *engine, const struct route *route, struct receiver *receiver)
{
    return route->epoch == atomic_load(&engine->tables->epoch) &&
           receiver_open(engine, route->peer, receiver) &&
           receiver->qp.qp.changes == route->peer_changes;
}

struct destination destination_of(const struct sender *sender, const struct work *work)
{
    return (struct destination){sender->qp.handle, sender->qp.qp.changes, work_address_handle(work),
                                work->wr.wr.ud.remote_qpn, work->wr.wr.ud.remote_qkey};
}

/* A queue pair's own receive queue, or its shared one. */
struct receives {
    struct queue queue;
    struct record srq; /* its handle is 0 if there is none */
    uint32_t pd;
};

static bool receives_lock(const struct engine *engine, const struct record *qp,
                          struct receives *receives)
{
    struct record now;

    receives->srq.handle = 0;
    if (qp->qp.srq && !table_read(engine->tables, qp->qp.srq, RECORD_SRQ, &receives->srq))
        return false;
    receives->pd = qp->qp.srq ? receives->srq.srq.pd : qp->qp.pd;
    if (!queue_open(engine, qp->qp.srq ? receives->srq.srq.ring : qp->qp.receive_ring,
                    &receives->queue) ||
        !queue_lock(engine, &receives->queue))
        return false;

    /* The queue pair may have been flushed or reset while this waited. */
    if (table_read(engine->tables, qp->handle, RECORD_QP, &now) && now.qp.changes == qp->qp.changes)
        return true;
    queue_unlock(&receives->queue);
    return false;
}

static void complete_receive(const struct engine *engine, const struct record *qp,
                             const struct receives *receives, struct cq_writer *writer,
                             struct ib_uverbs_wc wc, bool solicited)
{
    struct ring *ring = receives->queue.ring;
    uint32_t count = ring->started;

    wc.wr_id = ((struct rxe_recv_wqe *)queue_entry(&receives->queue, count))->wr_id;
    wc.qp_num = qp->qp.qpn;
    cq_write(engine, writer, &wc, solicited, &receives->queue, count + 1, qp->qp.srq != 0);
    /* The receive is used up even if an overrun has lost its completion. */
    ring->started = count + 1;
}

static enum attempt fill_receive(const struct engine *engine, const struct receiver *receiver,
                                 const struct receives *receives, const struct buffers *data)
{
    const struct queue *queue = &receives->queue;
    const struct rxe_recv_wqe *entry = queue_entry(queue, queue->ring->started);
    uint32_t count = entry->dma.num_sge;
    struct rxe_sge parts[MAX_SGE];
    struct buffers target;

    if (count > MAX_SGE || sizeof(*entry) + count * sizeof(*parts) > 1U << queue->shape.entry_log2)
        return ATTEMPT_RECEIVE_PROTECTION;
    memcpy(parts, entry->dma.sge, count * sizeof(*parts));
    buffers_begin(&target, &receiver->context.space);
    if (!buffers_add_local(&target, engine, receives->pd, parts, count, IBV_ACCESS_LOCAL_WRITE))
        return ATTEMPT_RECEIVE_PROTECTION;
    if (target.size < data->size)
        return ATTEMPT_RECEIVE_TOO_SHORT;

    enum copy_result result = buffers_copy(engine, &target, data);

    if (result == COPY_BAD_TARGET)
        return space_is_alive(engine, &target.space) ? ATTEMPT_RECEIVE_PROTECTION : ATTEMPT_SILENT;
    return result == COPY_DONE ? ATTEMPT_DONE : ATTEMPT_LOCAL_PROTECTION;
}

/* An RDMA write or read. `remote` is whichever of the two is the peer's. */
static enum attempt access_memory(const struct engine *engine, const struct buffers *to,
                                  const struct buffers *from, const struct buffers *remote)
{
    enum copy_result result = buffers_copy(engine, to, from);

    if (result == COPY_DONE)
        return ATTEMPT_DONE;
    if ((result == COPY_BAD_TARGET ? to : from) != remote)
        return ATTEMPT_LOCAL_PROTECTION;
    return space_is_alive(engine, &remote->space) ? ATTEMPT_REMOTE_ACCESS : ATTEMPT_SILENT;
}

enum attempt receive_deliver(const struct engine *engine, const struct receiver *receiver,
                             const struct arrival *arrival)
{
    const struct record *qp = &receiver->qp;
    struct ib_uverbs_wc wc = arrival->wc;
    struct receives receives;
    struct cq_writer writer;

    if (!receives_lock(engine, qp, &receives))
        return ATTEMPT_BUSY;

    uint32_t waiting = queue_posted(&receives.queue) - receives.queue.ring->started;
    bool runs_low = receives.srq.handle && waiting <= receives.srq.srq.limit;

    if (waiting == 0 || (runs_low && !engine_is_server(engine)) ||
        !cq_begin(engine, qp->qp.receive_cq, &writer)) {
        queue_unlock(&receives.queue);
        return waiting == 0 ? ATTEMPT_NO_RECEIVE : ATTEMPT_BUSY;
    }

    enum attempt outcome =
        arrival->target ? access_memory(engine, arrival->target, arrival->data, arrival->target)
                        : fill_receive(engine, receiver, &receives, arrival->data);

    wc.opcode = arrival->target ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
    wc.byte_len = (uint32_t)arrival->data->size;
    wc.pkey_index = qp->qp.pkey_index;
    if (outcome >= ATTEMPT_RECEIVE_TOO_SHORT)
        wc = (struct ib_uverbs_wc){.status = outcome == ATTEMPT_RECEIVE_TOO_SHORT
                                                 ? IBV_WC_LOC_LEN_ERR
                                                 : IBV_WC_LOC_PROT_ERR};
    if (outcome == ATTEMPT_DONE || (wc.status && engine_is_server(engine))) {
        complete_receive(engine, qp, &receives, &writer, wc, arrival->solicited);
        if (runs_low)
            engine->srq_limit_reached(engine, &receives.srq);
    }
    queue_unlock(&receives.queue);
    cq_end(engine, &writer);
    return outcome;
}

enum attempt receive_datagram(const struct engine *engine, const struct receiver *receiver,
                              const struct datagram_route *route, struct buffers *data,
                              struct arrival arrival)
{
    struct ibv_grh grh = route->grh;

    grh.paylen = htobe16((uint16_t)(data->size + TRANSPORT_OVERHEAD));
    /* Without a GRH these bytes are undefined, so make them useless. */
    if (!route->global)
        memset(&grh, UNDEFINED_BYTE, sizeof(grh));
    buffers_prepend(data, &grh, sizeof(grh));
    arrival.data = data;
    arrival.wc.wc_flags |= route->global ? IBV_WC_GRH : 0;
    return receive_deliver(engine, receiver, &arrival);
}

bool receives_flush(const struct engine *engine, const struct receiver *receiver)
{
    struct ib_uverbs_wc flushed = {.status = IBV_WC_WR_FLUSH_ERR, .opcode = IBV_WC_RECV};
    struct receives receives;
    struct cq_writer writer;

    if (!receives_lock(engine, &receiver->qp, &receives))
        return false;

    bool can_write = cq_begin(engine, receiver->qp.qp.receive_cq, &writer);
    uint32_t waiting = queue_posted(&receives.queue) - receives.queue.ring->started;

    while (can_write && waiting-- > 0)
        complete_receive(engine, &receiver->qp, &receives, &writer, flushed, false);
    queue_unlock(&receives.queue);
    if (can_write)
        cq_end(engine, &writer);
    return can_write;
}

void transfer_count(const struct sender *sender, const struct route *route, uint64_t size,
                    bool comes_back)
{
    struct context_page *page = context_page_open(sender->engine, &sender->context);
    struct tally *tally = page ? &page->tallies[route->tally] : NULL;
    uint64_t packets = size > route->mtu ? (size + route->mtu - 1) / route->mtu : 1;

    if (!tally)
        return;
    atomic_fetch_add_explicit(&tally->packets[comes_back], packets, memory_order_relaxed);
    atomic_fetch_add_explicit(&tally->bytes[comes_back], size, memory_order_relaxed);
    /* A reliable message has a packet the other way too: a read's request, or the acknowledgement.
     */
    if (sender->qp.qp.type == IBV_QPT_RC)
        atomic_fetch_add_explicit(&tally->packets[!comes_back], 1, memory_order_relaxed);
    if (sender->qp.qp.type == IBV_QPT_UD)
        atomic_fetch_add_explicit(&tally->datagrams, 1, memory_order_relaxed);
}

static struct arrival arrival_of(const struct sender *sender, const struct work *work,
                                 const struct route *route)
{
    unsigned flags = (work->effects & EFFECT_IMMEDIATE ? IBV_WC_WITH_IMM : 0) |
                     (work->effects & EFFECT_INVALIDATE ? IBV_WC_WITH_INV : 0);

    return (struct arrival){
        .data = &work->local,
        .wc = {.ex.imm_data = flags ? work->wr.ex.imm_data : 0,
               .wc_flags = flags,
               .src_qp = sender->qp.qp.qpn,
               .slid = route->slid,
               .sl = route->sl,
               .dlid_path_bits = route->path_bits},
        .solicited = work->wr.send_flags & IBV_SEND_SOLICITED,
    };
}

static enum attempt reach_peer(const struct sender *sender, const struct work *work,
                               struct arrival arrival, const struct receiver *peer)
{
    const struct engine *engine = sender->engine;
    unsigned access =
        work->effects & EFFECT_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
    struct buffers remote;

    if (work->effects & EFFECT_SEND)
        return receive_deliver(engine, peer, &arrival);
    if (!(peer->qp.qp.access & access))
        return ATTEMPT_INVALID_REQUEST;
    buffers_begin(&remote, &peer->context.space);
    if (!buffers_add_remote(&remote, engine, &peer->qp, work->wr.wr.rdma.rkey,
                            work->wr.wr.rdma.remote_addr, work->local.size, access))
        return ATTEMPT_REMOTE_ACCESS;
    if (work->effects & EFFECT_READ)
        return access_memory(engine, &work->local, &remote, &remote);
    if (!(work->effects & EFFECT_IMMEDIATE))
        return access_memory(engine, &remote, &work->local, &remote);
    arrival.target = &remote;
    return receive_deliver(engine, peer, &arrival);
}

enum attempt transfer_connected(const struct sender *sender, const struct work *work,
                                const struct route *route, const struct receiver *peer)
{
    enum attempt outcome = reach_peer(sender, work, arrival_of(sender, work, route), peer);

    if (outcome == ATTEMPT_DONE)
        transfer_count(sender, route, work->local.size, work->effects & EFFECT_READ);
    return outcome;
}

enum attempt transfer_datagram(const struct sender *sender, struct work *work,
                               const struct datagram_route *route, const struct receiver *peer)
{
    uint64_t size = work->local.size;
    enum attempt outcome = receive_datagram(sender->engine, peer, route, &work->local,
                                            arrival_of(sender, work, &route->route));

    if (outcome == ATTEMPT_DONE)
        transfer_count(sender, &route->route, size, false);
    return outcome;
}
