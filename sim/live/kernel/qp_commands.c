/* The commands that make, describe and destroy queue pairs, and attach them to groups. */
#include "sim/live/kernel/commands.h"
#include "sim/live/kernel/queues.h"
#include "sim/live/kernel/sending.h"
#include "sim/live/kernel/strict.h"

#define FIRST_QPN 0x1000
#define MAX_GROUPS 8192

static uint32_t next_qpn(struct kernel *kernel)
{
    do
        kernel->last_qpn = MAX((kernel->last_qpn + 1) % IBWAY_MULTICAST_QPN, FIRST_QPN);
    while (qp_find(kernel, kernel->last_qpn));
    return kernel->last_qpn;
}

static void clear_qp(struct object *object)
{
    struct qp *qp = (struct qp *)object;

    sending_abandon(qp);
    g_hash_table_remove(object->kernel->qps, GUINT_TO_POINTER(qp_record(qp)->qpn));
    ring_free(object->kernel, qp_record(qp)->send_ring);
    ring_free(object->kernel, qp_record(qp)->receive_ring);
    g_array_unref(qp->groups);
    context_drop_stale_events(object->context);
}

/* Makes the rings, and notes the capacities that they have. */
static bool add_rings(struct qp *qp, const struct ib_uverbs_ex_create_qp *request,
                      struct rxe_create_qp_resp *places)
{
    struct ib_uverbs_qp_attr *attributes = &qp->attributes;
    size_t room = MAX(request->max_send_sge * sizeof(struct rxe_sge), request->max_inline_data);
    struct queue sends, receives;

    if (!work_ring_new(qp->object.context,
                       sizeof(struct rxe_send_wqe) + MAX(room, sizeof(struct rxe_sge)),
                       request->max_send_wr, &sends))
        return false;
    qp_record(qp)->send_ring = sends.handle;
    places->sq_mi = ring_place(&sends);
    room = ((size_t)1 << sends.shape.entry_log2) - sizeof(struct rxe_send_wqe);
    attributes->max_send_wr = sends.shape.depth;
    attributes->max_send_sge = MAX(request->max_send_sge, 1);
    attributes->max_inline_data = (uint32_t)MIN(room, MAX_INLINE);
    if (request->is_srq)
        return true;

    attributes->max_recv_sge = MAX(request->max_recv_sge, 1);
    if (!work_ring_new(qp->object.context, receive_entry_size(attributes->max_recv_sge),
                       request->max_recv_wr, &receives))
        return false;
    qp_record(qp)->receive_ring = receives.handle;
    places->rq_mi = ring_place(&receives);
    attributes->max_recv_wr = receives.shape.depth;
    return true;
}

static bool fits_device(const struct ib_uverbs_ex_create_qp *request)
{
    return request->max_send_wr <= MAX_WORK_REQUESTS && request->max_send_sge <= MAX_SGE &&
           request->max_inline_data <= MAX_INLINE &&
           (request->is_srq ||
            (request->max_recv_wr <= MAX_WORK_REQUESTS && request->max_recv_sge <= MAX_SGE));
}

static int add_qp(const struct command *command, const struct ib_uverbs_ex_create_qp *request)
{
    struct context *context = command->context;
    struct object *used[MAX_USES] = {
        context_find(context, request->pd_handle, RECORD_PD),
        context_find(context, request->send_cq_handle, RECORD_CQ),
        context_find(context, request->recv_cq_handle, RECORD_CQ),
        request->is_srq ? context_find(context, request->srq_handle, RECORD_SRQ) : NULL,
    };

    if (request->qp_type < IBV_QPT_RC || request->qp_type > IBV_QPT_UD)
        return process_refuse(command->process, "a queue pair that is not RC, UC or UD");
    if (request->comp_mask || request->create_flags)
        return process_refuse(command->process, "a queue pair with creation flags");
    if (!used[0] || !used[1] || !used[2] || (request->is_srq && !used[3]) || !fits_device(request))
        return EINVAL;

    struct qp *qp = context_add(context, RECORD_QP, sizeof(*qp));

    if (!qp)
        return ENOMEM;
    qp->object.clear = clear_qp;
    qp->user_handle = request->user_handle;
    qp->groups = g_array_new(false, false, sizeof(struct group));
    *qp_record(qp) = (struct qp_record){.qpn = next_qpn(qp->object.kernel),
                                        .pd = request->pd_handle,
                                        .srq = request->is_srq ? request->srq_handle : 0,
                                        .send_cq = request->send_cq_handle,
                                        .receive_cq = request->recv_cq_handle,
                                        .type = request->qp_type,
                                        .signal_all = request->sq_sig_all};
    sending_begin(qp);
    if (!add_rings(qp, request, command->provider_response)) {
        context_remove(&qp->object);
        return ENOMEM;
    }
    for (unsigned place = 0; place < MAX_USES; place++)
        object_use(&qp->object, place, used[place]);
    cq_settle((struct cq *)used[1]);
    cq_settle((struct cq *)used[2]);
    g_hash_table_insert(qp->object.kernel->qps, GUINT_TO_POINTER(qp_record(qp)->qpn), qp);
    qp_publish(qp);
    sender_open(&qp->object.kernel->engine, qp->object.record.handle, &qp->sender);

    struct ib_uverbs_create_qp_resp *response = command->response;

    response->qp_handle = qp->object.record.handle;
    response->qpn = qp_record(qp)->qpn;
    response->max_send_wr = qp->attributes.max_send_wr;
    response->max_recv_wr = qp->attributes.max_recv_wr;
    response->max_send_sge = qp->attributes.max_send_sge;
    response->max_recv_sge = qp->attributes.max_recv_sge;
    response->max_inline_data = qp->attributes.max_inline_data;
    return 0;
}

/* After the address of its response, the plain request is the start of the extended one. */
int create_qp(const struct command *command)
{
    const struct ib_uverbs_create_qp *request = command->request;
    struct ib_uverbs_ex_create_qp extended = {0};

    memcpy(&extended, &request->user_handle, offsetof(struct ib_uverbs_ex_create_qp, comp_mask));
    return add_qp(command, &extended);
}

int create_qp_ex(const struct command *command)
{
    return add_qp(command, command->request);
}

static struct ib_uverbs_qp_dest destination_of_path(const struct qp_path *path)
{
    const struct ib_uverbs_ah_attr *address = &path->address;
    struct ib_uverbs_qp_dest destination = {
        .flow_label = address->grh.flow_label,
        .dlid = address->dlid,
        .sgid_index = address->grh.sgid_index,
        .hop_limit = address->grh.hop_limit,
        .traffic_class = address->grh.traffic_class,
        .sl = address->sl,
        .src_path_bits = address->src_path_bits,
        .static_rate = address->static_rate,
        .is_global = address->is_global,
        .port_num = address->port_num,
    };

    memcpy(destination.dgid, address->grh.dgid, sizeof(destination.dgid));
    return destination;
}

int query_qp(const struct command *command)
{
    const struct ib_uverbs_query_qp *request = command->request;
    struct qp *qp = context_find(command->context, request->qp_handle, RECORD_QP);

    if (!qp)
        return EINVAL;

    const struct ib_uverbs_qp_attr *attributes = &qp->attributes;

    *(struct ib_uverbs_query_qp_resp *)command->response = (struct ib_uverbs_query_qp_resp){
        .dest = destination_of_path(&qp->primary),
        .alt_dest = destination_of_path(&qp->alternate),
        .max_send_wr = attributes->max_send_wr,
        .max_recv_wr = attributes->max_recv_wr,
        .max_send_sge = attributes->max_send_sge,
        .max_recv_sge = attributes->max_recv_sge,
        .max_inline_data = attributes->max_inline_data,
        .qkey = attributes->qkey,
        .rq_psn = attributes->rq_psn,
        .sq_psn = attributes->sq_psn,
        .dest_qp_num = attributes->dest_qp_num,
        .qp_access_flags = attributes->qp_access_flags,
        .pkey_index = qp->primary.pkey_index,
        .alt_pkey_index = qp->alternate.pkey_index,
        .qp_state = qp_record(qp)->state,
        .cur_qp_state = qp_record(qp)->state,
        .path_mtu = (uint8_t)attributes->path_mtu,
        .path_mig_state = (uint8_t)attributes->path_mig_state,
        .sq_draining = qp->draining,
        .max_rd_atomic = attributes->max_rd_atomic,
        .max_dest_rd_atomic = attributes->max_dest_rd_atomic,
        .min_rnr_timer = attributes->min_rnr_timer,
        .port_num = qp->primary.port,
        .timeout = qp->primary.timeout,
        .retry_cnt = attributes->retry_cnt,
        .rnr_retry = attributes->rnr_retry,
        .alt_port_num = qp->alternate.port,
        .alt_timeout = qp->alternate.timeout,
        .sq_sig_all = qp_record(qp)->signal_all,
    };
    return 0;
}

int destroy_qp(const struct command *command)
{
    const struct ib_uverbs_destroy_qp *request = command->request;
    struct qp *qp = context_find(command->context, request->qp_handle, RECORD_QP);

    if (!qp)
        return EINVAL;
    if (qp->groups->len > 0 && !command->context->file.removed)
        return strict_busy(&qp->object, "ibv_destroy_qp");
    command->process->result.value = qp->user_handle;
    context_remove(&qp->object);
    return 0;
}

/* The two requests are alike. */
static int change_groups(const struct command *command, bool attach)
{
    const struct ib_uverbs_attach_mcast *request = command->request;
    struct qp *qp = context_find(command->context, request->qp_handle, RECORD_QP);
    struct group group = {.mlid = request->mlid};
    unsigned at = 0;

    memcpy(group.mgid.raw, request->gid, sizeof(group.mgid.raw));
    if (!qp || qp_record(qp)->type != IBV_QPT_UD || group.mgid.raw[0] != 0xff ||
        group.mlid < FABRIC_FIRST_MLID || group.mlid == UINT16_MAX)
        return EINVAL;
    while (at < qp->groups->len &&
           memcmp(&g_array_index(qp->groups, struct group, at), &group, sizeof(group)) != 0)
        at++;
    if (attach == (at < qp->groups->len))
        return attach ? 0 : EINVAL;
    if (attach && at == MAX_GROUPS)
        return ENOMEM;

    if (attach)
        g_array_append_val(qp->groups, group);
    else
        g_array_remove_index(qp->groups, at);
    if (qp->primary.model && attach)
        fabric_qp_attach(qp->primary.model, &group.mgid, group.mlid);
    else if (qp->primary.model)
        fabric_qp_detach(qp->primary.model, &group.mgid, group.mlid);
    return 0;
}

int attach_mcast(const struct command *command)
{
    return change_groups(command, true);
}

int detach_mcast(const struct command *command)
{
    return change_groups(command, false);
}
