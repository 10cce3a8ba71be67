/* What the files that work on queue pairs have in common. */
#include "sim/live/kernel/qp.h"

#include "sim/fabric/faults.h"

struct qp *qp_find(const struct kernel *kernel, uint32_t qpn)
{
    return g_hash_table_lookup(kernel->qps, GUINT_TO_POINTER(qpn));
}

void qp_publish(struct qp *qp)
{
    object_publish(&qp->object);
    qp->sender.qp = qp->object.record;
}

void qp_wake(struct qp *qp, uint64_t at_ns)
{
    if (at_ns >= qp->wake_ns)
        return;
    qp->wake_ns = at_ns;
    fabric_timer_set(qp_live(qp)->fabric, &qp->timer, at_ns);
}

void qp_wake_after(struct qp *qp, uint64_t ns)
{
    qp_wake(qp, fabric_now(qp_live(qp)->fabric) + ns);
}

void qp_raise(const struct qp *qp, enum ibv_event_type event)
{
    context_raise(qp->object.context, event, &qp->object, qp->user_handle);
}

void qp_enter(struct qp *qp, enum ibv_qp_state state)
{
    struct qp_record *record = qp_record(qp);

    if (state == IBV_QPS_ERR && record->state != IBV_QPS_ERR) {
        qp->failed_ns = fabric_now(qp_live(qp)->fabric);
        if (record->srq)
            qp_raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
    }
    record->state = state;
    record->changes++;
    record->route.epoch = 0;
    qp_publish(qp);
    qp_wake_after(qp, 0);
}

void qp_fail(struct qp *qp, enum ibv_event_type event)
{
    if (qp_record(qp)->state == IBV_QPS_ERR)
        return;
    qp_raise(qp, event);
    qp_enter(qp, IBV_QPS_ERR);
}

bool qp_receives(const struct qp *qp)
{
    return qp->object.record.qp.state >= IBV_QPS_RTR && qp->object.record.qp.state <= IBV_QPS_SQE;
}

bool qp_has_work(const struct qp *qp)
{
    const struct queue *queue = &qp->sender.queue;

    return qp->object.record.qp.state == IBV_QPS_RTS && !qp->has_failed &&
           queue->ring->started != queue_posted(queue);
}

void qp_finish(struct qp *qp, enum attempt outcome, uint64_t size)
{
    static const enum ibv_wc_status statuses[] = {
        [ATTEMPT_LOCAL_OPERATION] = IBV_WC_LOC_QP_OP_ERR,
        [ATTEMPT_LOCAL_LENGTH] = IBV_WC_LOC_LEN_ERR,
        [ATTEMPT_LOCAL_PROTECTION] = IBV_WC_LOC_PROT_ERR,
        [ATTEMPT_BAD_BIND] = IBV_WC_MW_BIND_ERR,
        [ATTEMPT_INVALID_REQUEST] = IBV_WC_REM_INV_REQ_ERR,
        [ATTEMPT_REMOTE_ACCESS] = IBV_WC_REM_ACCESS_ERR,
        [ATTEMPT_RECEIVE_TOO_SHORT] = IBV_WC_REM_INV_REQ_ERR,
        [ATTEMPT_RECEIVE_PROTECTION] = IBV_WC_REM_OP_ERR,
    };

    g_assert(outcome == ATTEMPT_DONE || statuses[outcome] != IBV_WC_SUCCESS);
    work_finish(&qp->sender, statuses[outcome], size);
    qp->has_failed = outcome != ATTEMPT_DONE;
}

void qp_fail_request(struct qp *qp, uint32_t count, enum ibv_wc_status status)
{
    if (count == qp->sender.queue.ring->started)
        work_finish(&qp->sender, status, 0);
    else
        work_set_status(&qp->sender, count, status);
    qp->has_failed = true;
    qp->acknowledged = count + 1;
}

struct route qp_route_of(struct qp *qp, struct qp *peer, const struct fabric_packet *packet,
                         struct fabric_port *port)
{
    uint8_t mtu_code =
        qp_record(qp)->type == IBV_QPT_UD ? packet->from->mtu_code : qp->attributes.path_mtu;

    return (struct route){
        .epoch = qp->object.kernel->tables->epoch,
        .peer = peer->object.record.handle,
        .peer_changes = qp_record(peer)->changes,
        .tally = context_tally(qp->object.context, packet->from, port),
        .mtu = (uint16_t)ibway_mtu_bytes(mtu_code),
        .slid = packet->slid,
        .sl = packet->to.sl,
        .path_bits = fabric_packet_received(packet, port).path_bits,
    };
}

bool qp_may_bypass_model(const struct qp *qp, uint32_t kinds)
{
    return !qp_host(qp)->holds_completions &&
           fabric_is_reliable(qp_live(qp)->fabric, qp_host(qp)->model, kinds);
}
