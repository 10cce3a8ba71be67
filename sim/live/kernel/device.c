/* The commands that open a context, and that describe the device and its ports. */
#include "sim/live/kernel/commands.h"

/* What is reported is what one process can always have. */
#define MAX_QUEUES 8192
#define MAX_OTHER_OBJECTS 32768

int get_context(const struct command *command)
{
    static const struct file_calls calls = {.kind = LIVE_FILE_ASYNC_EVENTS};
    struct ib_uverbs_get_context_resp *response = command->response;

    if (!context_start(command->context))
        return ENOMEM;

    const struct file *events = file_new_pipe(command->process, &calls, NULL, sizeof(*events));

    if (!events)
        return errno;
    command->context->async_file = events->id;
    command->process->result.fd_address = command->response_address;
    command->process->result.value = command->context->self->record.handle;
    response->num_comp_vectors = COMPLETION_VECTORS;
    return 0;
}

int query_device(const struct command *command)
{
    const struct adapter *adapter = command->context->file.adapter;

    *(struct ib_uverbs_query_device_resp *)command->response = (struct ib_uverbs_query_device_resp){
        .node_guid = htobe64(adapter->guid),
        .sys_image_guid = htobe64(adapter->guid),
        .max_mr_size = UINT64_MAX,
        .page_size_cap = ~UINT64_C(0xfff),
        /* With a real vendor's numbers, programs would try that vendor's own interfaces. */
        .vendor_id = 0xffffff,
        .max_qp = MAX_QUEUES,
        .max_qp_wr = MAX_WORK_REQUESTS,
        .device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |
                            IBV_DEVICE_AUTO_PATH_MIG | IBV_DEVICE_RC_RNR_NAK_GEN |
                            IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_MEM_WINDOW |
                            IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_MEM_MGT_EXTENSIONS,
        .max_sge = MAX_SGE,
        .max_sge_rd = MAX_SGE,
        .max_cq = MAX_QUEUES,
        .max_cqe = MAX_CQE,
        .max_mr = MAX_OTHER_OBJECTS,
        .max_pd = MAX_QUEUES,
        .max_qp_rd_atom = MAX_READS,
        .max_res_rd_atom = MAX_READS * MAX_QUEUES,
        .max_qp_init_rd_atom = MAX_READS,
        .atomic_cap = IBV_ATOMIC_HCA,
        .max_mw = MAX_QUEUES,
        .max_mcast_grp = MAX_QUEUES,
        .max_mcast_qp_attach = MAX_QUEUES,
        .max_total_mcast_qp_attach = MAX_QUEUES * MAX_QUEUES,
        .max_ah = MAX_OTHER_OBJECTS,
        .max_srq = MAX_QUEUES,
        .max_srq_wr = MAX_WORK_REQUESTS,
        .max_srq_sge = MAX_SGE,
        .max_pkeys = PKEY_TABLE_SIZE,
        .local_ca_ack_delay = LOCAL_ACK_DELAY,
        .phys_port_cnt = (uint8_t)adapter->port_count,
    };
    return 0;
}

int query_device_ex(const struct command *command)
{
    struct ib_uverbs_ex_query_device_resp *response = command->response;
    size_t room = (size_t)((char *)command->provider_response - (char *)response);

    query_device(command);
    response->response_length = (uint32_t)MIN(room, sizeof(*response));
    response->device_cap_flags_ex = response->base.device_cap_flags;
    return 0;
}

int query_port(const struct command *command)
{
    const struct ib_uverbs_query_port *request = command->request;
    const struct adapter *adapter = command->context->file.adapter;
    struct port_facts facts;

    if (!adapter_has_port(adapter, request->port_num))
        return EINVAL;
    adapter_read_port(adapter, request->port_num, &facts);
    *(struct ib_uverbs_query_port_resp *)command->response = facts.attributes;
    return 0;
}
