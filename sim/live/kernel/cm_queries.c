/* An id's addresses and path, and the attributes for its queue pair. */
#include "sim/live/kernel/cm_queries.h"

#include "sim/live/kernel/cm_addresses.h"
#include "sim/live/kernel/manager.h"
#include "sim/live/system.h"

static union socket_address as_gid(const struct cm_id *id, const union socket_address *address,
                                   const struct ibway_gid *gid)
{
    if (address->family == AF_IB)
        return *address;
    return (union socket_address){.ib = {AF_IB, htobe16(id->path.pkey), 0, *gid,
                                         htobe64(address_service(id, address)), UINT64_MAX}};
}

static void query_addresses(const struct cm_id *id, bool as_gids,
                            struct rdma_ucm_query_addr_resp *response)
{
    union socket_address source = as_gids ? as_gid(id, &id->source, &id->path.sgid) : id->source;
    union socket_address destination =
        as_gids ? as_gid(id, &id->destination, &id->path.dgid) : id->destination;

    response->src_size = (uint16_t)address_size(&source);
    response->dst_size = (uint16_t)address_size(&destination);
    memcpy(&response->src_addr, &source, response->src_size);
    memcpy(&response->dst_addr, &destination, response->dst_size);
    response->ibdev_index = UINT32_MAX;
    if (id->port) {
        response->node_guid = htobe64(cm_adapter(id)->guid);
        response->port_num = id->port->number;
        response->pkey = htobe16(id->path.pkey);
    }
}

int cm_query(const struct cm_command *command)
{
    uint32_t option = ((const struct rdma_ucm_query *)command->request)->option;
    struct rdma_ucm_query_path_resp *paths = command->response;

    if (option == RDMA_USER_CM_QUERY_ADDR || option == RDMA_USER_CM_QUERY_GID) {
        query_addresses(command->id, option == RDMA_USER_CM_QUERY_GID, command->response);
    } else if (option != RDMA_USER_CM_QUERY_PATH) {
        return ENOSYS;
    } else if (command->id->has_path) {
        paths->num_paths = 1;
        paths->path_data[0].flags = IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL;
        ibway_path_encode(&command->id->path, (uint8_t *)paths->path_data[0].path_rec);
    }
    return 0;
}

static void for_init(const struct cm_id *id, const struct ibway_qp_attributes *agreed,
                     struct ib_uverbs_qp_attr *out)
{
    out->qp_attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                        (id->qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
    out->pkey_index = (uint16_t)port_find_pkey(id->port, id->path.pkey);
    out->qkey = id->qkey;
    if (agreed)
        out->qp_access_flags =
            IBV_ACCESS_REMOTE_WRITE |
            (agreed->remote_read ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC : 0);
}

static void for_rtr(const struct cm_id *id, const struct ibway_qp_attributes *agreed,
                    struct ib_uverbs_qp_attr *out)
{
    out->qp_attr_mask =
        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
        (id->qp_type == IBV_QPT_RC ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
    out->ah_attr = cm_address_of(id, &id->path);
    out->path_mtu = agreed->mtu_code;
    out->dest_qp_num = agreed->primary.to.qpn;
    out->rq_psn = agreed->receive_psn;
    out->max_dest_rd_atomic = MIN(agreed->responder_resources, MAX_READS);
}

static void for_rts(const struct cm_id *id, const struct ibway_qp_attributes *agreed,
                    struct ib_uverbs_qp_attr *out)
{
    out->qp_attr_mask = IBV_QP_STATE | IBV_QP_SQ_PSN;
    if (id->qp_type == IBV_QPT_RC)
        out->qp_attr_mask |=
            IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    out->sq_psn = agreed->send_psn;
    out->timeout = id->has_ack_timeout ? id->ack_timeout : agreed->primary.ack_timeout;
    out->retry_cnt = agreed->retry_count;
    out->rnr_retry = agreed->rnr_retry_count;
    out->max_rd_atomic = MIN(agreed->initiator_depth, MAX_READS);
}

int cm_qp_attributes(const struct cm_command *command)
{
    const struct cm_id *id = command->id;
    struct ib_uverbs_qp_attr *out = command->response;
    struct ibway_qp_attributes agreed;

    if (!id->port || port_find_pkey(id->port, id->path.pkey) < 0)
        return EINVAL;

    /* librdmacm readies the queue pair for a request before it says which queue pair that is. */
    const struct ibway_cm *engine = id->connection ? cm_adapter(id)->cm->engine : NULL;
    bool is_agreed =
        engine && id->qp_type != IBV_QPT_UD &&
        (ibway_cm_qp_attributes(engine, id->connection, &agreed) == IBWAY_CM_OK ||
         ibway_cm_requested_attributes(engine, id->connection, &agreed) == IBWAY_CM_OK);

    out->qp_state = ((const struct rdma_ucm_init_qp_attr *)command->request)->qp_state;
    out->port_num = id->port->number;
    if (out->qp_state == IBV_QPS_INIT || !is_agreed)
        for_init(id, is_agreed ? &agreed : NULL, out);
    else if (out->qp_state == IBV_QPS_RTR)
        for_rtr(id, &agreed, out);
    else if (out->qp_state == IBV_QPS_RTS)
        for_rts(id, &agreed, out);
    else
        return EINVAL;
    return 0;
}
