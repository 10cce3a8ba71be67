/* Moves a consumer's queue pair through its states, with the attributes that the CM agreed on. */
#include "hw/connect/queue_pair.h"

#define INIT_MASK (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define RTR_MASK \
    (IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | \
     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define RTS_MASK \
    (IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | \
     IBV_QP_MAX_QP_RD_ATOMIC)
#define RNR_TIMER_640_US 12

static int move(struct ibv_qp *qp, enum ibv_qp_state state, struct ibv_qp_attr *attributes,
                int mask)
{
    attributes->qp_state = state;
    return ibv_modify_qp(qp, attributes, mask);
}

int queue_pair_init(const struct agent_port *port, struct ibv_qp *qp)
{
    struct ibv_qp_attr attributes = {.pkey_index =
                                         (uint16_t)MAX(agent_port_pkey_index(port, port->pkey), 0),
                                     .port_num = agent_port_info(port)->number};
    int error = 0;

    if (qp->qp_type != IBV_QPT_RC)
        return 0;
    if (qp->state != IBV_QPS_RESET)
        error = move(qp, IBV_QPS_RESET, &attributes, IBV_QP_STATE);
    return error ? error : move(qp, IBV_QPS_INIT, &attributes, INIT_MASK);
}

/* The table may have changed since the route was worked out. */
static uint16_t current_index(const struct agent_port *port, const struct ibway_cm_route *route)
{
    int index = route->port ? agent_port_pkey_index(port, route->pkey) : -1;

    return index < 0 ? route->pkey_index : (uint16_t)index;
}

static struct ibv_qp_attr to_verbs(const struct agent_port *port,
                                   const struct ibway_qp_attributes *agreed)
{
    unsigned reads = IBV_ACCESS_REMOTE_READ;

    if (port->rdma.device->limits.atomic_cap != IBV_ATOMIC_NONE)
        reads |= IBV_ACCESS_REMOTE_ATOMIC;
    return (struct ibv_qp_attr){
        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | (agreed->remote_read ? reads : 0),
        .pkey_index = current_index(port, &agreed->primary),
        .port_num = agreed->primary.port,
        .ah_attr = agent_port_address(port, &agreed->primary),
        .path_mtu = agreed->mtu_code,
        .dest_qp_num = agreed->primary.to.qpn,
        .rq_psn = agreed->receive_psn,
        .max_dest_rd_atomic = agreed->responder_resources,
        .min_rnr_timer = RNR_TIMER_640_US,
        .sq_psn = agreed->send_psn,
        .timeout = agreed->primary.ack_timeout,
        .retry_cnt = agreed->retry_count,
        .rnr_retry = agreed->rnr_retry_count,
        .max_rd_atomic = agreed->initiator_depth,
        .alt_ah_attr = agent_port_address(port, &agreed->alternate),
        .alt_pkey_index = current_index(port, &agreed->alternate),
        .alt_port_num = agreed->alternate.port,
        .alt_timeout = agreed->alternate.ack_timeout,
        .path_mig_state = IBV_MIG_REARM,
    };
}

int queue_pair_modify(const struct agent_port *port, struct ibv_qp *qp,
                      const struct ibway_connector_action *action)
{
    struct ibv_qp_attr attributes = {0};
    int error;

    if (action->type == IBWAY_CONNECTOR_STOP_QP)
        return qp->qp_type == IBV_QPT_RC ? move(qp, IBV_QPS_ERR, &attributes, IBV_QP_STATE) : 0;
    attributes = to_verbs(port, &action->attributes);
    if (action->type == IBWAY_CONNECTOR_LOAD_PATH)
        return ibv_modify_qp(qp, &attributes, IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE);

    bool alternate = attributes.alt_port_num != 0;

    error = move(qp, IBV_QPS_INIT, &attributes, INIT_MASK);
    if (!error)
        error = move(qp, IBV_QPS_RTR, &attributes, RTR_MASK | (alternate ? IBV_QP_ALT_PATH : 0));
    if (!error)
        error =
            move(qp, IBV_QPS_RTS, &attributes, RTS_MASK | (alternate ? IBV_QP_PATH_MIG_STATE : 0));
    return error;
}
