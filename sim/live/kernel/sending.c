/* Starting, completing and flushing, for every transport. */
#include "sim/live/kernel/sending.h"

#include "sim/live/kernel/connected.h"
#include "sim/live/kernel/datagrams.h"
#include "sim/live/kernel/strict.h"

/* A receive posted in the error state must be flushed, and makes no system call to say so. */
#define MIN_FLUSH_POLL_NS (200 * IBWAY_US)
#define MAX_FLUSH_POLL_NS (200 * IBWAY_MS)

static bool is_datagram(const struct qp *qp)
{
    return qp->object.record.qp.type == IBV_QPT_UD;
}

static bool take_over(struct qp *qp)
{
    struct ring *ring = qp->sender.queue.ring;

    if (qp->taken_over)
        return true;
    if (!queue_lock(qp->sender.engine, &qp->sender.queue))
        return false;
    ring->delegated = true;
    queue_unlock(&qp->sender.queue);
    qp->taken_over = true;
    qp->acknowledged = ring->started;
    return true;
}

static void forget_sends(struct qp *qp)
{
    struct ring *ring = qp->sender.queue.ring;

    qp->acknowledged = ring->started = queue_posted(&qp->sender.queue);
    qp->has_failed = false;
    connected_cancel(qp);
    g_clear_pointer(&qp->checksums, g_hash_table_unref);
}

static void flush_sends(struct qp *qp)
{
    const struct queue *queue = &qp->sender.queue;
    enum completing result = COMPLETED_AN_ERROR;

    forget_sends(qp);

    uint32_t count = (qp->acknowledged - queue->ring->completed) & queue->shape.mask;

    for (uint32_t i = count; i > 0; i--)
        work_set_status(&qp->sender, qp->acknowledged - i, IBV_WC_WR_FLUSH_ERR);
    while (count-- > 0 && result == COMPLETED_AN_ERROR)
        result = work_complete(&qp->sender, qp->acknowledged);
    if (result == COMPLETED_SOME)
        qp_wake_after(qp, LOCK_RETRY_NS);
}

static void flush_receives(struct qp *qp)
{
    struct receiver receiver = {qp->object.record, qp->sender.context};
    uint64_t failed_for_ns = fabric_now(qp_live(qp)->fabric) - qp->failed_ns;

    if (qp_record(qp)->srq)
        return;
    qp_wake_after(qp, receives_flush(qp->sender.engine, &receiver)
                          ? CLAMP(failed_for_ns / 4, MIN_FLUSH_POLL_NS, MAX_FLUSH_POLL_NS)
                          : LOCK_RETRY_NS);
}

static void complete_sends(struct qp *qp)
{
    if (qp_host(qp)->holds_completions)
        return;
    strict_check_buffers(qp);

    enum completing result = work_complete(&qp->sender, qp->acknowledged);

    if (result == COMPLETED_SOME)
        qp_wake_after(qp, LOCK_RETRY_NS);
    if (result == COMPLETED_AN_ERROR)
        qp_enter(qp, qp_record(qp)->type == IBV_QPT_RC ? IBV_QPS_ERR : IBV_QPS_SQE);
}

void sending_run(struct qp *qp)
{
    const struct qp_record *record = qp_record(qp);
    struct ring *ring = qp->sender.queue.ring;

    if (qp->object.context->file.removed)
        return;
    datagrams_deliver_waiting(qp);
    if (!take_over(qp)) {
        qp_wake_after(qp, LOCK_RETRY_NS);
        return;
    }
    if (record->state == IBV_QPS_RTS || record->state == IBV_QPS_SQD) {
        (is_datagram(qp) ? datagrams_start : connected_start)(qp);
        complete_sends(qp);
    }
    if (record->state == IBV_QPS_SQE || record->state == IBV_QPS_ERR)
        flush_sends(qp);
    if (record->state == IBV_QPS_ERR)
        flush_receives(qp);
    if (qp->draining && ring->completed == ring->started) {
        qp->draining = false;
        if (qp->attributes.en_sqd_async_notify && record->state == IBV_QPS_SQD)
            qp_raise(qp, IBV_EVENT_SQ_DRAINED);
    }
    /* What has not been started may be done by whichever of the two comes to it first. */
    if (ring->completed == ring->started && !qp->connection.timeout_ns) {
        qp->taken_over = false;
        ring->delegated = false;
    }
}

static void on_timer(struct fabric_timer *timer)
{
    struct qp *qp = IBWAY_OWNER(timer, struct qp, timer);

    qp->wake_ns = IBWAY_NEVER;
    sending_run(qp);
}

void sending_begin(struct qp *qp)
{
    qp->timer.fire = on_timer;
    qp->wake_ns = IBWAY_NEVER;
}

int sending_doorbell(struct qp *qp)
{
    const struct queue *queue = &qp->sender.queue;

    if (qp->object.context->file.removed || qp_record(qp)->state < IBV_QPS_RTS) {
        /* The provider has put the request in the ring already. */
        queue->ring->producer = queue->ring->started & queue->shape.mask;
        return qp->object.context->file.removed ? EIO : EINVAL;
    }
    sending_run(qp);
    return 0;
}

static void on_model_failed(void *data)
{
    qp_fail(data, IBV_EVENT_QP_FATAL);
}

static void follow_path(struct qp *qp, struct qp_path *path, bool wanted)
{
    static const struct fabric_qp_calls calls[] = {
        {connected_receive, connected_sent, on_model_failed},
        {datagrams_receive, datagrams_sent, on_model_failed},
    };
    struct fabric_port *port =
        wanted ? adapter_port(qp->object.context->file.adapter, path->port) : NULL;
    struct fabric_qp_config config = {
        .calls = &calls[is_datagram(qp)],
        .data = qp,
        .qkey = is_datagram(qp) ? qp->attributes.qkey : FABRIC_PROBE_QKEY,
        .pkey_index = path->pkey_index,
        .qpn = qp_record(qp)->qpn,
    };

    if (path->model && path->model->port != port) {
        g_clear_pointer(&path->model, fabric_qp_close);
        datagrams_reset(qp);
    }
    if (path->model) {
        path->model->config = config;
    } else if (port) {
        path->model = fabric_qp_open(qp_live(qp)->fabric, port, &config);
        for (unsigned i = 0; i < qp->groups->len; i++) {
            const struct group *group = &g_array_index(qp->groups, struct group, i);

            fabric_qp_attach(path->model, &group->mgid, group->mlid);
        }
    }
}

void sending_follow_paths(struct qp *qp)
{
    bool wanted = qp_record(qp)->state >= IBV_QPS_RTR;

    follow_path(qp, &qp->primary, wanted);
    follow_path(qp, &qp->alternate, wanted && qp->alternate.port != qp->primary.port);
}

bool sending_reset(struct qp *qp)
{
    const struct engine *engine = qp->sender.engine;
    struct queue receives;
    bool has_receives = queue_open(engine, qp_record(qp)->receive_ring, &receives);

    if (!take_over(qp) || (has_receives && !queue_lock(engine, &receives)))
        return false;
    qp_enter(qp, IBV_QPS_RESET);
    if (has_receives) {
        receives.ring->started = queue_posted(&receives);
        queue_release(&receives, receives.ring->started);
        queue_unlock(&receives);
    }
    forget_sends(qp);
    qp->sender.queue.ring->completed = qp->acknowledged;
    queue_release(&qp->sender.queue, qp->acknowledged);
    qp->connection = (struct connection_state){.probe = qp->connection.probe};
    return true;
}

void sending_abandon(struct qp *qp)
{
    qp_record(qp)->state = IBV_QPS_RESET;
    qp_record(qp)->changes++;
    if (object_find(qp->object.kernel, qp->object.record.handle, RECORD_QP))
        qp_publish(qp);
    sending_follow_paths(qp);
    connected_cancel(qp);
    g_clear_pointer(&qp->checksums, g_hash_table_unref);
    fabric_timer_set(qp_live(qp)->fabric, &qp->timer, IBWAY_NEVER);
}
