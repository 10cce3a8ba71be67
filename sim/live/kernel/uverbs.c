/* Reads each command from the program's memory, and writes its response there. */
#include "sim/live/kernel/uverbs.h"

#include "sim/live/kernel/commands.h"
#include "sim/live/kernel/sending.h"

#define MAX_COMMAND 512
#define MAX_RESPONSE 512

struct command_form {
    command_handler *handle;
    size_t response_size; /* of the common part */
    bool destroys;        /* it works after the device has been removed */
    const char *lacking;  /* without a handler: what is not emulated */
};

#define ANSWERS(name, response) \
    { \
        name, sizeof(struct ib_uverbs_##response##_resp) \
    }
#define DESTROYS(name) \
    { \
        name, sizeof(struct ib_uverbs_##name##_resp), true \
    }

static const struct command_form plain_commands[] = {
    [IB_USER_VERBS_CMD_GET_CONTEXT] = ANSWERS(get_context, get_context),
    [IB_USER_VERBS_CMD_QUERY_DEVICE] = ANSWERS(query_device, query_device),
    [IB_USER_VERBS_CMD_QUERY_PORT] = ANSWERS(query_port, query_port),
    [IB_USER_VERBS_CMD_ALLOC_PD] = ANSWERS(alloc_pd, alloc_pd),
    [IB_USER_VERBS_CMD_DEALLOC_PD] = {dealloc_pd, .destroys = true},
    [IB_USER_VERBS_CMD_CREATE_AH] = ANSWERS(create_ah, create_ah),
    [IB_USER_VERBS_CMD_DESTROY_AH] = {destroy_ah, .destroys = true},
    [IB_USER_VERBS_CMD_REG_MR] = ANSWERS(reg_mr, reg_mr),
    [IB_USER_VERBS_CMD_REREG_MR] = {.lacking = "registering a memory region again"},
    [IB_USER_VERBS_CMD_DEREG_MR] = {dereg_mr, .destroys = true},
    [IB_USER_VERBS_CMD_ALLOC_MW] = ANSWERS(alloc_mw, alloc_mw),
    [IB_USER_VERBS_CMD_DEALLOC_MW] = {dealloc_mw, .destroys = true},
    [IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL] = ANSWERS(create_comp_channel, create_comp_channel),
    [IB_USER_VERBS_CMD_CREATE_CQ] = ANSWERS(create_cq, create_cq),
    [IB_USER_VERBS_CMD_RESIZE_CQ] = ANSWERS(resize_cq, resize_cq),
    [IB_USER_VERBS_CMD_DESTROY_CQ] = DESTROYS(destroy_cq),
    [IB_USER_VERBS_CMD_CREATE_QP] = ANSWERS(create_qp, create_qp),
    [IB_USER_VERBS_CMD_QUERY_QP] = ANSWERS(query_qp, query_qp),
    [IB_USER_VERBS_CMD_MODIFY_QP] = {modify_qp},
    [IB_USER_VERBS_CMD_DESTROY_QP] = DESTROYS(destroy_qp),
    [IB_USER_VERBS_CMD_ATTACH_MCAST] = {attach_mcast},
    [IB_USER_VERBS_CMD_DETACH_MCAST] = {detach_mcast, .destroys = true},
    [IB_USER_VERBS_CMD_CREATE_SRQ] = ANSWERS(create_srq, create_srq),
    [IB_USER_VERBS_CMD_MODIFY_SRQ] = {modify_srq},
    [IB_USER_VERBS_CMD_QUERY_SRQ] = ANSWERS(query_srq, query_srq),
    [IB_USER_VERBS_CMD_DESTROY_SRQ] = DESTROYS(destroy_srq),
    [IB_USER_VERBS_CMD_OPEN_XRCD] = {.lacking = "XRC"},
    [IB_USER_VERBS_CMD_CREATE_XSRQ] = ANSWERS(create_xsrq, create_srq),
    [IB_USER_VERBS_CMD_OPEN_QP] = {.lacking = "XRC"},
};

static const struct command_form extended_commands[] = {
    [IB_USER_VERBS_EX_CMD_QUERY_DEVICE] = ANSWERS(query_device_ex, ex_query_device),
    [IB_USER_VERBS_EX_CMD_CREATE_CQ] = ANSWERS(create_cq_ex, ex_create_cq),
    [IB_USER_VERBS_EX_CMD_CREATE_QP] = ANSWERS(create_qp_ex, ex_create_qp),
    [IB_USER_VERBS_EX_CMD_CREATE_FLOW] = {.lacking = "flow steering"},
};

static struct command_form form_of(uint32_t command)
{
    uint32_t number = command & ~IB_USER_VERBS_CMD_FLAG_EXTENDED;

    if (command & IB_USER_VERBS_CMD_FLAG_EXTENDED)
        return number < G_N_ELEMENTS(extended_commands) ? extended_commands[number]
                                                        : (struct command_form){0};
    return number < G_N_ELEMENTS(plain_commands) ? plain_commands[number]
                                                 : (struct command_form){0};
}

static int write_command(struct file *file, struct live_buffer buffer)
{
    struct {
        struct ib_uverbs_cmd_hdr header;
        union {
            struct ib_uverbs_ex_cmd_hdr extended; /* a plain request begins with `response` too */
            uint8_t bytes[MAX_COMMAND];
        };
    } in = {.bytes = {0}};
    uint64_t out[MAX_RESPONSE / sizeof(uint64_t)] = {0};
    struct context *context = (struct context *)file;

    if (buffer.size < sizeof(in.header) || buffer.size > sizeof(in))
        return EINVAL;
    if (!process_read(file->process, buffer.address, &in, buffer.size))
        return EFAULT;

    struct command_form form = form_of(in.header.command);
    bool extended = in.header.command & IB_USER_VERBS_CMD_FLAG_EXTENDED;
    size_t room = in.header.out_words * (extended ? sizeof(uint64_t) : sizeof(uint32_t));
    size_t provider_room = extended ? in.extended.provider_out_words * sizeof(uint64_t) : 0;

    if (!form.handle)
        return process_refuse(file->process, form.lacking ? form.lacking : "that uverbs command");
    if (file->removed && !form.destroys)
        return EIO;
    if ((form.handle == get_context) == (context->self != NULL) ||
        (extended ? room + provider_room > (size_t)MAX_RESPONSE / 4 * 3 : room > MAX_RESPONSE))
        return EINVAL;
    if (!extended && room < form.response_size)
        return ENOSPC;

    /* An older library has room for less of an extended response, and its own part follows that. */
    struct command command = {
        .context = context,
        .process = file->process,
        .request = extended ? in.bytes + sizeof(in.extended) : in.bytes,
        .response = out,
        .provider_response = (uint8_t *)out + (extended ? room : form.response_size),
        .response_address = in.extended.response,
    };
    int error = form.handle(&command);

    if (!error && form.response_size > 0 &&
        !process_write(file->process, command.response_address, out, room + provider_room))
        return EFAULT;
    return error;
}

static void check_close(struct file *file)
{
    const struct context *context = (struct context *)file;

    for (const GList *link = context->objects.head; link; link = link->next)
        if (((struct object *)link->data)->record.kind == RECORD_QP &&
            context_kernel(context)->tables->strict)
            process_abort_call(file->process, "ibv_close_device: it still has queue pairs");
}

static void on_device_removed(struct file *file, G_GNUC_UNUSED struct adapter *adapter)
{
    const struct context *context = (struct context *)file;

    context_raise(context, IBV_EVENT_DEVICE_FATAL, NULL, 0);
    for (const GList *link = context->objects.head; link; link = link->next)
        if (((struct object *)link->data)->record.kind == RECORD_QP)
            sending_abandon(link->data);
}

static void on_port_event(struct file *file, enum ibv_event_type type,
                          const struct fabric_port *port)
{
    if (port->driver == file->adapter)
        context_raise((struct context *)file, type, NULL, port->number);
}

int uverbs_open(struct process *process, struct adapter *adapter)
{
    static const struct file_calls calls = {
        .kind = LIVE_FILE_UVERBS,
        .write = write_command,
        .closing = check_close,
        .clear = context_clear,
        .device_removed = on_device_removed,
        .port_event = on_port_event,
    };

    return context_open(process, adapter, &calls);
}
