/* A program's agents on one port, and the MADs that wait for it to read them. */
#include "sim/live/kernel/umad.h"

#include "sim/live/kernel/mad.h"

#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#define MAX_AGENTS 32
#define RMPP_HEADER_END 36
/* Past this, a program that does not read loses what arrives. */
#define MAX_UNREAD_BYTES ((size_t)256 * 1024 * 1024)

struct umad_agent {
    struct umad_file *file;
    struct mad_agent *agent; /* NULL if the place is free */
};

struct umad_file {
    struct file file;
    unsigned port;
    size_t header_size; /* it has a partition index only if the program asks for one */
    struct umad_agent agents[MAX_AGENTS];
    GQueue unread; /* of GByteArray: a header and a MAD */
    size_t unread_bytes;
};

static void on_mad(void *data, const struct ib_user_mad_hdr *received, const uint8_t *bytes,
                   size_t size)
{
    const struct umad_agent *agent = data;
    struct umad_file *umad = agent->file;
    struct ib_user_mad_hdr header = *received;

    if (umad->unread_bytes > MAX_UNREAD_BYTES)
        return;

    GByteArray *mad = g_byte_array_new();

    header.id = (uint32_t)(agent - umad->agents);
    header.length = (uint32_t)(umad->header_size + size);
    g_byte_array_append(mad, (const uint8_t *)&header, (unsigned)umad->header_size);
    g_byte_array_append(mad, bytes, (unsigned)size);
    g_queue_push_tail(&umad->unread, mad);
    umad->unread_bytes += mad->len;
    file_ring(&umad->file, true);
}

static int read_mad(struct file *file, struct live_buffer buffer)
{
    struct umad_file *umad = (struct umad_file *)file;
    GByteArray *mad = g_queue_peek_head(&umad->unread);

    if (file->removed)
        return EIO;
    if (!mad) {
        file_ring(file, false);
        return EAGAIN;
    }

    /* A table that does not fit stays queued, and its first segment tells the length. */
    size_t size =
        mad->len <= buffer.size ? mad->len : MIN(mad->len, umad->header_size + IBWAY_MAD_SIZE);
    int error = size > buffer.size                                               ? EINVAL
                : !process_write(file->process, buffer.address, mad->data, size) ? EFAULT
                : size < mad->len                                                ? ENOSPC
                                                                                 : 0;

    if (!error) {
        file->process->result.value = size;
        umad->unread_bytes -= size;
        g_byte_array_unref(g_queue_pop_head(&umad->unread));
    }
    file_ring(file, umad->unread.length > 0);
    return error;
}

static struct mad_agent *agent_of(const struct umad_file *umad, uint32_t id)
{
    return id < MAX_AGENTS ? umad->agents[id].agent : NULL;
}

static int write_mad(struct file *file, struct live_buffer buffer)
{
    const struct umad_file *umad = (struct umad_file *)file;
    uint8_t in[sizeof(struct ib_user_mad_hdr) + IBWAY_MAD_SIZE] = {0};
    struct ib_user_mad_hdr header = {0};

    if (file->removed)
        return EIO;
    if (buffer.size < umad->header_size + RMPP_HEADER_END)
        return EINVAL;
    if (buffer.size > umad->header_size + IBWAY_MAD_SIZE)
        return process_refuse(file->process, "sending a MAD of several segments");
    if (!process_read(file->process, buffer.address, in, buffer.size))
        return EFAULT;
    memcpy(&header, in, umad->header_size);
    file->process->result.value = buffer.size;
    if (!agent_of(umad, header.id))
        return EINVAL;
    return fabric_write_mad(file->process->host->model)
               ? mad_send(agent_of(umad, header.id), &header, in + umad->header_size)
               : EIO;
}

/* Both forms of the request begin with the place for the new agent's id. */
static int add_agent(struct umad_file *umad, const struct ib_user_mad_reg_req2 *request,
                     uint64_t address)
{
    uint32_t id = 0;

    while (agent_of(umad, id))
        id++;
    if (request->flags)
        return process_refuse(umad->file.process, "RMPP in user space");
    if (request->mgmt_class == IBWAY_SA_CLASS &&
        (request->method_mask[0] || request->method_mask[1]))
        return process_refuse(umad->file.process, "an SA on a host");
    if (request->qpn > 1 || request->rmpp_version > 1)
        return EINVAL;
    if (id == MAX_AGENTS)
        return ENOMEM;
    if (!process_write(umad->file.process, address, &id, sizeof(id)))
        return EFAULT;

    struct mad_registration registration = {
        .receive = on_mad,
        .data = &umad->agents[id],
        .class = request->mgmt_class,
        .methods = {request->method_mask[0], request->method_mask[1]},
        .reassembles = request->rmpp_version == 1};

    umad->agents[id] =
        (struct umad_agent){umad, mad_register(umad->file.adapter, umad->port, &registration)};
    return agent_of(umad, id) ? 0 : EINVAL;
}

static int control(struct file *file, struct live_buffer argument)
{
    struct umad_file *umad = (struct umad_file *)file;
    uint32_t request = (uint32_t)argument.size;
    union {
        struct ib_user_mad_reg_req old;
        struct ib_user_mad_reg_req2 new;
        uint32_t id;
    } in;
    struct ib_user_mad_reg_req2 converted = {0};

    if (_IOC_TYPE(request) != IB_IOCTL_MAGIC || _IOC_SIZE(request) > sizeof(in))
        return ENOTTY;
    if (!process_read(file->process, argument.address, &in, _IOC_SIZE(request)))
        return EFAULT;
    if (file->removed)
        return EIO;

    switch (request) {
    case IB_USER_MAD_ENABLE_PKEY:
        umad->header_size = sizeof(struct ib_user_mad_hdr);
        return 0;
    case IB_USER_MAD_REGISTER_AGENT:
        converted.qpn = in.old.qpn;
        converted.mgmt_class = in.old.mgmt_class;
        converted.rmpp_version = in.old.rmpp_version;
        memcpy(converted.method_mask, in.old.method_mask, sizeof(converted.method_mask));
        return add_agent(umad, &converted, argument.address);
    case IB_USER_MAD_REGISTER_AGENT2:
        umad->header_size = sizeof(struct ib_user_mad_hdr);
        return add_agent(umad, &in.new, argument.address);
    case IB_USER_MAD_UNREGISTER_AGENT:
        if (!agent_of(umad, in.id))
            return EINVAL;
        g_clear_pointer(&umad->agents[in.id].agent, mad_unregister);
        return 0;
    default:
        return ENOTTY;
    }
}

static void drop_agents(struct file *file)
{
    struct umad_file *umad = (struct umad_file *)file;

    for (unsigned id = 0; id < MAX_AGENTS; id++)
        g_clear_pointer(&umad->agents[id].agent, mad_unregister);
    g_queue_clear_full(&umad->unread, (GDestroyNotify)g_byte_array_unref);
}

/* The descriptor stays ready from now on, and reading it fails. */
static void on_device_removed(struct file *file, G_GNUC_UNUSED struct adapter *adapter)
{
    drop_agents(file);
    file_ring(file, true);
}

int umad_open(struct process *process, struct adapter *adapter, unsigned port)
{
    static const struct file_calls calls = {
        .kind = LIVE_FILE_UMAD,
        .read = read_mad,
        .write = write_mad,
        .ioctl = control,
        .clear = drop_agents,
        .device_removed = on_device_removed,
    };
    struct umad_file *umad = file_new_pipe(process, &calls, adapter, sizeof(*umad));

    if (!umad)
        return errno;
    umad->port = port;
    umad->header_size = sizeof(struct ib_user_mad_hdr_old);
    process->result.device = makedev(DEVICE_MAJOR, adapter->first_umad + port - 1);
    return 0;
}
