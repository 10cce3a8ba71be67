/* A UD queue pair: its sends, its receives and their completions. */
#include "hw/rdma/queue.h"

#include "hw/rdma/handles.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#define GRH_SIZE 40
#define RECEIVE_SIZE (GRH_SIZE + IBWAY_MAD_SIZE)
#define COMPLETIONS_PER_TURN 64
#define SEND_FLAG (UINT64_C(1) << 32) /* in a work request's id; an error carries no opcode */
#define PRIVILEGED_QKEY (1U << 31)

struct send {
    uint64_t token;
    struct ibv_ah_attr address;
    uint32_t qpn;
    bool posted;
    struct handle *handle;
    GList link; /* in `spare` or `waiting`, or in neither while it is posted */
};

/* A send for which there is no slot yet. */
struct backlogged {
    struct send send;
    uint8_t bytes[IBWAY_MAD_SIZE];
};

struct rdma_queue {
    struct rdma_port *port;
    struct loop *loop;
    struct rdma_queue_config config;
    bool failed;
    bool flushing;
    bool polling;
    bool closed; /* while polling, which frees it at the end */

    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    struct loop_watch completions;
    struct loop_timer more;
    struct loop_task handle_made;

    uint8_t *buffers; /* the send slots, then the receive slots */
    struct send *sends;
    GQueue spare;
    GQueue waiting; /* for an address handle */
    GQueue backlog;
    struct handles handles;

    bool attached;
    union ibv_gid mgid;
    uint16_t mlid;
    int group_socket;
};

void rdma_queue_fail(struct rdma_queue *queue, const char *what, const char *why)
{
    if (!queue->failed && queue->config.calls->failed)
        queue->config.calls->failed(queue->config.owner, what, why);
    queue->failed = true;
}

uint32_t rdma_queue_qpn(const struct rdma_queue *queue)
{
    return queue->qp->qp_num;
}

static uint8_t *send_buffer(const struct rdma_queue *queue, const struct send *send)
{
    return queue->buffers + (send - queue->sends) * IBWAY_MAD_SIZE;
}

static uint8_t *receive_buffer(const struct rdma_queue *queue, uint64_t slot)
{
    return queue->buffers + (size_t)queue->config.send_slots * IBWAY_MAD_SIZE + slot * RECEIVE_SIZE;
}

static void report_send(struct rdma_queue *queue, uint64_t token, const char *what, const char *why)
{
    if (queue->config.calls->sent)
        queue->config.calls->sent(queue->config.owner, token, what, why);
}

static void finish_send(struct rdma_queue *queue, struct send *send, const char *what,
                        const char *why)
{
    handle_put(g_steal_pointer(&send->handle));
    send->posted = false;
    g_queue_push_head_link(&queue->spare, &send->link);
    report_send(queue, send->token, what, why);
}

static void post_send(struct rdma_queue *queue, struct send *send)
{
    struct ibv_sge data = {(uintptr_t)send_buffer(queue, send), IBWAY_MAD_SIZE, queue->mr->lkey};
    struct ibv_send_wr *refused;
    struct ibv_send_wr request = {
        .wr_id = SEND_FLAG | (uint64_t)(send - queue->sends),
        .sg_list = &data,
        .num_sge = 1,
        .opcode = IBV_WR_SEND,
        .send_flags = IBV_SEND_SIGNALED,
        .wr.ud = {send->handle->ah, send->qpn, queue->config.qkey},
    };
    int error = ibv_post_send(queue->qp, &request, &refused);

    send->posted = !error;
    if (error)
        finish_send(queue, send, "cannot post a send", g_strerror(error));
}

static void take_slot(struct rdma_queue *queue, const struct send *wanted, const uint8_t *bytes)
{
    struct send *send = IBWAY_OWNER(g_queue_pop_head_link(&queue->spare), struct send, link);

    *send = *wanted;
    memcpy(send_buffer(queue, send), bytes, IBWAY_MAD_SIZE);
    g_queue_push_tail_link(&queue->waiting, &send->link);
}

/* A send whose handle is still being made does not hold up those behind it. */
static void post_waiting(struct rdma_queue *queue)
{
    do {
        while (queue->spare.length && queue->backlog.length) {
            g_autofree struct backlogged *next = g_queue_pop_head(&queue->backlog);

            take_slot(queue, &next->send, next->bytes);
        }
        for (GList *link = queue->waiting.head, *next; link; link = next) {
            struct send *send = IBWAY_OWNER(link, struct send, link);

            next = link->next;
            if (!send->handle)
                send->handle = handles_get(&queue->handles, &send->address);
            if (!send->handle || send->handle->state == HANDLE_MAKING)
                continue;
            g_queue_unlink(&queue->waiting, link);
            if (send->handle->state == HANDLE_READY)
                post_send(queue, send);
            else
                finish_send(queue, send, "cannot make an address handle",
                            g_strerror(send->handle->error));
        }
    } while (queue->spare.length && queue->backlog.length);
}

static void on_handle_made(struct loop_task *task)
{
    post_waiting(IBWAY_OWNER(task, struct rdma_queue, handle_made));
}

void rdma_queue_send(struct rdma_queue *queue, const struct ibv_ah_attr *address, uint32_t qpn,
                     const uint8_t bytes[IBWAY_MAD_SIZE], uint64_t token)
{
    struct backlogged next = {{token, *address, qpn}};

    if (queue->failed) {
        report_send(queue, token, "cannot send", "the queue pair has failed");
    } else if (queue->spare.length && !queue->backlog.length) {
        take_slot(queue, &next.send, bytes);
        post_waiting(queue);
    } else if (queue->backlog.length < queue->config.backlog) {
        memcpy(next.bytes, bytes, sizeof(next.bytes));
        g_queue_push_tail(&queue->backlog, g_memdup2(&next, sizeof(next)));
    } else {
        report_send(queue, token, "cannot send", "the send queue is full");
    }
}

/*
 * A failed send stops only the send queue, in the SQE state. Restarting that keeps the QPN that
 * peers know. The adapter entered SQE on its own, so the driver must be told where it starts from.
 */
static void resume_sending(struct rdma_queue *queue)
{
    struct ibv_qp_attr resume = {.qp_state = IBV_QPS_RTS, .cur_qp_state = IBV_QPS_SQE};
    struct ibv_qp_init_attr unused;
    struct ibv_qp_attr now;
    int error = ibv_query_qp(queue->qp, &now, IBV_QP_STATE, &unused);

    if (!error && now.qp_state == IBV_QPS_SQE)
        error = ibv_modify_qp(queue->qp, &resume, IBV_QP_STATE | IBV_QP_CUR_STATE);
    if (error || now.qp_state == IBV_QPS_ERR)
        rdma_queue_fail(queue, "cannot resume sending", g_strerror(error ? error : EIO));
}

static void on_sent(struct rdma_queue *queue, const struct ibv_wc *completion)
{
    finish_send(queue, &queue->sends[(uint32_t)completion->wr_id],
                completion->status ? "a send failed" : NULL, ibv_wc_status_str(completion->status));
    if (completion->status != IBV_WC_SUCCESS && completion->status != IBV_WC_WR_FLUSH_ERR)
        resume_sending(queue);
}

/* Returns 0 or an errno. */
static int post_receive(struct rdma_queue *queue, uint64_t slot)
{
    uint8_t *buffer = receive_buffer(queue, slot);
    struct ibv_sge data = {(uintptr_t)buffer, RECEIVE_SIZE, queue->mr->lkey};
    struct ibv_recv_wr *refused, request = {.wr_id = slot, .sg_list = &data, .num_sge = 1};

    /* Some adapters leave the first half alone for IPv4, where an old header would mislead us. */
    buffer[0] = 0;
    return ibv_post_recv(queue->qp, &request, &refused);
}

static void pass_packet(struct rdma_queue *queue, const struct ibv_wc *completion)
{
    const uint8_t *grh = receive_buffer(queue, completion->wr_id);
    struct ibway_packet packet = {
        .bytes = grh + GRH_SIZE,
        .size = CLAMP(completion->byte_len, GRH_SIZE, RECEIVE_SIZE) - GRH_SIZE,
        .qpn = completion->src_qp,
    };

    /* RoCE over IPv4 has only an IP header, which ends where the GRH would. */
    if (queue->port->now.info.ethernet && grh[0] >> 4 != 6) {
        packet.sgid.raw[10] = packet.sgid.raw[11] = 0xff;
        memcpy(packet.sgid.raw + 12, grh + GRH_SIZE - 8, 4);
    } else if (completion->wc_flags & IBV_WC_GRH) {
        memcpy(packet.sgid.raw, grh + 8, sizeof(packet.sgid.raw));
    }
    rdma_port_set_sender(queue->port, &packet, completion->slid, completion->sl,
                         completion->dlid_path_bits);
    queue->config.calls->received(queue->config.owner, &packet);
}

static void on_received(struct rdma_queue *queue, const struct ibv_wc *completion)
{
    int error;

    if (completion->status == IBV_WC_WR_FLUSH_ERR) {
        rdma_queue_fail(queue, "a receive failed", ibv_wc_status_str(completion->status));
        return;
    }
    if (completion->status == IBV_WC_SUCCESS && !queue->flushing)
        pass_packet(queue, completion);
    error = queue->closed ? 0 : post_receive(queue, completion->wr_id);
    if (error)
        rdma_queue_fail(queue, "cannot post a receive", g_strerror(error));
}

/*
 * One batch a turn, so that a storm of datagrams leaves time for the rest of the program. False if
 * a callback has closed the queue, which is then gone.
 */
static bool poll_batch(struct rdma_queue *queue)
{
    struct ibv_wc completions[COMPLETIONS_PER_TURN];
    int count = ibv_poll_cq(queue->cq, COMPLETIONS_PER_TURN, completions);

    if (count < 0)
        rdma_queue_fail(queue, "cannot poll for completions", g_strerror(EIO));
    queue->polling = true;
    for (int i = 0; i < count && !queue->closed; i++) {
        if (completions[i].wr_id & SEND_FLAG)
            on_sent(queue, &completions[i]);
        else
            on_received(queue, &completions[i]);
    }
    queue->polling = false;
    if (queue->closed) {
        rdma_queue_close(queue);
        return false;
    }
    post_waiting(queue);
    if (count == COMPLETIONS_PER_TURN)
        loop_timer_set(queue->loop, &queue->more, 0);
    return true;
}

static void poll_completions(struct loop_timer *timer)
{
    poll_batch(IBWAY_OWNER(timer, struct rdma_queue, more));
}

static void on_completions(struct loop_watch *watch, uint32_t events)
{
    struct rdma_queue *queue = IBWAY_OWNER(watch, struct rdma_queue, completions);
    struct ibv_cq *cq;
    void *context;
    int error;

    if (ibv_get_cq_event(queue->channel, &cq, &context) == 0) {
        ibv_ack_cq_events(cq, 1);
        error = ibv_req_notify_cq(cq, 0);
    } else if (events & (EPOLLHUP | EPOLLERR)) {
        error = EIO;
    } else {
        error = errno == EAGAIN || errno == EINTR ? 0 : errno;
    }
    if (error) {
        loop_watch_remove(queue->loop, watch);
        rdma_queue_fail(queue, "cannot wait for completions", g_strerror(error));
        return;
    }
    poll_batch(queue);
}

void rdma_queue_flush(struct rdma_queue *queue, uint64_t patience_ns)
{
    uint64_t until_ns = loop_refresh_now(queue->loop) + patience_ns;

    queue->flushing = true;
    while (queue->spare.length < queue->config.send_slots &&
           loop_refresh_now(queue->loop) < until_ns) {
        g_usleep(100);
        if (!poll_batch(queue))
            return;
    }
    queue->flushing = false;
}

static void detach(struct rdma_queue *queue)
{
    if (queue->attached)
        ibv_detach_mcast(queue->qp, &queue->mgid, queue->mlid);
    queue->attached = false;
}

/* With no SA to join at, it is an IP socket's membership that opens the interface and switches. */
static bool join_on_ethernet(struct rdma_queue *queue)
{
    struct ipv6_mreq group = {.ipv6mr_interface = queue->port->now.ifindex};

    if (queue->group_socket >= 0)
        close(queue->group_socket);
    memcpy(&group.ipv6mr_multiaddr, queue->mgid.raw, sizeof(queue->mgid.raw));
    queue->group_socket = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return queue->group_socket >= 0 &&
           !setsockopt(queue->group_socket, IPPROTO_IPV6, IPV6_JOIN_GROUP, &group, sizeof(group));
}

void rdma_queue_attach(struct rdma_queue *queue, const struct ibway_gid *mgid, uint16_t mlid)
{
    int error = 0;

    if (queue->mlid != mlid || memcmp(queue->mgid.raw, mgid->raw, sizeof(mgid->raw)) != 0)
        detach(queue);
    memcpy(queue->mgid.raw, mgid->raw, sizeof(mgid->raw));
    queue->mlid = mlid;
    if (!queue->attached)
        error = ibv_attach_mcast(queue->qp, &queue->mgid, mlid);
    queue->attached = !error;
    if (!error && queue->port->now.info.ethernet && !join_on_ethernet(queue))
        error = errno;
    if (error)
        rdma_queue_fail(queue, "cannot attach to the multicast group", g_strerror(error));
}

/* The steps of opening each return 0 or an errno. */
static int make_buffers(struct rdma_queue *queue)
{
    struct rdma_device *device = queue->port->device;
    struct rdma_queue_config *config = &queue->config;
    uint32_t most = (uint32_t)MAX(device->limits.max_qp_wr, 1);
    size_t size;

    config->send_slots = CLAMP(config->send_slots, 1, most);
    config->receive_slots = CLAMP(config->receive_slots, 1, most);
    queue->sends = g_new0(struct send, config->send_slots);
    for (uint32_t i = 0; i < config->send_slots; i++)
        g_queue_push_tail_link(&queue->spare, &queue->sends[i].link);
    size =
        (size_t)config->send_slots * IBWAY_MAD_SIZE + (size_t)config->receive_slots * RECEIVE_SIZE;
    queue->buffers = g_malloc0(size);

    if (!device->pd)
        device->pd = ibv_alloc_pd(device->context);
    if (device->pd)
        queue->mr = ibv_reg_mr(device->pd, queue->buffers, size, IBV_ACCESS_LOCAL_WRITE);
    return queue->mr ? 0 : rdma_errno();
}

static int make_completion_queue(struct rdma_queue *queue)
{
    struct ibv_context *context = queue->port->device->context;
    int size = (int)(queue->config.send_slots + queue->config.receive_slots);

    queue->channel = ibv_create_comp_channel(context);
    if (!queue->channel)
        return rdma_errno();
    queue->cq = ibv_create_cq(context, size, queue, queue->channel, 0);
    if (!queue->cq || !loop_watch_input(queue->loop, &queue->completions, queue->channel->fd))
        return rdma_errno();
    return ibv_req_notify_cq(queue->cq, 0);
}

static int make_queue_pair(struct rdma_queue *queue)
{
    struct ibv_qp_init_attr attributes = {
        .qp_context = queue,
        .send_cq = queue->cq,
        .recv_cq = queue->cq,
        .cap = {queue->config.send_slots, queue->config.receive_slots, 1, 1},
        .qp_type = IBV_QPT_UD,
    };

    queue->qp = ibv_create_qp(queue->port->device->pd, &attributes);
    return queue->qp ? 0 : rdma_errno();
}

static int set_keys(struct rdma_queue *queue)
{
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_INIT,
        .qkey = queue->config.qkey,
        .pkey_index = queue->config.pkey_index,
        .port_num = queue->port->now.info.number,
    };

    return ibv_modify_qp(queue->qp, &attributes,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
}

static int make_ready(struct rdma_queue *queue)
{
    struct ibv_qp_attr receiving = {.qp_state = IBV_QPS_RTR}, sending = {.qp_state = IBV_QPS_RTS};
    int error = ibv_modify_qp(queue->qp, &receiving, IBV_QP_STATE);

    if (!error)
        error = ibv_modify_qp(queue->qp, &sending, IBV_QP_STATE | IBV_QP_SQ_PSN);
    for (uint32_t slot = 0; !error && slot < queue->config.receive_slots; slot++)
        error = post_receive(queue, slot);
    return error;
}

static const struct step {
    int (*take)(struct rdma_queue *queue);
    const char *what;
} steps[] = {
    {make_buffers, "register buffers"},     {make_completion_queue, "make a completion queue"},
    {make_queue_pair, "make a queue pair"}, {set_keys, "set the partition and the Q_Key"},
    {make_ready, "start a queue pair"},
};

static void explain(const struct rdma_queue *queue, const struct step *step, int cause,
                    GError **error)
{
    if (cause == EPERM && step->take == set_keys && queue->config.qkey & PRIVILEGED_QKEY)
        g_set_error(error, RDMA_ERROR, cause,
                    "cannot %s: %s; Q_Key 0x%08x is privileged: run as root, or with CAP_NET_RAW",
                    step->what, g_strerror(cause), queue->config.qkey);
    else
        g_set_error(error, RDMA_ERROR, cause, "cannot %s: %s%s", step->what, g_strerror(cause),
                    rdma_advice(cause));
}

struct rdma_queue *rdma_queue_open(struct rdma_port *port, const struct rdma_queue_config *config,
                                   GError **error)
{
    struct rdma_queue *queue = g_new(struct rdma_queue, 1);

    *queue = (struct rdma_queue){
        .port = port,
        .loop = port->device->shared->loop,
        .config = *config,
        .completions.ready = on_completions,
        .more.fire = poll_completions,
        .handle_made.run = on_handle_made,
        .handles = {port, &queue->handle_made},
        .group_socket = -1,
    };
    for (const struct step *step = steps; step < steps + G_N_ELEMENTS(steps); step++) {
        int cause = step->take(queue);

        if (cause) {
            explain(queue, step, cause, error);
            rdma_queue_close(queue);
            return NULL;
        }
    }
    return queue;
}

/* The index cannot change in RTS, so the queue pair goes through RESET, which empties it. */
void rdma_queue_set_pkey_index(struct rdma_queue *queue, uint16_t pkey_index)
{
    struct ibv_wc stale;
    int error;

    g_assert(!queue->polling);
    if (pkey_index == queue->config.pkey_index)
        return;
    queue->config.pkey_index = pkey_index;
    error =
        ibv_modify_qp(queue->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE);
    while (!error && ibv_poll_cq(queue->cq, 1, &stale) > 0)
        continue;
    for (uint32_t i = 0; !error && i < queue->config.send_slots; i++)
        if (queue->sends[i].posted)
            finish_send(queue, &queue->sends[i], "a send failed", "its partition has moved");
    if (error || (error = set_keys(queue)) || (error = make_ready(queue)))
        rdma_queue_fail(queue, "cannot change the partition", g_strerror(error));
    post_waiting(queue);
}

/* The queue pair goes first. That ends its sends, so their handles and buffers are then free. */
void rdma_queue_close(struct rdma_queue *queue)
{
    queue->closed = true;
    if (queue->polling)
        return;
    loop_watch_remove(queue->loop, &queue->completions);
    loop_timer_set(queue->loop, &queue->more, IBWAY_NEVER);
    loop_cancel(&queue->handle_made);
    detach(queue);
    if (queue->group_socket >= 0)
        close(queue->group_socket);
    g_clear_pointer(&queue->qp, ibv_destroy_qp);
    handles_clear(&queue->handles);
    g_clear_pointer(&queue->cq, ibv_destroy_cq);
    g_clear_pointer(&queue->channel, ibv_destroy_comp_channel);
    g_clear_pointer(&queue->mr, ibv_dereg_mr);
    g_queue_clear_full(&queue->backlog, g_free);
    g_free(queue->buffers);
    g_free(queue->sends);
    g_free(queue);
}
