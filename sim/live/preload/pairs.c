/* Verbs: unreliable datagram queue pairs, their states and their multicast groups. */
#include "sim/live/preload/preload.h"

#define PLACE (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)

/* Besides these, any state leads to RESET or ERR, with no attributes. */
static const struct transition {
    enum ibv_qp_state from, to;
    int required, optional;
} transitions[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, PLACE, 0},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, PLACE},
    {IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_CUR_STATE | IBV_QP_QKEY},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
    {IBV_QPS_SQE, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY},
};

static LIST_HEAD(, pair) pairs;

static struct pair *pair_of(struct ibv_qp *qp)
{
    return IBWAY_OWNER(qp, struct pair, public);
}

struct pair *pair_find(uint32_t qpn)
{
    struct pair *pair = LIST_FIRST(&pairs);

    while (pair && pair->public.qp_num != qpn)
        pair = LIST_NEXT(pair, all);
    return pair;
}

bool pairs_use(const struct ibv_context *context)
{
    for (struct pair *pair = LIST_FIRST(&pairs); pair; pair = LIST_NEXT(pair, all))
        if (pair->public.context == context)
            return true;
    return false;
}

static void count_as_user(struct ibv_qp *qp, int change)
{
    IBWAY_OWNER(qp->pd, struct domain, public)->users += change;
    IBWAY_OWNER(qp->send_cq, struct completions, public)->users += change;
    IBWAY_OWNER(qp->recv_cq, struct completions, public)->users += change;
}

static bool fits_adapter(const struct ibv_qp_cap *cap)
{
    return cap->max_send_wr <= MAX_WORK_REQUESTS && cap->max_recv_wr <= MAX_WORK_REQUESTS &&
           cap->max_send_sge <= MAX_SGE && cap->max_recv_sge <= MAX_SGE &&
           cap->max_inline_data <= MAX_INLINE;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
    LOCKED;
    struct live_message create = {.type = LIVE_CREATE_QP,
                                  .id = context_of(pd->context)->device->info.id};
    struct reply reply;

    if (attr->qp_type != IBV_QPT_UD)
        return null_with(refuse("a queue pair of any type but UD"));
    if (attr->srq || !attr->send_cq || !attr->recv_cq || !fits_adapter(&attr->cap) ||
        attr->send_cq->context != pd->context || attr->recv_cq->context != pd->context)
        return null_with(EINVAL);

    int error = link_call(create, NULL, &reply);

    if (error)
        return null_with(error);
    free(reply.payload);

    struct pair *pair = allocate(sizeof(*pair));

    pair->public = (struct ibv_qp){.context = pd->context,
                                   .qp_context = attr->qp_context,
                                   .pd = pd,
                                   .send_cq = attr->send_cq,
                                   .recv_cq = attr->recv_cq,
                                   .qp_num = reply.value,
                                   .state = IBV_QPS_RESET,
                                   .qp_type = IBV_QPT_UD};
    pair->cap = attr->cap;
    pair->signal_all = attr->sq_sig_all;
    pair->sends.ring = allocate(attr->cap.max_send_wr * sizeof(struct work));
    pair->receives.ring = allocate(attr->cap.max_recv_wr * sizeof(struct work));
    count_as_user(&pair->public, 1);
    LIST_INSERT_HEAD(&pairs, pair, all);
    return &pair->public;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    LOCKED;
    struct pair *pair = pair_of(qp);

    if (pair->groups > 0 && !context_of(qp->context)->device->gone) {
        complain("ibv_destroy_qp: the queue pair is still attached to a multicast group");
        return errno = EBUSY;
    }
    LIST_REMOVE(pair, all);
    mailbox_forget(&context_of(qp->context)->events, qp);
    if (!link_await_zero(&pair->unacked))
        misuse("ibv_destroy_qp would wait for ever: an event is not acknowledged");
    link_call((struct live_message){.type = LIVE_DESTROY_QP, .id = qp->qp_num}, NULL, NULL);
    work_discard(pair);
    count_as_user(qp, -1);
    free(pair->sends.ring);
    free(pair->receives.ring);
    free(pair);
    return 0;
}

static bool is_allowed(enum ibv_qp_state from, enum ibv_qp_state to, int mask)
{
    if (to == IBV_QPS_RESET || to == IBV_QPS_ERR)
        return mask == 0;
    for (size_t i = 0; i < sizeof(transitions) / sizeof(*transitions); i++) {
        const struct transition *row = &transitions[i];

        if (row->from == from && row->to == to)
            return (mask & ~row->optional) == row->required;
    }
    return false;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    LOCKED;
    struct pair *pair = pair_of(qp);
    enum ibv_qp_state from = qp->state, to = attr_mask & IBV_QP_STATE ? attr->qp_state : from;
    struct live_qp settings = pair->settings;
    struct live_message modify = {
        .type = LIVE_MODIFY_QP, .id = qp->qp_num, .size = sizeof(settings)};

    if (to == IBV_QPS_SQD)
        return refuse("draining a send queue");
    if (!is_allowed(from, to, attr_mask & ~IBV_QP_STATE))
        return errno = EINVAL;

    settings.qkey = attr_mask & IBV_QP_QKEY ? attr->qkey : settings.qkey;
    settings.port = attr_mask & IBV_QP_PORT ? attr->port_num : settings.port;
    settings.pkey_index = attr_mask & IBV_QP_PKEY_INDEX ? attr->pkey_index : settings.pkey_index;
    settings.receives = to == IBV_QPS_RTR || to == IBV_QPS_RTS;
    if ((attr_mask & IBV_QP_PORT) && settings.port == 0)
        return errno = EINVAL;

    int error = link_call(modify, &settings, NULL);

    if (error)
        return errno = error;
    /* A fatal error came during the call, and stands. */
    if (qp->state == IBV_QPS_ERR && to != IBV_QPS_ERR && to != IBV_QPS_RESET)
        return errno = EINVAL;

    pair->settings = settings;
    qp->state = to;
    if (to == IBV_QPS_ERR)
        work_flush(pair);
    if (to == IBV_QPS_RESET)
        work_discard(pair);
    return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
                 struct ibv_qp_init_attr *init_attr)
{
    LOCKED;
    const struct pair *pair = pair_of(qp);

    (void)attr_mask;
    *attr = (struct ibv_qp_attr){.qp_state = qp->state,
                                 .cur_qp_state = qp->state,
                                 .qkey = pair->settings.qkey,
                                 .pkey_index = pair->settings.pkey_index,
                                 .port_num = pair->settings.port,
                                 .cap = pair->cap};
    *init_attr = (struct ibv_qp_init_attr){.qp_context = qp->qp_context,
                                           .send_cq = qp->send_cq,
                                           .recv_cq = qp->recv_cq,
                                           .cap = pair->cap,
                                           .qp_type = IBV_QPT_UD,
                                           .sq_sig_all = pair->signal_all};
    return 0;
}

static int change_group(struct ibv_qp *qp, enum live_type change, const union ibv_gid *gid,
                        uint16_t lid)
{
    LOCKED;
    struct live_message message = {
        .type = change, .id = qp->qp_num, .value = lid, .size = sizeof(*gid)};
    struct reply reply;

    if (gid->raw[0] != 0xff || lid <= IBWAY_MAX_UNICAST_LID || lid == 0xffff)
        return errno = EINVAL;

    int error = link_call(message, gid, &reply);

    if (error)
        return errno = error;
    pair_of(qp)->groups = reply.value;
    free(reply.payload);
    return 0;
}

int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
    return change_group(qp, LIVE_ATTACH, gid, lid);
}

int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
    return change_group(qp, LIVE_DETACH, gid, lid);
}

void on_pair_fatal(const struct live_message *message, const void *payload)
{
    struct pair *pair = pair_find(message->id);

    (void)payload;
    if (!pair || pair->public.state == IBV_QPS_ERR)
        return;

    struct ibv_qp *qp = &pair->public;

    context_raise(qp->context, qp,
                  (struct ibv_async_event){.event_type = IBV_EVENT_QP_FATAL, .element.qp = qp});
    work_flush(pair);
}
