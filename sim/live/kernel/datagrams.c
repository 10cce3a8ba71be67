/* From a program's send queue into the model, and from the model into a receive queue. */
#include "sim/live/kernel/datagrams.h"

#include "sim/live/kernel/strict.h"

/* A route costs the sender mappings and a descriptor, which a few packets do not repay. */
#define DELIVERIES_BEFORE_ROUTE 16
#define MAX_WAITING 1024
#define STRANGER_QPN 0xfff
#define GRH_VERSION 6
#define GRH_NEXT_IS_TRANSPORT 0x1b

static struct ibv_grh grh_of(const struct fabric_packet *packet)
{
    const struct ibway_route *to = &packet->to;
    struct ibv_grh grh = {
        .version_tclass_flow = htobe32((uint32_t)GRH_VERSION << 28 |
                                       (uint32_t)to->traffic_class << 20 | to->flow_label),
        .next_hdr = GRH_NEXT_IS_TRANSPORT,
        .hop_limit = to->hop_limit,
    };

    memcpy(grh.sgid.raw, packet->sgid.raw, sizeof(grh.sgid.raw));
    memcpy(grh.dgid.raw, to->dgid.raw, sizeof(grh.dgid.raw));
    return grh;
}

/* If this is the last packet that its sender sent, the next to that destination would fare alike.
 */
static void offer_route(struct qp *qp, const struct fabric_packet *packet,
                        struct datagram_route route)
{
    struct qp *sender = qp_find(qp->object.kernel, packet->source_qpn);
    struct datagram_state *state = sender ? &sender->datagrams : NULL;

    if (!state || state->last_send.at_ns != packet->sent_ns || fabric_packet_is_multicast(packet) ||
        !ibway_gid_equal(&state->last_send.to.dgid, &packet->to.dgid) ||
        state->last_send.to.dlid != packet->to.dlid || state->last_send.to.sl != packet->to.sl ||
        state->last_send.to.qpn != packet->to.qpn || state->last_send.qkey != packet->qkey ||
        state->last_send.epoch != qp->object.kernel->tables->epoch || qp_live(qp)->captures ||
        qp->object.kernel->tables->strict || !qp_may_bypass_model(sender, UINT32_MAX))
        return;
    route.destination = state->last_send.destination;
    route.route = qp_route_of(sender, qp, packet, qp->primary.model->port);
    state->offered = route;
}

/* It waits until no packet is left in the model, which a direct one would overtake. */
static void accept_route(struct qp *qp)
{
    struct kernel *kernel = qp->object.kernel;
    struct datagram_state *state = &qp->datagrams;
    struct record record = {.datagram = state->offered};
    uint32_t index = table_route_index(&record.datagram.destination);

    if (!state->offered.route.epoch ||
        fabric_now(qp_live(qp)->fabric) <= state->last_send.at_ns + FABRIC_LATENCY_NS)
        return;
    state->offered.route.epoch = 0;
    if (!table_read_route(kernel->tables, &record.datagram.destination, &(struct record){0}))
        kernel->route_uses[index] = 0;
    if (kernel->route_uses[index] < DELIVERIES_BEFORE_ROUTE) {
        kernel->route_uses[index]++;
        record.datagram.route.epoch = 0;
    }
    table_write(&kernel->tables->datagram_routes[index], &record);
}

static void follow_delivery(struct qp *receiver, enum attempt outcome)
{
    if (outcome == ATTEMPT_NO_RECEIVE)
        qp_host(receiver)->overflows++;
    if (outcome == ATTEMPT_RECEIVE_TOO_SHORT || outcome == ATTEMPT_RECEIVE_PROTECTION)
        qp_enter(receiver, IBV_QPS_ERR);
}

/* False if a lock was held. */
static bool deliver(struct qp *qp, const struct fabric_packet *packet)
{
    const struct engine *engine = qp->sender.engine;
    struct receiver receiver = {qp->object.record, qp->sender.context};
    struct datagram_route route = {.global = packet->grh, .grh = grh_of(packet)};
    struct arrival arrival = {
        .wc = {.ex.imm_data = packet->has_immediate ? packet->immediate : 0,
               .wc_flags = packet->has_immediate ? IBV_WC_WITH_IMM : 0,
               .src_qp = packet->source_qpn,
               .slid = packet->slid,
               .sl = packet->to.sl,
               .dlid_path_bits = fabric_packet_received(packet, qp->primary.model->port).path_bits},
        .solicited = packet->solicited,
    };
    struct buffers data;

    if (!qp_receives(qp))
        return true;
    buffers_of_own(&data, engine, packet->bytes, packet->size);

    enum attempt outcome = receive_datagram(engine, &receiver, &route, &data, arrival);

    follow_delivery(qp, outcome);
    if (outcome == ATTEMPT_DONE || outcome == ATTEMPT_NO_RECEIVE)
        offer_route(qp, packet, route);
    return outcome != ATTEMPT_BUSY;
}

bool datagrams_receive(void *data, const struct fabric_packet *packet)
{
    struct qp *qp = data;
    GQueue *waiting = &qp->datagrams.waiting;

    if (waiting->length == 0 && deliver(qp, packet))
        return true;
    if (waiting->length == MAX_WAITING)
        return false;
    g_queue_push_tail(waiting, (void *)fabric_packet_keep(packet));
    qp_wake_after(qp, LOCK_RETRY_NS);
    return true;
}

void datagrams_deliver_waiting(struct qp *qp)
{
    GQueue *waiting = &qp->datagrams.waiting;

    while (waiting->length > 0 && deliver(qp, g_queue_peek_head(waiting)))
        fabric_packet_release(g_queue_pop_head(waiting));
    if (waiting->length > 0)
        qp_wake_after(qp, LOCK_RETRY_NS);
}

void datagrams_reset(struct qp *qp)
{
    g_queue_clear_full(&qp->datagrams.waiting, (GDestroyNotify)fabric_packet_release);
    qp->datagrams = (struct datagram_state){0};
}

void datagrams_sent(void *data, uint64_t token, enum fabric_completion completion)
{
    struct qp *qp = data;
    uint32_t count = (uint32_t)token, started = qp->sender.queue.ring->started;
    /* It may have been flushed since. */
    bool is_pending = count - qp->acknowledged < started - qp->acknowledged;

    qp->datagrams.in_model--;
    if (completion == FABRIC_SEND_FLUSHED)
        qp_fail(qp, IBV_EVENT_QP_FATAL);
    else if (is_pending && completion == FABRIC_SEND_FAILED)
        qp_fail_request(qp, count, IBV_WC_GENERAL_ERR);
    else if (is_pending)
        qp->acknowledged = count + 1;
    qp_wake_after(qp, 0);
}

/* False if the model must carry it after all. */
static bool send_directly(struct qp *qp, const struct work *work)
{
    const struct engine *engine = qp->sender.engine;
    struct destination destination = destination_of(&qp->sender, work);
    struct work copy = *work;
    struct receiver peer;
    struct record found;

    if (!table_read_route(engine->tables, &destination, &found) ||
        work->local.size > found.datagram.route.mtu ||
        !route_open(engine, &found.datagram.route, &peer))
        return false;

    struct qp *receiver = qp_find(qp->object.kernel, peer.qp.qp.qpn);
    enum attempt outcome = receiver->datagrams.waiting.length > 0
                               ? ATTEMPT_BUSY
                               : transfer_datagram(&qp->sender, &copy, &found.datagram, &peer);

    if (outcome == ATTEMPT_BUSY || outcome == ATTEMPT_LOCAL_PROTECTION)
        return false;
    if (outcome != ATTEMPT_DONE)
        transfer_count(&qp->sender, &found.datagram.route, work->local.size, false);
    follow_delivery(receiver, outcome);
    return true;
}

static enum attempt send_one(struct qp *qp, const struct work *work)
{
    const struct address_handle *ah =
        context_find(qp->object.context, work_address_handle(work), RECORD_AH);
    uint32_t qkey = work->wr.wr.ud.remote_qkey;
    struct datagram_state *state = &qp->datagrams;
    uint8_t bytes[MAX_MTU];
    struct buffers copy;

    if (!ah || ah->pd != qp_record(qp)->pd)
        return ATTEMPT_LOCAL_OPERATION;
    if (!qp->primary.model || send_directly(qp, work))
        return ATTEMPT_DONE;
    buffers_of_own(&copy, qp->sender.engine, bytes, sizeof(bytes));
    if (buffers_copy(qp->sender.engine, &copy, &work->local) != COPY_DONE)
        return ATTEMPT_LOCAL_PROTECTION;

    struct fabric_send send = send_to(&ah->address, work->wr.wr.ud.remote_qpn,
                                      qkey & QKEY_USE_OWN ? qp->attributes.qkey : qkey);

    send.token = qp->sender.queue.ring->started;
    send.has_immediate = work->effects & EFFECT_IMMEDIATE;
    send.immediate = work->wr.ex.imm_data;
    send.solicited = work->wr.send_flags & IBV_SEND_SOLICITED;
    send.bytes = bytes;
    send.size = work->local.size;
    state->in_model++;
    state->last_send = (__typeof__(state->last_send)){destination_of(&qp->sender, work), send.to,
                                                      send.qkey, qp->object.kernel->tables->epoch,
                                                      fabric_now(qp_live(qp)->fabric)};
    strict_note_buffers(qp, work);
    fabric_qp_send(qp->primary.model, &send);
    return ATTEMPT_DONE;
}

void datagrams_start(struct qp *qp)
{
    struct ring *ring = qp->sender.queue.ring;
    struct work work;

    accept_route(qp);
    for (uint32_t left = qp->sender.queue.shape.mask; left > 0 && qp_has_work(qp); left--) {
        enum attempt outcome = work_read(&qp->sender, ring->started, &work);

        qp_finish(qp, outcome == ATTEMPT_DONE ? send_one(qp, &work) : outcome, work.local.size);
    }
    if (qp->datagrams.in_model == 0)
        qp->acknowledged = ring->started;
}

static bool ignore_packet(G_GNUC_UNUSED void *data,
                          G_GNUC_UNUSED const struct fabric_packet *packet)
{
    return true;
}

void datagrams_inject(struct kernel *kernel, struct fabric_host *from, struct fabric_host *to,
                      const uint8_t *bytes, size_t size)
{
    static const struct fabric_qp_calls calls = {.receive = ignore_packet};
    struct fabric_qp_config config = {.calls = &calls, .qpn = STRANGER_QPN, .bystander = true};
    struct fabric_qp *stranger = fabric_qp_open(kernel->live->fabric, from->ports, &config);
    struct fabric_send send = {.to = {.dgid = to->ports->gid, .dlid = to->ports->lid},
                               .qkey = IBWAY_QKEY,
                               .grh = true,
                               .bytes = bytes,
                               .size = size};
    GHashTableIter walk;
    struct qp *qp;

    g_hash_table_iter_init(&walk, kernel->qps);
    while (g_hash_table_iter_next(&walk, NULL, (void **)&qp))
        if (qp_record(qp)->type == IBV_QPT_UD && qp->primary.model &&
            qp->primary.model->port == to->ports) {
            send.to.qpn = qp_record(qp)->qpn;
            fabric_qp_send(stranger, &send);
        }
    fabric_qp_close(stranger);
}
