/* ibv_modify_qp(): the transitions of the specification, and the attributes that each takes. */
#include "sim/live/kernel/commands.h"
#include "sim/live/kernel/connected.h"
#include "sim/live/kernel/sending.h"

#define MAX_TIMEOUT 31
#define MAX_RETRIES 7
#define PSN_MASK 0xffffff

/* Which transports an attribute applies to. */
#define UD_ATTRIBUTES \
    (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_SQ_PSN | IBV_QP_CUR_STATE | \
     IBV_QP_EN_SQD_ASYNC_NOTIFY)
#define RC_ONLY_ATTRIBUTES \
    (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC | \
     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)

#define AT_INIT (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS)
#define WHILE_SENDING \
    (IBV_QP_CUR_STATE | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS | IBV_QP_ALT_PATH | \
     IBV_QP_PATH_MIG_STATE | IBV_QP_MIN_RNR_TIMER)

/* Any state may also go to RESET or ERR, with no attributes. */
static const struct transition {
    enum ibv_qp_state from, to;
    uint32_t required, optional;
} transitions[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, AT_INIT},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, AT_INIT},
    {IBV_QPS_INIT, IBV_QPS_RTR,
     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
         IBV_QP_MIN_RNR_TIMER,
     IBV_QP_PKEY_INDEX | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS | IBV_QP_ALT_PATH},
    {IBV_QPS_RTR, IBV_QPS_RTS,
     IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
     WHILE_SENDING},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, WHILE_SENDING},
    {IBV_QPS_RTS, IBV_QPS_SQD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY},
    {IBV_QPS_SQD, IBV_QPS_RTS, 0, WHILE_SENDING},
    {IBV_QPS_SQD, IBV_QPS_SQD, 0,
     (WHILE_SENDING & ~IBV_QP_CUR_STATE) | AT_INIT | IBV_QP_AV | RC_ONLY_ATTRIBUTES},
    {IBV_QPS_SQE, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS},
};

static bool is_allowed(enum ibv_qp_type type, enum ibv_qp_state from, enum ibv_qp_state to,
                       uint32_t mask)
{
    uint32_t applies = type == IBV_QPT_UD   ? UD_ATTRIBUTES
                       : type == IBV_QPT_UC ? ~(uint32_t)(IBV_QP_QKEY | RC_ONLY_ATTRIBUTES)
                                            : ~(uint32_t)IBV_QP_QKEY;

    for (size_t i = 0; i < G_N_ELEMENTS(transitions); i++) {
        const struct transition *row = &transitions[i];
        uint32_t required = row->required & applies;

        if (row->from == from && row->to == to)
            return (mask & required) == required &&
                   !(mask & ~(required | (row->optional & applies)));
    }
    return (to == IBV_QPS_RESET || to == IBV_QPS_ERR) && !mask;
}

static struct ib_uverbs_ah_attr address_of(const struct ib_uverbs_qp_dest *destination)
{
    struct ib_uverbs_ah_attr address = {
        .grh = {.flow_label = destination->flow_label,
                .sgid_index = destination->sgid_index,
                .hop_limit = destination->hop_limit,
                .traffic_class = destination->traffic_class},
        .dlid = destination->dlid,
        .sl = destination->sl,
        .src_path_bits = destination->src_path_bits,
        .static_rate = destination->static_rate,
        .is_global = destination->is_global,
        .port_num = destination->port_num,
    };

    memcpy(address.grh.dgid, destination->dgid, sizeof(address.grh.dgid));
    return address;
}

static bool values_are_valid(const struct adapter *adapter, const struct ib_uverbs_modify_qp *in)
{
    struct ib_uverbs_ah_attr primary = address_of(&in->dest), alternate = address_of(&in->alt_dest);
    const struct {
        uint32_t attribute;
        bool is_valid;
    } checks[] = {
        {IBV_QP_PORT, adapter_has_port(adapter, in->port_num)},
        {IBV_QP_PKEY_INDEX, in->pkey_index < PKEY_TABLE_SIZE},
        {IBV_QP_AV, address_is_valid(adapter, &primary)},
        {IBV_QP_ALT_PATH,
         address_is_valid(adapter, &alternate) && in->alt_port_num == alternate.port_num &&
             in->alt_pkey_index < PKEY_TABLE_SIZE && in->alt_timeout <= MAX_TIMEOUT},
        {IBV_QP_PATH_MTU, ibway_mtu_bytes(in->path_mtu) > 0},
        {IBV_QP_PATH_MIG_STATE, in->path_mig_state <= IBV_MIG_ARMED},
        {IBV_QP_TIMEOUT, in->timeout <= MAX_TIMEOUT},
        {IBV_QP_MAX_QP_RD_ATOMIC, in->max_rd_atomic <= MAX_READS},
        {IBV_QP_MAX_DEST_RD_ATOMIC, in->max_dest_rd_atomic <= MAX_READS},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(checks); i++)
        if (in->attr_mask & checks[i].attribute && !checks[i].is_valid)
            return false;
    return true;
}

static void set_attributes(struct qp *qp, const struct ib_uverbs_modify_qp *in)
{
    struct ib_uverbs_qp_attr *attributes = &qp->attributes;

#define SET(attribute, field, value) ((field) = in->attr_mask & (attribute) ? (value) : (field))
    SET(IBV_QP_PORT, qp->primary.port, in->port_num);
    SET(IBV_QP_PKEY_INDEX, qp->primary.pkey_index, in->pkey_index);
    SET(IBV_QP_AV, qp->primary.address, address_of(&in->dest));
    SET(IBV_QP_AV, qp->primary.port, in->dest.port_num);
    SET(IBV_QP_TIMEOUT, qp->primary.timeout, in->timeout);
    SET(IBV_QP_ALT_PATH, qp->alternate.address, address_of(&in->alt_dest));
    SET(IBV_QP_ALT_PATH, qp->alternate.port, in->alt_port_num);
    SET(IBV_QP_ALT_PATH, qp->alternate.pkey_index, in->alt_pkey_index);
    SET(IBV_QP_ALT_PATH, qp->alternate.timeout, in->alt_timeout);
    SET(IBV_QP_QKEY, attributes->qkey, in->qkey);
    SET(IBV_QP_ACCESS_FLAGS, attributes->qp_access_flags, in->qp_access_flags);
    SET(IBV_QP_PATH_MTU, attributes->path_mtu, in->path_mtu);
    SET(IBV_QP_DEST_QPN, attributes->dest_qp_num, in->dest_qp_num & IBWAY_MULTICAST_QPN);
    SET(IBV_QP_RQ_PSN, attributes->rq_psn, in->rq_psn & PSN_MASK);
    SET(IBV_QP_SQ_PSN, attributes->sq_psn, in->sq_psn & PSN_MASK);
    SET(IBV_QP_RETRY_CNT, attributes->retry_cnt, in->retry_cnt & MAX_RETRIES);
    SET(IBV_QP_RNR_RETRY, attributes->rnr_retry, in->rnr_retry & MAX_RETRIES);
    SET(IBV_QP_MIN_RNR_TIMER, attributes->min_rnr_timer, in->min_rnr_timer & MAX_TIMEOUT);
    SET(IBV_QP_MAX_QP_RD_ATOMIC, attributes->max_rd_atomic, in->max_rd_atomic);
    SET(IBV_QP_MAX_DEST_RD_ATOMIC, attributes->max_dest_rd_atomic, in->max_dest_rd_atomic);
    SET(IBV_QP_EN_SQD_ASYNC_NOTIFY, attributes->en_sqd_async_notify, in->en_sqd_async_notify);
#undef SET

    /* A responder with no resources for them takes no reads or atomics. */
    qp_record(qp)->access = attributes->qp_access_flags &
                            (attributes->max_dest_rd_atomic ? UINT32_MAX : IBV_ACCESS_REMOTE_WRITE);
    qp_record(qp)->pkey_index = qp->primary.pkey_index;
}

/* The two ends' adapters would go from rearm to armed by themselves, so that is done at once. */
static void set_migration(struct qp *qp, enum ibv_mig_state state)
{
    if (state != IBV_MIG_MIGRATED) {
        qp->attributes.path_mig_state = qp->alternate.port ? IBV_MIG_ARMED : IBV_MIG_REARM;
        qp->connection.has_migrated = false;
    } else if (qp->attributes.path_mig_state == IBV_MIG_ARMED) {
        connected_migrate(qp);
    }
}

int modify_qp(const struct command *command)
{
    const struct ib_uverbs_modify_qp *in = command->request;
    struct qp *qp = context_find(command->context, in->qp_handle, RECORD_QP);

    if (!qp)
        return EINVAL;

    enum ibv_qp_state from = qp_record(qp)->state;
    enum ibv_qp_state to = in->attr_mask & IBV_QP_STATE ? in->qp_state : from;

    if (!is_allowed(qp_record(qp)->type, from, to, in->attr_mask & ~IBV_QP_STATE) ||
        !values_are_valid(command->context->file.adapter, in))
        return EINVAL;
    if (to == IBV_QPS_RESET) {
        if (!sending_reset(qp))
            return LIVE_TRY_AGAIN;
        qp->attributes.path_mig_state = IBV_MIG_MIGRATED;
        qp->alternate.port = 0;
    }
    set_attributes(qp, in);
    if (in->attr_mask & IBV_QP_PATH_MIG_STATE)
        set_migration(qp, in->path_mig_state);
    qp->draining |= from == IBV_QPS_RTS && to == IBV_QPS_SQD;
    qp_enter(qp, to);
    if (to != IBV_QPS_ERR)
        sending_follow_paths(qp);
    sending_run(qp);
    return 0;
}
