/* The default transport: a UD queue pair of the agent's own, which needs no privilege. */
#include "hw/connect/internal.h"

#include <errno.h>
#include <string.h>

#define QKEY 0x1b3a7c30 /* without the top bit, which makes a Q_Key privileged */
#define GRH_SIZE 40
#define SLOT_SIZE (GRH_SIZE + IBWAY_MAD_SIZE)
#define SEND_SLOTS 64
#define RECEIVE_SLOTS 1024
#define MAX_WAITING 65536
#define BATCH 64
/* On Ethernet a handle holds the neighbour's MAC address, which can change unannounced. */
#define HANDLE_LIFE_NS (30 * IBWAY_SECOND)
#define CLOSING_WAIT_US 200000

/* It keeps the address handle of its last send, for the next one to the same peer. */
struct send_slot {
    bool posted;
    struct ibv_ah *ah;
    struct ibv_ah_attr route;
    uint64_t made_ns;
};

struct datagrams {
    struct transport transport;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    struct loop_watch completions;
    struct loop_timer more;
    bool closing;
    unsigned posted;
    GQueue waiting; /* struct ibway_cm_send, while every slot is taken */
    struct send_slot sends[SEND_SLOTS];
    uint8_t buffers[SEND_SLOTS + RECEIVE_SLOTS][SLOT_SIZE]; /* by work request ID, sends first */
};

static bool serves(const struct ibway_agent *agent, const struct send_slot *slot,
                   const struct ibv_ah_attr *route)
{
    const struct ibv_ah_attr *own = &slot->route;

    return slot->ah && slot->made_ns >= agent->port_read_ns &&
           loop_now(agent->loop) - slot->made_ns < HANDLE_LIFE_NS && own->dlid == route->dlid &&
           own->sl == route->sl && own->src_path_bits == route->src_path_bits &&
           own->grh.sgid_index == route->grh.sgid_index &&
           own->grh.traffic_class == route->grh.traffic_class &&
           !memcmp(own->grh.dgid.raw, route->grh.dgid.raw, sizeof(own->grh.dgid.raw));
}

/* There must be a free slot. NULL if the handle cannot be made. */
static struct send_slot *slot_for(struct datagrams *datagrams, struct ibv_ah_attr route)
{
    const struct ibway_agent *agent = datagrams->transport.agent;
    struct send_slot *oldest = NULL;

    for (struct send_slot *slot = datagrams->sends; slot < datagrams->sends + SEND_SLOTS; slot++) {
        if (slot->posted)
            continue;
        if (serves(agent, slot, &route))
            return slot;
        if (!oldest || slot->made_ns < oldest->made_ns)
            oldest = slot;
    }
    g_assert(oldest);
    if (oldest->ah)
        ibv_destroy_ah(oldest->ah);
    oldest->route = route;
    oldest->made_ns = loop_now(agent->loop);
    oldest->ah = ibv_create_ah(datagrams->pd, &route);
    return oldest->ah ? oldest : NULL;
}

/* Whatever fails here is a loss, which the CM's retries make good. */
static void post_send(struct datagrams *datagrams, const struct ibway_cm_send *send)
{
    struct send_slot *slot =
        slot_for(datagrams, agent_ah_attributes(datagrams->transport.agent, &send->route));

    if (!slot)
        return;

    uint64_t id = (uint64_t)(slot - datagrams->sends);
    struct ibv_sge data = {(uintptr_t)datagrams->buffers[id], IBWAY_MAD_SIZE, datagrams->mr->lkey};
    struct ibv_send_wr *refused, request = {.wr_id = id,
                                            .sg_list = &data,
                                            .num_sge = 1,
                                            .opcode = IBV_WR_SEND,
                                            .wr.ud = {slot->ah, send->route.to.qpn, QKEY}};

    memcpy(datagrams->buffers[id], send->bytes, IBWAY_MAD_SIZE);
    slot->posted = !ibv_post_send(datagrams->qp, &request, &refused);
    datagrams->posted += slot->posted;
}

static void send_datagram(struct transport *transport, const struct ibway_cm_send *send)
{
    struct datagrams *datagrams = (struct datagrams *)transport;

    if (datagrams->posted < SEND_SLOTS && !datagrams->waiting.length)
        post_send(datagrams, send);
    else if (datagrams->waiting.length < MAX_WAITING)
        g_queue_push_tail(&datagrams->waiting, g_memdup2(send, sizeof(*send)));
}

static void on_sent(struct datagrams *datagrams, const struct ibv_wc *completion)
{
    datagrams->sends[completion->wr_id].posted = false;
    datagrams->posted--;
    /* A failed send stops the send queue. */
    if (completion->status && completion->status != IBV_WC_WR_FLUSH_ERR)
        ibv_modify_qp(datagrams->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS}, IBV_QP_STATE);
    while (datagrams->posted < SEND_SLOTS && datagrams->waiting.length) {
        g_autofree struct ibway_cm_send *send = g_queue_pop_head(&datagrams->waiting);

        post_send(datagrams, send);
    }
}

static int post_receive(struct datagrams *datagrams, uint64_t id)
{
    struct ibv_sge data = {(uintptr_t)datagrams->buffers[id], SLOT_SIZE, datagrams->mr->lkey};
    struct ibv_recv_wr *refused, request = {.wr_id = id, .sg_list = &data, .num_sge = 1};

    return ibv_post_recv(datagrams->qp, &request, &refused);
}

static void on_received(struct datagrams *datagrams, const struct ibv_wc *completion)
{
    struct ibway_agent *agent = datagrams->transport.agent;
    const uint8_t *grh = datagrams->buffers[completion->wr_id];
    struct ibway_packet packet = {
        .bytes = grh + GRH_SIZE,
        .size = CLAMP(completion->byte_len, GRH_SIZE, SLOT_SIZE) - GRH_SIZE,
        .qpn = completion->src_qp,
    };

    if (!agent->port.ethernet) {
        packet.slid = completion->slid;
        packet.sl = completion->sl;
        packet.path_bits = completion->dlid_path_bits & ((1U << agent->port.lmc) - 1);
    }
    /* RoCE over IPv4 has only an IP header, which ends where the GRH would. */
    if (agent->port.ethernet && grh[0] >> 4 != 6) {
        packet.sgid.raw[10] = packet.sgid.raw[11] = 0xff;
        memcpy(packet.sgid.raw + 12, grh + GRH_SIZE - 8, 4);
    } else if (completion->wc_flags & IBV_WC_GRH) {
        memcpy(packet.sgid.raw, grh + 8, sizeof(packet.sgid.raw));
    }
    if (!completion->status)
        agent_receive(agent, agent->pkey_index, packet);
    /* Some adapters leave the first half alone for IPv4, where an old header would mislead us. */
    datagrams->buffers[completion->wr_id][0] = 0;
    if (completion->status != IBV_WC_WR_FLUSH_ERR)
        post_receive(datagrams, completion->wr_id);
}

/* One batch a turn, so that a flood leaves time for the consumer. */
static void poll_batch(struct loop_timer *timer)
{
    struct datagrams *datagrams = IBWAY_OWNER(timer, struct datagrams, more);
    struct ibv_wc completions[BATCH];
    int count = ibv_poll_cq(datagrams->cq, BATCH, completions);

    for (int i = 0; i < count; i++) {
        if (completions[i].wr_id < SEND_SLOTS)
            on_sent(datagrams, &completions[i]);
        else if (!datagrams->closing)
            on_received(datagrams, &completions[i]);
    }
    if (count == BATCH)
        loop_timer_set(datagrams->transport.agent->loop, timer, 0);
}

static void on_completions(struct loop_watch *watch, uint32_t events)
{
    struct datagrams *datagrams = IBWAY_OWNER(watch, struct datagrams, completions);
    struct ibv_cq *cq;
    void *context;

    if (!ibv_get_cq_event(datagrams->channel, &cq, &context)) {
        ibv_ack_cq_events(cq, 1);
        ibv_req_notify_cq(cq, 0);
        poll_batch(&datagrams->more);
    } else if (events & (EPOLLHUP | EPOLLERR) || (errno != EAGAIN && errno != EINTR)) {
        loop_watch_remove(datagrams->transport.agent->loop, watch);
    }
}

static void close_datagrams(struct transport *transport)
{
    struct datagrams *datagrams = (struct datagrams *)transport;
    gint64 limit_us = g_get_monotonic_time() + CLOSING_WAIT_US;

    /* The last DREQs, DREPs and REJs would go down with the queue pair. */
    datagrams->closing = true;
    for (; datagrams->posted && g_get_monotonic_time() < limit_us; g_usleep(100))
        poll_batch(&datagrams->more);
    loop_timer_set(transport->agent->loop, &datagrams->more, IBWAY_NEVER);
    loop_watch_remove(transport->agent->loop, &datagrams->completions);
    g_clear_pointer(&datagrams->qp, ibv_destroy_qp);
    for (unsigned i = 0; i < SEND_SLOTS; i++)
        g_clear_pointer(&datagrams->sends[i].ah, ibv_destroy_ah);
    g_clear_pointer(&datagrams->cq, ibv_destroy_cq);
    g_clear_pointer(&datagrams->channel, ibv_destroy_comp_channel);
    g_clear_pointer(&datagrams->mr, ibv_dereg_mr);
    g_clear_pointer(&datagrams->pd, ibv_dealloc_pd);
    g_queue_clear_full(&datagrams->waiting, g_free);
    g_free(datagrams);
}

static bool create(struct datagrams *datagrams, struct ibv_context *verbs)
{
    datagrams->pd = ibv_alloc_pd(verbs);
    if (datagrams->pd)
        datagrams->mr = ibv_reg_mr(datagrams->pd, datagrams->buffers, sizeof(datagrams->buffers),
                                   IBV_ACCESS_LOCAL_WRITE);
    if (datagrams->mr)
        datagrams->channel = ibv_create_comp_channel(verbs);
    if (datagrams->channel)
        datagrams->cq =
            ibv_create_cq(verbs, SEND_SLOTS + RECEIVE_SLOTS, NULL, datagrams->channel, 0);

    struct ibv_qp_init_attr shape = {.send_cq = datagrams->cq,
                                     .recv_cq = datagrams->cq,
                                     .cap = {SEND_SLOTS, RECEIVE_SLOTS, 1, 1},
                                     .qp_type = IBV_QPT_UD,
                                     .sq_sig_all = true};

    if (datagrams->cq)
        datagrams->qp = ibv_create_qp(datagrams->pd, &shape);
    return datagrams->qp != NULL;
}

static int make_ready(struct datagrams *datagrams, const struct ibway_agent *agent)
{
    static const int masks[] = {[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
                                [IBV_QPS_RTS] = IBV_QP_SQ_PSN};
    struct ibv_qp_attr attributes = {
        .qkey = QKEY, .pkey_index = agent->pkey_index, .port_num = agent->port.number};
    int error = ibv_req_notify_cq(datagrams->cq, 0);

    for (int state = IBV_QPS_INIT; !error && state <= IBV_QPS_RTS; state++) {
        attributes.qp_state = state;
        error = ibv_modify_qp(datagrams->qp, &attributes, IBV_QP_STATE | masks[state]);
    }
    for (uint64_t id = SEND_SLOTS; !error && id < SEND_SLOTS + RECEIVE_SLOTS; id++)
        error = post_receive(datagrams, id);
    return error;
}

bool agent_open_datagrams(struct ibway_agent *agent)
{
    struct datagrams *datagrams = g_new0(struct datagrams, 1);
    int error;

    datagrams->transport = (struct transport){agent, 0, send_datagram, close_datagrams};
    datagrams->completions.ready = on_completions;
    datagrams->more.fire = poll_batch;
    agent->transport = &datagrams->transport;
    error = create(datagrams, agent->verbs) ? make_ready(datagrams, agent) : errno;
    if (error || !datagrams->qp)
        return agent_fail(agent, error, "cannot make a queue pair on %s: %s%s", agent->port.device,
                          g_strerror(error), error == ENOMEM ? "; check `ulimit -l`" : "");
    datagrams->transport.qpn = datagrams->qp->qp_num;
    return agent_watch(agent, &datagrams->completions, datagrams->channel->fd);
}
