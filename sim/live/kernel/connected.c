/* Probes and their answers, retries, RNR retries and path migration. */
#include "sim/live/kernel/connected.h"

#include "sim/fabric/faults.h"
#include "sim/live/kernel/strict.h"
#include "sim/live/kernel/windows.h"

#define RNR_RETRY_FOREVER 7
/*
 * Here a message can arrive before its receiver has had the processor, where on hardware a receive
 * posted just after a send would be in time. So a sender always waits this long for a receive.
 */
#define MIN_RNR_PATIENCE_NS (20 * IBWAY_MS)
/* Posting a receive makes no system call, so the sender looks again sooner than hardware would. */
#define MIN_RNR_POLL_NS (20 * IBWAY_US)
#define MAX_RNR_POLL_NS (50 * IBWAY_MS)
/* With a timeout of 0, which is for ever, probes are repeated at this interval. */
#define ENDLESS_RETRY_NS (50 * IBWAY_MS)
/*
 * After copying this much for one queue pair, the server pauses. That lets it do other work, and
 * lets the program, which copies faster, take the rest.
 */
#define BYTES_PER_TURN (UINT64_C(1) << 20)
#define PAUSE_NS (100 * IBWAY_US)

/* It is shorter than a MAD's header, so `drop next` takes it for a plain datagram. */
struct probe {
    uint32_t number;
    uint32_t epoch;
    uint32_t started; /* an answer's: how far the requester's queue has got */
    uint8_t is_answer;
    uint8_t has_migrated;
    uint8_t outcome;   /* an answer's: why it got no further */
    uint8_t rnr_timer; /* an answer's */
};

static uint64_t now_ns(const struct qp *qp)
{
    return fabric_now(qp_live(qp)->fabric);
}

static bool is_reliable(const struct qp *qp)
{
    return qp->object.record.qp.type == IBV_QPT_RC;
}

/* The specification's table: 10 and 20 us, then steps of a half and a third; 0 stands for 32. */
static uint64_t rnr_timer_ns(uint8_t code)
{
    unsigned step = code % 32 ? code % 32 : 32;

    return step == 1 ? 10 * IBWAY_US : ((step % 2 ? 15 : 10) * IBWAY_US) << step / 2;
}

static void transmit(struct qp *qp, struct probe probe)
{
    struct fabric_qp *model = qp->primary.model;
    struct fabric_send send =
        send_to(&qp->primary.address, qp->attributes.dest_qp_num, FABRIC_PROBE_QKEY);

    if (!model)
        return;
    send.token = probe.number;
    send.bytes = (const uint8_t *)&probe;
    send.size = sizeof(probe);
    /* `send fail` is for requests alone. */
    model->config.bystander = probe.is_answer;
    fabric_qp_send(model, &send);
    model->config.bystander = false;
}

void connected_cancel(struct qp *qp)
{
    qp->connection.probe++;
    qp->connection.timeout_ns = 0;
    qp->connection.timeouts = 0;
}

void connected_migrate(struct qp *qp)
{
    struct qp_path old = qp->primary;

    qp->primary = qp->alternate;
    qp->alternate = old;
    /* Two paths from one port share its queue pair in the model. */
    if (qp->primary.port == old.port) {
        qp->primary.model = old.model;
        qp->alternate.model = NULL;
    }
    qp->attributes.path_mig_state = IBV_MIG_MIGRATED;
    qp->connection.has_migrated = true;
    qp_enter(qp, qp_record(qp)->state);
    qp_raise(qp, IBV_EVENT_PATH_MIG);
}

static enum attempt perform_at_peer(struct qp *qp, const struct work *work, struct qp *peer,
                                    const struct route *route)
{
    struct receiver receiver = {peer->object.record, peer->sender.context};
    struct window *window = NULL;

    if (work->effects == EFFECT_ATOMIC)
        return atomic_perform(qp, work, route, &receiver);
    if (work->effects & EFFECT_ATOMIC && work->wr.wr.rdma.remote_addr % sizeof(uint64_t) != 0)
        return ATTEMPT_INVALID_REQUEST;
    if (work->effects & EFFECT_INVALIDATE &&
        !(window = window_to_invalidate(peer, work->wr.ex.invalidate_rkey)))
        return ATTEMPT_REMOTE_ACCESS;

    enum attempt outcome = transfer_connected(&qp->sender, work, route, &receiver);

    if (window && outcome == ATTEMPT_DONE)
        window_invalidate(window);
    return outcome;
}

/* Does to the responder what an error does, and returns what the requester learns of it. */
static enum attempt follow_at_peer(const struct qp *qp, struct qp *peer, enum attempt outcome)
{
    if (outcome == ATTEMPT_RECEIVE_TOO_SHORT || outcome == ATTEMPT_RECEIVE_PROTECTION)
        qp_enter(peer, IBV_QPS_ERR);
    if (!is_reliable(qp))
        return outcome == ATTEMPT_BUSY || outcome == ATTEMPT_LOCAL_PROTECTION ? outcome
                                                                              : ATTEMPT_DONE;
    if (outcome == ATTEMPT_INVALID_REQUEST || outcome == ATTEMPT_REMOTE_ACCESS)
        qp_fail(peer,
                outcome == ATTEMPT_REMOTE_ACCESS ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
    return outcome;
}

/*
 * Carries out at most `limit` requests, and returns why it stopped: ATTEMPT_DONE if nothing holds
 * the next one up. Without a peer, the first that needs one gives ATTEMPT_SILENT.
 */
static enum attempt perform(struct qp *qp, struct qp *peer, const struct route *route,
                            uint32_t limit)
{
    struct work work;

    for (uint64_t moved = 0; limit-- > 0 && moved < BYTES_PER_TURN && qp_has_work(qp);
         moved += work.local.size) {
        enum attempt outcome = work_read(&qp->sender, qp->sender.queue.ring->started, &work);

        if (outcome == ATTEMPT_DONE && !(work.effects & EFFECTS_ON_PEER))
            outcome = windows_perform(qp, &work);
        else if (outcome == ATTEMPT_DONE && peer && qp_receives(peer))
            outcome = follow_at_peer(qp, peer, perform_at_peer(qp, &work, peer, route));
        else if (outcome == ATTEMPT_DONE)
            outcome = ATTEMPT_SILENT;
        if (outcome != ATTEMPT_DONE && outcome <= ATTEMPT_SILENT)
            return outcome;
        if (qp_host(qp)->holds_completions)
            strict_note_buffers(qp, &work);
        qp_finish(qp, outcome, work.local.size);
    }
    return ATTEMPT_DONE;
}

static void await_receive(struct qp *qp, uint8_t rnr_timer)
{
    struct connection_state *state = &qp->connection;
    uint32_t count = qp->sender.queue.ring->started;

    if (!state->not_ready_since_ns || state->not_ready_count != count)
        state->not_ready_since_ns = now_ns(qp);
    state->not_ready_count = count;

    uint64_t waited_ns = now_ns(qp) - state->not_ready_since_ns;
    uint64_t patience_ns = qp->attributes.rnr_retry * rnr_timer_ns(rnr_timer);

    if (qp->attributes.rnr_retry != RNR_RETRY_FOREVER &&
        waited_ns >= MAX(patience_ns, MIN_RNR_PATIENCE_NS))
        qp_fail_request(qp, count, IBV_WC_RNR_RETRY_EXC_ERR);
    else
        state->resume_ns = now_ns(qp) + CLAMP(waited_ns / 4, MIN_RNR_POLL_NS, MAX_RNR_POLL_NS);
}

/* The requester learns that its requests up to `count` are over, and what holds up the next. */
static void acknowledge(struct qp *qp, uint32_t count, enum attempt outcome, uint8_t rnr_timer)
{
    connected_cancel(qp);
    qp->acknowledged = count;
    if (outcome == ATTEMPT_NO_RECEIVE && count == qp->sender.queue.ring->started)
        await_receive(qp, rnr_timer);
    if (outcome == ATTEMPT_BUSY)
        qp->connection.resume_ns = now_ns(qp) + LOCK_RETRY_NS;
}

static void grant_route(struct qp *qp, const struct route *route)
{
    if (!qp_may_bypass_model(qp, 1U << PACKET_OTHER))
        return;
    qp_record(qp)->route = *route;
    qp_publish(qp);
}

/* The path that a packet came by, if it is from the queue pair's peer. */
static const struct qp_path *path_of(const struct qp *qp, const struct fabric_packet *packet,
                                     bool has_migrated)
{
    if (packet->source_qpn != qp->attributes.dest_qp_num)
        return NULL;
    return has_migrated && qp->attributes.path_mig_state == IBV_MIG_ARMED &&
                   packet->slid == qp->alternate.address.dlid
               ? &qp->alternate
               : &qp->primary;
}

static void on_request(struct qp *qp, struct qp *requester, const struct fabric_packet *packet,
                       struct probe probe)
{
    const struct qp_path *path = path_of(qp, packet, probe.has_migrated);

    if (!path || !qp_receives(qp) || qp_record(qp)->type != qp_record(requester)->type ||
        (is_reliable(qp) && requester->attributes.sq_psn != qp->attributes.rq_psn))
        return;
    if (path == &qp->alternate)
        connected_migrate(qp);
    if (!qp->primary.model)
        return;
    if (qp_record(qp)->state == IBV_QPS_RTR && !qp->connection.has_received)
        qp_raise(qp, IBV_EVENT_COMM_EST);
    qp->connection.has_received = true;

    struct route *route = &requester->connection.probed;

    *route = qp_route_of(requester, qp, packet, qp->primary.model->port);
    route->epoch = probe.epoch;

    uint32_t before = requester->sender.queue.ring->started;

    probe.outcome =
        perform(requester, qp, route, is_reliable(qp) ? requester->sender.queue.shape.mask : 1);
    probe.started = requester->sender.queue.ring->started;
    probe.rnr_timer = qp->attributes.min_rnr_timer;
    probe.is_answer = true;
    if (!is_reliable(qp)) {
        acknowledge(requester, probe.started, probe.outcome, 0);
        grant_route(requester, route);
        qp_wake_after(requester, 0);
    } else if (probe.outcome != ATTEMPT_SILENT || probe.started != before) {
        transmit(qp, probe);
    }
}

bool connected_receive(void *data, const struct fabric_packet *packet)
{
    struct qp *qp = data, *sender = qp_find(qp->object.kernel, packet->source_qpn);
    struct probe probe;

    if (packet->size != sizeof(probe))
        return true;
    memcpy(&probe, packet->bytes, sizeof(probe));

    struct qp *requester = probe.is_answer ? qp : sender;

    if (!requester || !requester->connection.timeout_ns ||
        requester->connection.probe != probe.number)
        return true;
    if (!probe.is_answer) {
        on_request(qp, requester, packet, probe);
    } else if (packet->source_qpn == qp->attributes.dest_qp_num) {
        acknowledge(qp, probe.started, probe.outcome, probe.rnr_timer);
        grant_route(qp, &qp->connection.probed);
        qp_wake_after(qp, 0);
    }
    return true;
}

void connected_sent(void *data, uint64_t token, enum fabric_completion completion)
{
    struct qp *qp = data;

    if (completion != FABRIC_SEND_FAILED || !qp->connection.timeout_ns ||
        qp->connection.probe != token)
        return;
    connected_cancel(qp);
    qp_fail_request(qp, qp->acknowledged, IBV_WC_GENERAL_ERR);
    qp_wake_after(qp, 0);
}

static void send_probe(struct qp *qp)
{
    struct connection_state *state = &qp->connection;
    uint64_t longest_ns = FABRIC_LATENCY_NS + fabric_impairments(qp_live(qp)->fabric)->delay.max_ns;

    if (!is_reliable(qp))
        state->timeout_ns = now_ns(qp) + longest_ns + 1;
    else if (qp->primary.timeout)
        state->timeout_ns = now_ns(qp) + ibway_timeout_ns(qp->primary.timeout);
    else
        state->timeout_ns = now_ns(qp) + ENDLESS_RETRY_NS;
    transmit(qp, (struct probe){.number = state->probe,
                                .epoch = qp->object.kernel->tables->epoch,
                                .has_migrated = state->has_migrated});
}

static void time_out(struct qp *qp)
{
    struct connection_state *state = &qp->connection;

    if (!is_reliable(qp)) {
        /* The message is lost, and nobody is told. */
        if (qp_has_work(qp))
            qp_finish(qp, ATTEMPT_DONE, 0);
        acknowledge(qp, qp->sender.queue.ring->started, ATTEMPT_DONE, 0);
    } else if (!qp->primary.timeout || state->timeouts++ < qp->attributes.retry_cnt) {
        send_probe(qp);
    } else if (qp->attributes.path_mig_state == IBV_MIG_ARMED) {
        connected_migrate(qp);
        connected_cancel(qp);
    } else {
        connected_cancel(qp);
        qp_fail_request(qp, qp->acknowledged, IBV_WC_RETRY_EXC_ERR);
    }
}

/* Does all that needs no probe. True if the next request needs one. */
static bool start_directly(struct qp *qp)
{
    const struct route *route = &qp_record(qp)->route;
    struct receiver receiver;
    struct qp *peer = route_open(qp->sender.engine, route, &receiver)
                          ? qp_find(qp->object.kernel, receiver.qp.qp.qpn)
                          : NULL;
    enum attempt outcome = perform(qp, peer, route, qp->sender.queue.shape.mask);

    acknowledge(qp, qp->sender.queue.ring->started, outcome,
                peer ? peer->attributes.min_rnr_timer : 0);
    return outcome == ATTEMPT_SILENT;
}

void connected_start(struct qp *qp)
{
    struct connection_state *state = &qp->connection;
    bool is_answered = qp->acknowledged == qp->sender.queue.ring->started;

    if (state->timeout_ns && now_ns(qp) >= state->timeout_ns) {
        time_out(qp);
        qp_wake_after(qp, 0);
        return;
    }
    if (!state->timeout_ns && now_ns(qp) >= state->resume_ns &&
        (is_answered ? qp_has_work(qp) && start_directly(qp) : true))
        send_probe(qp);
    if (state->timeout_ns)
        qp_wake(qp, state->timeout_ns);
    else if (qp_has_work(qp))
        qp_wake(qp, MAX(state->resume_ns, now_ns(qp) + PAUSE_NS));
}
