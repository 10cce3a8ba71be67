/* A UD queue pair with its buffers, its completions and its multicast group. */
#include "hw/verbs/handles.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#define GRH_SIZE 40
#define RECEIVE_SIZE (GRH_SIZE + IBWAY_MAD_SIZE)
#define COMPLETIONS_PER_TURN 64
#define SEND_FLAG (UINT64_C(1) << 32) /* in a work request's id; an error carries no opcode */

struct send {
    uint64_t token;
    struct ibway_route to;
    struct handle *handle;
    GList link; /* in `spare` or `waiting`, or in neither while it is posted */
};

struct queue {
    struct port *port;
    uint32_t id;
    bool failed;
    bool polling;
    bool closed; /* while polling, which frees it at the end */

    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    struct loop_watch completions;
    struct loop_timer more;

    uint8_t *buffers; /* the send slots, then the receive slots */
    uint32_t send_slots;
    uint32_t receive_slots;
    struct send *sends;
    GQueue spare;
    GQueue waiting; /* for an address handle */
    struct handles handles;

    bool attached;
    union ibv_gid mgid;
    uint16_t mlid;
    int group_socket;
};

static struct ibway_event event_of(const struct queue *queue, enum ibway_event_type type)
{
    return (struct ibway_event){.type = type, .port = queue->port->id, .qp = queue->id};
}

void queue_fail(struct queue *queue, const char *what, const char *why)
{
    if (queue->failed)
        return;
    queue->failed = true;
    queue->port->verbs->counters.failed_queue_pairs++;
    log_warning("%s: replacing a queue pair: %s: %s", queue->port->name, what, why);
    verbs_postpone(queue->port->verbs, event_of(queue, IBWAY_EVENT_QP_FAILED));
}

static uint8_t *send_buffer(const struct queue *queue, const struct send *send)
{
    return queue->buffers + (send - queue->sends) * IBWAY_MAD_SIZE;
}

static uint8_t *receive_buffer(const struct queue *queue, uint64_t slot)
{
    return queue->buffers + (size_t)queue->send_slots * IBWAY_MAD_SIZE + slot * RECEIVE_SIZE;
}

static void report_send(struct queue *queue, uint64_t token, bool ok)
{
    struct verbs *verbs = queue->port->verbs;
    struct ibway_event event = event_of(queue, IBWAY_EVENT_SENT);

    verbs->counters.packets_sent += ok;
    verbs->counters.failed_sends += !ok;
    event.sent.token = token;
    event.sent.ok = ok;
    verbs_postpone(verbs, event);
}

static void finish_send(struct queue *queue, struct send *send, bool ok)
{
    handle_put(send->handle);
    send->handle = NULL;
    g_queue_push_head_link(&queue->spare, &send->link);
    report_send(queue, send->token, ok);
}

static bool post_send(struct queue *queue, const struct send *send)
{
    struct ibv_sge data = {(uintptr_t)send_buffer(queue, send), IBWAY_MAD_SIZE, queue->mr->lkey};
    struct ibv_send_wr *refused;
    struct ibv_send_wr request = {
        .wr_id = SEND_FLAG | (uint64_t)(send - queue->sends),
        .sg_list = &data,
        .num_sge = 1,
        .opcode = IBV_WR_SEND,
        .send_flags = IBV_SEND_SIGNALED,
        .wr.ud = {send->handle->ah, send->to.qpn, IBWAY_QKEY},
    };
    int error = ibv_post_send(queue->qp, &request, &refused);

    if (error)
        log_info("%s: cannot post a send: %s", queue->port->name, g_strerror(error));
    return !error;
}

/* A send whose handle is still being made does not hold up those behind it. */
static void post_waiting(struct queue *queue)
{
    for (GList *link = queue->waiting.head, *next; link; link = next) {
        struct send *send = IBWAY_OWNER(link, struct send, link);

        next = link->next;
        if (!send->handle)
            send->handle = handles_get(&queue->handles, &send->to);
        if (!send->handle || send->handle->state == HANDLE_MAKING)
            continue;
        g_queue_unlink(&queue->waiting, link);
        if (send->handle->state == HANDLE_FAILED || !post_send(queue, send))
            finish_send(queue, send, false);
    }
}

static void on_handle_made(struct handles *handles)
{
    post_waiting(IBWAY_OWNER(handles, struct queue, handles));
}

void queue_send(struct queue *queue, const struct ibway_action *action)
{
    struct send *send;

    if (queue->failed || !queue->spare.length) {
        report_send(queue, action->send.token, false);
        return;
    }
    send = IBWAY_OWNER(g_queue_pop_head_link(&queue->spare), struct send, link);
    send->token = action->send.token;
    send->to = action->send.to;
    memcpy(send_buffer(queue, send), action->send.bytes, IBWAY_MAD_SIZE);
    g_queue_push_tail_link(&queue->waiting, &send->link);
    post_waiting(queue);
}

static void on_sent(struct queue *queue, const struct ibv_wc *completion)
{
    struct ibv_qp_attr resume = {.qp_state = IBV_QPS_RTS};
    int error;

    finish_send(queue, &queue->sends[(uint32_t)completion->wr_id], !completion->status);
    if (completion->status == IBV_WC_SUCCESS || completion->status == IBV_WC_WR_FLUSH_ERR)
        return;
    log_info("%s: a send failed: %s", queue->port->name, ibv_wc_status_str(completion->status));
    /* A failed send stops only the send queue. Restarting that keeps the QPN that peers know. */
    error = ibv_modify_qp(queue->qp, &resume, IBV_QP_STATE);
    if (error)
        queue_fail(queue, "cannot resume sending", g_strerror(error));
}

/* Returns 0 or an errno. */
static int post_receive(struct queue *queue, uint64_t slot)
{
    struct ibv_sge data = {(uintptr_t)receive_buffer(queue, slot), RECEIVE_SIZE, queue->mr->lkey};
    struct ibv_recv_wr *refused, request = {.wr_id = slot, .sg_list = &data, .num_sge = 1};

    return ibv_post_recv(queue->qp, &request, &refused);
}

/* RoCE over IPv4 leaves its 20-byte header in the second half of the GRH's place. */
static struct ibway_gid source_of(const struct port *port, const uint8_t grh[GRH_SIZE])
{
    struct ibway_gid gid = {.raw = {[10] = 0xff, [11] = 0xff}};

    if (port->info.ethernet && grh[0] >> 4 != 6 && grh[20] >> 4 == 4)
        memcpy(gid.raw + 12, grh + 32, 4);
    else
        memcpy(gid.raw, grh + 8, sizeof(gid.raw));
    return gid;
}

static void deliver_packet(struct queue *queue, const struct ibv_wc *completion)
{
    struct verbs *verbs = queue->port->verbs;
    const uint8_t *grh = receive_buffer(queue, completion->wr_id);
    struct ibway_event event = event_of(queue, IBWAY_EVENT_PACKET);

    event.packet = (struct ibway_packet){
        .bytes = grh + GRH_SIZE,
        .size = CLAMP(completion->byte_len, GRH_SIZE, RECEIVE_SIZE) - GRH_SIZE,
        .qpn = completion->src_qp,
    };
    if (completion->wc_flags & IBV_WC_GRH)
        event.packet.sgid = source_of(queue->port, grh);
    if (!queue->port->info.ethernet) {
        event.packet.slid = completion->slid;
        event.packet.sl = completion->sl;
        event.packet.path_bits = completion->dlid_path_bits & ((1U << queue->port->info.lmc) - 1);
    }
    verbs->counters.packets_received++;
    verbs->deliver(verbs->context, &event);
}

static void on_received(struct queue *queue, const struct ibv_wc *completion)
{
    int error;

    if (completion->status == IBV_WC_WR_FLUSH_ERR) {
        queue_fail(queue, "a receive failed", ibv_wc_status_str(completion->status));
        return;
    }
    if (completion->status == IBV_WC_SUCCESS)
        deliver_packet(queue, completion);
    error = post_receive(queue, completion->wr_id);
    if (error)
        queue_fail(queue, "cannot post a receive", g_strerror(error));
}

static void destroy(struct queue *queue);

/* One batch a turn, so that a storm of multicasts leaves time for the clients. */
static void poll_completions(struct loop_timer *timer)
{
    struct queue *queue = IBWAY_OWNER(timer, struct queue, more);
    struct ibv_wc completions[COMPLETIONS_PER_TURN];
    int count = ibv_poll_cq(queue->cq, COMPLETIONS_PER_TURN, completions);

    if (count < 0)
        queue_fail(queue, "cannot poll for completions", g_strerror(EIO));
    queue->polling = true;
    for (int i = 0; i < count && !queue->closed; i++) {
        if (completions[i].wr_id & SEND_FLAG)
            on_sent(queue, &completions[i]);
        else
            on_received(queue, &completions[i]);
    }
    queue->polling = false;
    if (queue->closed) {
        destroy(queue);
        return;
    }
    post_waiting(queue);
    if (count == COMPLETIONS_PER_TURN)
        loop_timer_set(queue->port->verbs->loop, timer, 0);
}

static void on_completions(struct loop_watch *watch, uint32_t events)
{
    struct queue *queue = IBWAY_OWNER(watch, struct queue, completions);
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
        loop_watch_remove(queue->port->verbs->loop, watch);
        queue_fail(queue, "cannot wait for completions", g_strerror(error));
        return;
    }
    poll_completions(&queue->more);
}

static void detach(struct queue *queue)
{
    if (queue->attached)
        ibv_detach_mcast(queue->qp, &queue->mgid, queue->mlid);
    queue->attached = false;
}

/* With no SA to join at, it is an IP socket's membership that opens the interface and switches. */
static bool join_on_ethernet(struct queue *queue)
{
    struct ipv6_mreq group = {.ipv6mr_interface = queue->port->ifindex};

    if (queue->group_socket >= 0)
        close(queue->group_socket);
    memcpy(&group.ipv6mr_multiaddr, queue->mgid.raw, sizeof(queue->mgid.raw));
    queue->group_socket = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return queue->group_socket >= 0 &&
           !setsockopt(queue->group_socket, IPPROTO_IPV6, IPV6_JOIN_GROUP, &group, sizeof(group));
}

void queue_attach(struct queue *queue, const struct ibway_gid *mgid, uint16_t mlid)
{
    int error = 0;

    if (queue->mlid != mlid || memcmp(queue->mgid.raw, mgid->raw, sizeof(mgid->raw)) != 0)
        detach(queue);
    memcpy(queue->mgid.raw, mgid->raw, sizeof(mgid->raw));
    queue->mlid = mlid;
    if (!queue->attached)
        error = ibv_attach_mcast(queue->qp, &queue->mgid, mlid);
    queue->attached = !error;
    if (!error && queue->port->info.ethernet && !join_on_ethernet(queue))
        error = errno;
    if (error)
        queue_fail(queue, "cannot attach to the multicast group", g_strerror(error));
}

/* The steps of opening each return 0 or an errno. */
static int make_buffers(struct queue *queue, const struct ibway_action *action)
{
    struct device *device = queue->port->device;
    uint32_t most = (uint32_t)MAX(device->max_work_requests, 1);
    size_t size;

    queue->send_slots = CLAMP(action->open.send_slots, 1, most);
    queue->receive_slots = CLAMP(action->open.receive_slots, 1, most);
    queue->sends = g_new0(struct send, queue->send_slots);
    for (uint32_t i = 0; i < queue->send_slots; i++)
        g_queue_push_tail_link(&queue->spare, &queue->sends[i].link);
    size = (size_t)queue->send_slots * IBWAY_MAD_SIZE + (size_t)queue->receive_slots * RECEIVE_SIZE;
    queue->buffers = g_malloc0(size);

    if (!device->pd)
        device->pd = ibv_alloc_pd(device->context);
    if (device->pd)
        queue->mr = ibv_reg_mr(device->pd, queue->buffers, size, IBV_ACCESS_LOCAL_WRITE);
    return queue->mr ? 0 : verbs_errno();
}

static int make_completion_queue(struct queue *queue,
                                 const struct ibway_action *action G_GNUC_UNUSED)
{
    struct ibv_context *context = queue->port->device->context;
    int size = (int)(queue->send_slots + queue->receive_slots);

    queue->channel = ibv_create_comp_channel(context);
    if (!queue->channel)
        return verbs_errno();
    queue->cq = ibv_create_cq(context, size, queue, queue->channel, 0);
    if (!queue->cq || !verbs_watch(queue->port->verbs, &queue->completions, queue->channel->fd))
        return verbs_errno();
    return ibv_req_notify_cq(queue->cq, 0);
}

static int make_queue_pair(struct queue *queue, const struct ibway_action *action G_GNUC_UNUSED)
{
    struct ibv_qp_init_attr attributes = {
        .qp_context = queue,
        .send_cq = queue->cq,
        .recv_cq = queue->cq,
        .cap = {queue->send_slots, queue->receive_slots, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_UD,
    };

    queue->qp = ibv_create_qp(queue->port->device->pd, &attributes);
    return queue->qp ? 0 : verbs_errno();
}

static int set_keys(struct queue *queue, const struct ibway_action *action)
{
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_INIT,
        .qkey = IBWAY_QKEY,
        .pkey_index = action->open.pkey_index,
        .port_num = queue->port->info.number,
    };

    return ibv_modify_qp(queue->qp, &attributes,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
}

static int make_ready(struct queue *queue, const struct ibway_action *action G_GNUC_UNUSED)
{
    struct ibv_qp_attr receiving = {.qp_state = IBV_QPS_RTR}, sending = {.qp_state = IBV_QPS_RTS};
    int error = ibv_modify_qp(queue->qp, &receiving, IBV_QP_STATE);

    if (!error)
        error = ibv_modify_qp(queue->qp, &sending, IBV_QP_STATE | IBV_QP_SQ_PSN);
    for (uint32_t slot = 0; !error && slot < queue->receive_slots; slot++)
        error = post_receive(queue, slot);
    return error;
}

static const struct step {
    int (*take)(struct queue *queue, const struct ibway_action *action);
    const char *what;
    const char *if_forbidden;
} steps[] = {
    {make_buffers, "register buffers"},
    {make_completion_queue, "make a completion queue"},
    {make_queue_pair, "make a queue pair"},
    {set_keys, "set the partition and the Q_Key",
     "; Q_Key 0x80010000 is privileged: run as root, or with CAP_NET_RAW"},
    {make_ready, "start a queue pair"},
};

static void report_unopened(struct queue *queue, const struct step *step, int error)
{
    struct port *port = queue->port;

    if (error != port->queue_error)
        log_error("%s: cannot %s: %s%s", port->name, step->what, g_strerror(error),
                  error == EPERM && step->if_forbidden ? step->if_forbidden : verbs_advice(error));
    port->queue_error = error;
    port->verbs->counters.failed_queue_pairs++;
    verbs_postpone(port->verbs, event_of(queue, IBWAY_EVENT_QP_FAILED));
}

void queue_open(struct port *port, const struct ibway_action *action)
{
    struct queue *queue = g_new0(struct queue, 1);
    struct ibway_event opened;

    queue->port = queue->handles.port = port;
    queue->id = action->qp;
    queue->completions.ready = on_completions;
    queue->more.fire = poll_completions;
    queue->handles.made = on_handle_made;
    queue->group_socket = -1;
    for (const struct step *step = steps; step < steps + G_N_ELEMENTS(steps); step++) {
        int error = step->take(queue, action);

        if (error) {
            report_unopened(queue, step, error);
            destroy(queue);
            return;
        }
    }
    port->queue_error = 0;
    port->verbs->counters.queue_pairs++;
    g_hash_table_insert(port->verbs->queues, GUINT_TO_POINTER(queue->id), queue);
    log_info("%s: opened queue pair 0x%x on partition 0x%04x", port->name, queue->qp->qp_num,
             action->open.pkey);
    opened = event_of(queue, IBWAY_EVENT_QP_OPENED);
    opened.qpn = queue->qp->qp_num;
    verbs_postpone(port->verbs, opened);
}

/* The queue pair goes first. That ends its sends, so their handles and buffers are then free. */
static void destroy(struct queue *queue)
{
    struct loop *loop = queue->port->verbs->loop;

    loop_watch_remove(loop, &queue->completions);
    loop_timer_set(loop, &queue->more, IBWAY_NEVER);
    detach(queue);
    if (queue->group_socket >= 0)
        close(queue->group_socket);
    if (queue->qp)
        ibv_destroy_qp(queue->qp);
    handles_clear(&queue->handles);
    if (queue->cq)
        ibv_destroy_cq(queue->cq);
    if (queue->channel)
        ibv_destroy_comp_channel(queue->channel);
    if (queue->mr)
        ibv_dereg_mr(queue->mr);
    g_free(queue->buffers);
    g_free(queue->sends);
    g_free(queue);
}

void queue_close(struct queue *queue)
{
    struct verbs *verbs = queue->port->verbs;

    g_hash_table_remove(verbs->queues, GUINT_TO_POINTER(queue->id));
    verbs->counters.queue_pairs--;
    queue->closed = true;
    if (!queue->polling)
        destroy(queue);
}

void queues_close(struct port *port)
{
    g_autoptr(GList) queues = g_hash_table_get_values(port->verbs->queues);

    for (const GList *link = queues; link; link = link->next) {
        struct queue *queue = link->data;

        if (queue->port == port)
            queue_close(queue);
    }
}
