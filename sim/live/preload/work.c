/* Verbs: sends and receives, from their posting until their completion is polled. */
#include "engine/base/random.h"
#include "sim/live/preload/preload.h"

#define GRH_VERSION 6
#define GRH_NEXT_IS_TRANSPORT 0x1b
#define TRANSPORT_OVERHEAD 24 /* base and datagram headers, and the CRC */

static struct pair *pair_of(struct ibv_qp *qp)
{
    return IBWAY_OWNER(qp, struct pair, public);
}

static struct work *send_at(struct pair *pair, uint64_t sequence)
{
    return &pair->sends.ring[sequence % pair->cap.max_send_wr];
}

static struct work *receive_at(struct pair *pair, uint64_t sequence)
{
    return &pair->receives.ring[sequence % pair->cap.max_recv_wr];
}

static uint64_t length_of(const struct ibv_sge *list, int count)
{
    uint64_t length = 0;

    for (int i = 0; i < count; i++)
        length += list[i].length;
    return length;
}

static enum ibv_wc_status pin_buffers(struct buffers *buffers, struct ibv_pd *pd,
                                      const struct ibv_sge *list, int count, unsigned access)
{
    for (int i = 0; i < count; i++) {
        struct region *region = domain_find_region(pd, &list[i], access);

        if (!region)
            return IBV_WC_LOC_PROT_ERR;
        region->users++;
        buffers->parts[i].at = (uint8_t *)region->public.addr + (list[i].addr - region->iova);
        buffers->parts[i].size = list[i].length;
        buffers->parts[i].region = region;
        buffers->count++;
    }
    return IBV_WC_SUCCESS;
}

static void unpin_buffers(struct buffers *buffers)
{
    while (buffers->count > 0)
        buffers->parts[--buffers->count].region->users--;
}

static uint64_t checksum_of(const struct buffers *buffers)
{
    uint64_t sum = 0;

    for (unsigned i = 0; i < buffers->count; i++)
        for (uint32_t at = 0; at < buffers->parts[i].size; at++)
            sum = ibway_mix(sum, buffers->parts[i].at[at]);
    return sum;
}

static void release_handle(struct work *send)
{
    if (send->handle)
        send->handle->users--;
    send->handle = NULL;
}

static void complete_send(struct pair *pair, enum ibv_wc_status status)
{
    uint64_t sequence = pair->sends.completed++;
    struct work *send = send_at(pair, sequence);
    struct completion completion = {
        .wc = {.wr_id = send->id, .status = status, .qp_num = pair->public.qp_num},
        .pair = pair,
        .is_send = true,
        .sequence = sequence,
    };

    unpin_buffers(&send->buffers);
    if (send->signaled || status != IBV_WC_SUCCESS)
        completions_add(pair->public.send_cq, &completion, false);
    else
        release_handle(send);
}

/* Only the id, the status and the QPN of a failed completion mean anything, so `wc` is zero. */
static void complete_receive(struct pair *pair, struct ibv_wc wc, bool solicited)
{
    struct work *receive = receive_at(pair, pair->receives.completed++);

    wc.wr_id = receive->id;
    wc.qp_num = pair->public.qp_num;
    unpin_buffers(&receive->buffers);
    completions_add(pair->public.recv_cq, &(struct completion){.wc = wc, .pair = pair}, solicited);
}

static void flush_sends(struct pair *pair)
{
    pair->doomed = false;
    while (pair->sends.completed < pair->sends.posted)
        complete_send(pair, IBV_WC_WR_FLUSH_ERR);
}

void work_flush(struct pair *pair)
{
    pair->public.state = IBV_QPS_ERR;
    flush_sends(pair);
    while (pair->receives.completed < pair->receives.posted)
        complete_receive(pair, (struct ibv_wc){.status = IBV_WC_WR_FLUSH_ERR}, false);
}

void work_retire(const struct completion *completion)
{
    struct pair *pair = completion->pair;

    if (!completion->is_send)
        pair->receives.retired++;
    while (completion->is_send && pair->sends.retired <= completion->sequence)
        release_handle(send_at(pair, pair->sends.retired++));
}

void work_discard(struct pair *pair)
{
    for (; pair->sends.retired < pair->sends.posted; pair->sends.retired++) {
        unpin_buffers(&send_at(pair, pair->sends.retired)->buffers);
        release_handle(send_at(pair, pair->sends.retired));
    }
    for (; pair->receives.retired < pair->receives.posted; pair->receives.retired++)
        unpin_buffers(&receive_at(pair, pair->receives.retired)->buffers);
    pair->sends.completed = pair->sends.posted;
    pair->receives.completed = pair->receives.posted;
    pair->doomed = false;
    completions_forget(pair->public.send_cq, pair);
    completions_forget(pair->public.recv_cq, pair);
}

static struct live_route route_of(const struct pair *pair, const struct ibv_send_wr *wr)
{
    const struct ibv_ah_attr *to = &IBWAY_OWNER(wr->wr.ud.ah, struct handle, public)->attr;
    uint32_t qkey = wr->wr.ud.remote_qkey;
    struct live_route route = {
        .qpn = wr->wr.ud.remote_qpn & IBWAY_MULTICAST_QPN,
        .qkey = qkey & LIVE_QKEY_USE_OWN ? pair->settings.qkey : qkey,
        .flow_label = to->grh.flow_label & IB_GRH_FLOWLABEL_MASK,
        .immediate = wr->imm_data,
        .lid = to->dlid,
        .path_bits = to->src_path_bits,
        .sl = to->sl,
        .traffic_class = to->grh.traffic_class,
        .hop_limit = to->grh.hop_limit,
        .global = to->is_global,
        .has_immediate = wr->opcode == IBV_WR_SEND_WITH_IMM,
        .solicited = (wr->send_flags & IBV_SEND_SOLICITED) != 0,
    };

    memcpy(route.dgid.raw, to->grh.dgid.raw, sizeof(route.dgid.raw));
    return route;
}

static void transmit(struct pair *pair, uint64_t sequence, const struct ibv_send_wr *wr)
{
    const struct work *send = send_at(pair, sequence);
    struct live_message message = {
        .type = LIVE_SEND, .id = pair->public.qp_num, .value = (uint32_t)sequence};
    uint8_t payload[sizeof(struct live_route) + LIVE_MAX_MTU];

    pair->doomed |= send->status != IBV_WC_SUCCESS;
    if (!pair->doomed) {
        struct live_route route = route_of(pair, wr);

        memcpy(payload, &route, sizeof(route));
        message.size = sizeof(route);
        for (int i = 0; i < wr->num_sge; i++) {
            const void *data = wr->send_flags & IBV_SEND_INLINE
                                   ? (void *)(uintptr_t)wr->sg_list[i].addr
                                   : send->buffers.parts[i].at;

            memcpy(payload + message.size, data, wr->sg_list[i].length);
            message.size += wr->sg_list[i].length;
        }
    }
    link_tell(message, payload);
}

static int check_send(const struct pair *pair, const struct ibv_send_wr *wr)
{
    enum ibv_qp_state state = pair->public.state;

    if (state != IBV_QPS_RTS && state != IBV_QPS_SQE && state != IBV_QPS_ERR)
        return EINVAL;
    if ((wr->opcode != IBV_WR_SEND && wr->opcode != IBV_WR_SEND_WITH_IMM) || !wr->wr.ud.ah)
        return EINVAL;
    if (wr->num_sge < 0 || (unsigned)wr->num_sge > pair->cap.max_send_sge)
        return EINVAL;
    if ((wr->send_flags & IBV_SEND_INLINE) &&
        length_of(wr->sg_list, wr->num_sge) > pair->cap.max_inline_data)
        return EINVAL;
    return pair->sends.posted - pair->sends.retired < pair->cap.max_send_wr ? 0 : ENOMEM;
}

static void accept_send(struct pair *pair, const struct ibv_send_wr *wr)
{
    uint64_t sequence = pair->sends.posted++;
    struct work *send = send_at(pair, sequence);

    *send = (struct work){.id = wr->wr_id,
                          .handle = IBWAY_OWNER(wr->wr.ud.ah, struct handle, public),
                          .signaled = pair->signal_all || (wr->send_flags & IBV_SEND_SIGNALED)};
    send->handle->users++;
    if (wr->wr.ud.ah->pd != pair->public.pd)
        send->status = IBV_WC_LOC_QP_OP_ERR;
    else if (length_of(wr->sg_list, wr->num_sge) > LIVE_MAX_MTU)
        send->status = IBV_WC_LOC_LEN_ERR;
    else if (!(wr->send_flags & IBV_SEND_INLINE))
        send->status = pin_buffers(&send->buffers, pair->public.pd, wr->sg_list, wr->num_sge, 0);
    send->checksum = checksum_of(&send->buffers);

    if (pair->public.state == IBV_QPS_RTS)
        transmit(pair, sequence, wr);
    else
        flush_sends(pair);
}

int work_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    LOCKED;
    for (; wr; wr = wr->next) {
        int error = check_send(pair_of(qp), wr);

        if (error) {
            *bad = wr;
            return errno = error;
        }
        accept_send(pair_of(qp), wr);
    }
    return 0;
}

void on_sent(const struct live_message *message, const void *payload)
{
    struct pair *pair = pair_find(message->id);

    (void)payload;
    /* It may have been flushed since. */
    if (!pair || pair->sends.completed == pair->sends.posted ||
        message->value != (uint32_t)pair->sends.completed)
        return;

    const struct work *send = send_at(pair, pair->sends.completed);
    enum ibv_wc_status status = send->status ? send->status : message->error;

    /* An adapter reads the buffer at any time up to now. */
    if (checksum_of(&send->buffers) != send->checksum)
        misuse("a send's buffer was changed before the send completed");
    complete_send(pair, status);
    if (status != IBV_WC_SUCCESS) {
        pair->public.state = IBV_QPS_SQE;
        flush_sends(pair);
    }
}

static int accept_receive(struct pair *pair, const struct ibv_recv_wr *wr)
{
    if (pair->public.state == IBV_QPS_RESET || wr->num_sge < 0 ||
        (unsigned)wr->num_sge > pair->cap.max_recv_sge)
        return EINVAL;
    if (pair->receives.posted - pair->receives.retired >= pair->cap.max_recv_wr)
        return ENOMEM;

    struct work *receive = receive_at(pair, pair->receives.posted++);

    *receive = (struct work){.id = wr->wr_id};
    receive->status = pin_buffers(&receive->buffers, pair->public.pd, wr->sg_list, wr->num_sge,
                                  IBV_ACCESS_LOCAL_WRITE);
    if (pair->public.state == IBV_QPS_ERR)
        work_flush(pair);
    return 0;
}

int work_post_receive(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    LOCKED;
    for (; wr; wr = wr->next) {
        int error = accept_receive(pair_of(qp), wr);

        if (error) {
            *bad = wr;
            return errno = error;
        }
    }
    return 0;
}

static bool scatter(const struct buffers *buffers, const uint8_t *bytes, size_t size)
{
    for (unsigned i = 0; i < buffers->count; i++) {
        size_t step = size < buffers->parts[i].size ? size : buffers->parts[i].size;

        memcpy(buffers->parts[i].at, bytes, step);
        bytes += step;
        size -= step;
    }
    return size == 0;
}

static struct ibv_grh grh_of(const struct live_route *route, size_t data_size)
{
    struct ibv_grh grh;

    /* Without a GRH these bytes are undefined, so make them useless. */
    memset(&grh, 0xa5, sizeof(grh));
    if (!route->global)
        return grh;
    grh.version_tclass_flow =
        htobe32(GRH_VERSION << 28 | (uint32_t)route->traffic_class << 20 | route->flow_label);
    grh.paylen = htobe16((uint16_t)(data_size + TRANSPORT_OVERHEAD));
    grh.next_hdr = GRH_NEXT_IS_TRANSPORT;
    grh.hop_limit = route->hop_limit;
    memcpy(grh.sgid.raw, route->sgid.raw, sizeof(grh.sgid.raw));
    memcpy(grh.dgid.raw, route->dgid.raw, sizeof(grh.dgid.raw));
    return grh;
}

static void receive_packet(struct pair *pair, const struct live_route *route, size_t data_size)
{
    const struct work *receive = receive_at(pair, pair->receives.completed);
    struct ibv_grh grh = grh_of(route, data_size);
    uint8_t bytes[sizeof(grh) + LIVE_MAX_MTU];
    enum ibv_wc_status status = receive->status;

    memcpy(bytes, &grh, sizeof(grh));
    memcpy(bytes + sizeof(grh), route + 1, data_size);
    if (status == IBV_WC_SUCCESS && !scatter(&receive->buffers, bytes, sizeof(grh) + data_size))
        status = IBV_WC_LOC_LEN_ERR;
    if (status != IBV_WC_SUCCESS) {
        complete_receive(pair, (struct ibv_wc){.status = status}, false);
        work_flush(pair);
        return;
    }

    struct ibv_wc wc = {
        .opcode = IBV_WC_RECV,
        .byte_len = (uint32_t)(sizeof(grh) + data_size),
        .imm_data = route->has_immediate ? route->immediate : 0,
        .src_qp = route->qpn,
        .wc_flags = (route->global ? IBV_WC_GRH : 0) | (route->has_immediate ? IBV_WC_WITH_IMM : 0),
        .pkey_index = pair->settings.pkey_index,
        .slid = route->lid,
        .sl = route->sl,
        .dlid_path_bits = route->path_bits,
    };

    complete_receive(pair, wc, route->solicited);
}

void on_packet(const struct live_message *message, const void *payload)
{
    struct pair *pair = pair_find(message->id);

    if (!pair || !pair->settings.receives || pair->public.state == IBV_QPS_ERR)
        return;
    if (pair->receives.completed == pair->receives.posted)
        link_tell((struct live_message){.type = LIVE_OVERFLOW, .id = message->id}, NULL);
    else
        receive_packet(pair, payload, message->size - sizeof(struct live_route));
}
