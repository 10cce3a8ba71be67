/* Finds the file or the object that each call is about, and sends the answer. */
#include "sim/live/kernel/calls.h"

#include "sim/live/kernel/kernel.h"
#include "sim/live/kernel/queues.h"
#include "sim/live/kernel/rdma_cm.h"
#include "sim/live/kernel/sa_client.h"
#include "sim/live/kernel/sending.h"
#include "sim/live/kernel/umad.h"
#include "sim/live/kernel/uverbs.h"

#include <fcntl.h>

/* Returns 0 or an errno. */
typedef int system_call(struct process *process, const struct live_message *message,
                        const void *payload);

static int give_descriptor(struct process *process, int fd)
{
    return (process->result_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0 ? ENFILE : 0;
}

static void answer(struct connection *to, struct process *process, int error)
{
    connection_reply(to, error, &process->result, sizeof(process->result), process->result_fd);
    process->result = (struct live_result){0};
    process->result_fd = -1;
}

void on_hello(struct connection *from, const struct live_message *message, const void *payload)
{
    const struct live_hello *hello = payload;
    struct kernel *kernel = from->live->kernel;
    struct fabric_host *model = fabric_find_host(from->live->fabric, hello->host);
    struct address_space space = {.pid = from->peer.pid, .canary = hello->canary};
    struct process *process = NULL;
    int error = message->value != LIVE_VERSION || from->process              ? EPROTO
                : !model                                                     ? ENXIO
                : space.pid <= 0 || !space_is_alive(&kernel->engine, &space) ? EPERM
                                                                             : 0;

    if (error || !(process = object_new(kernel, RECORD_PROCESS, sizeof(*process)))) {
        answer(from, &(struct process){.result_fd = -1}, error ? error : ENOMEM);
        return;
    }
    space.process = process->object.record.handle;
    process->space = space;
    process->uid = from->peer.uid;
    process->host = from->host = live_host(from->live, model);
    process->result.value = space.process;
    from->process = process;
    object_publish(&process->object);
    answer(from, process, give_descriptor(process, kernel->tables_fd));
}

void process_end(struct process *process)
{
    for (GList *link = process->host->files.tail, *previous; link; link = previous) {
        previous = link->prev;
        if (((struct file *)link->data)->process == process)
            file_free(link->data);
    }
    queues_after_death(process_kernel(process), process->space.process);
    object_free(&process->object);
}

static bool is_numbered(const char *name, const char *stem, unsigned number)
{
    g_autofree char *expected = g_strdup_printf("%s%u", stem, number);

    return strcmp(name, expected) == 0;
}

static int open_file(struct process *process, G_GNUC_UNUSED const struct live_message *message,
                     const void *name)
{
    const GPtrArray *adapters = process->host->adapters;

    if (strcmp(name, "rdma_cm") == 0)
        return rdma_cm_open(process);
    if (strcmp(name, LIVE_NETLINK_NAME) == 0)
        return sa_open_netlink(process);
    for (unsigned i = 0; i < adapters->len; i++) {
        struct adapter *adapter = adapters->pdata[i];

        if (adapter->present && is_numbered(name, "uverbs", adapter->index))
            return uverbs_open(process, adapter);
        for (unsigned port = 1; adapter->present && port <= adapter->port_count; port++)
            if (is_numbered(name, "umad", adapter->first_umad + port - 1))
                return umad_open(process, adapter, port);
    }
    return ENOENT;
}

static struct file *own_file(const struct process *process, uint32_t id)
{
    struct file *file = file_find(process_kernel(process), id);

    return file && file->process == process ? file : NULL;
}

static int close_file(struct process *process, const struct live_message *message,
                      G_GNUC_UNUSED const void *payload)
{
    struct file *file = own_file(process, message->id);

    if (!file)
        return EBADF;
    if (file->calls->closing)
        file->calls->closing(file);
    file_free(file);
    return 0;
}

static int use_file(struct process *process, const struct live_message *message,
                    const void *payload)
{
    struct file *file = own_file(process, message->id);

    if (!file || message->size != sizeof(struct live_buffer))
        return EBADF;

    file_call *call = message->type == LIVE_READ    ? file->calls->read
                      : message->type == LIVE_WRITE ? file->calls->write
                                                    : file->calls->ioctl;

    return call ? call(file, *(const struct live_buffer *)payload) : EINVAL;
}

static int ring_doorbell(struct process *process, const struct live_message *message,
                         G_GNUC_UNUSED const void *payload)
{
    struct qp *qp = object_find(process_kernel(process), message->id, RECORD_QP);

    return qp && context_process(qp->object.context) == process ? sending_doorbell(qp) : EINVAL;
}

/* Between the programs of two users, the server moves the data. */
static int share_object(struct process *process, const struct live_message *message,
                        G_GNUC_UNUSED const void *payload)
{
    struct kernel *kernel = process_kernel(process);
    struct object *object =
        object_find(kernel, message->id, message->type == LIVE_MAP ? RECORD_RING : RECORD_CQ);

    if (!object)
        return EINVAL;
    if (context_process(object->context)->uid != process->uid)
        return EPERM;
    if (message->type == LIVE_MAP)
        return give_descriptor(process, object->context->memory_fd);
    if (message->type == LIVE_WAKE) {
        kernel->engine.notify(&kernel->engine, &object->record);
        return 0;
    }

    const struct file *channel = file_find(kernel, ((struct cq *)object)->channel);

    return channel ? give_descriptor(process, channel->pipe_fd) : EINVAL;
}

/* The interface is on the port and in the partition of the host's first IP address. */
static int describe_ipoib(struct process *process, const struct live_message *message,
                          const void *payload)
{
    const struct fabric_host *host = fabric_host(process->host->live->fabric, message->id - 1);
    const struct live_buffer *buffer = payload;

    if (!host || message->size != sizeof(*buffer))
        return EINVAL;

    struct live_ipoib ipoib = {host->ports->gid, host->ports->pkeys[0]};

    for (uint32_t i = host->address_count; i-- > 0;)
        if (ibway_addr_is_ip(&host->addresses[i].addr))
            ipoib = (struct live_ipoib){host->addresses[i].port->gid, host->addresses[i].pkey};
    return process_write(process, buffer->address, &ipoib, sizeof(ipoib)) ? 0 : EFAULT;
}

void on_system_call(struct connection *from, const struct live_message *message,
                    const void *payload)
{
    static system_call *const calls[LIVE_TYPES] = {
        [LIVE_OPEN] = open_file,    [LIVE_CLOSE] = close_file,
        [LIVE_READ] = use_file,     [LIVE_WRITE] = use_file,
        [LIVE_IOCTL] = use_file,    [LIVE_DOORBELL] = ring_doorbell,
        [LIVE_MAP] = share_object,  [LIVE_CHANNEL] = share_object,
        [LIVE_WAKE] = share_object, [LIVE_IPOIB] = describe_ipoib,
    };
    struct process *process = from->process;
    int error = calls[message->type] ? calls[message->type](process, message, payload) : 0;

    /* A call that made a file and then failed leaves none. */
    if (error && process->result.file) {
        file_free(own_file(process, process->result.file));
        process->result.file = 0;
    }
    answer(from, process, error);
}
