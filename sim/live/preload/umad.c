/* libibumad, for clients of the SA. The fabric does the kernel's part: ids, retries and RMPP. */
#include "engine/wire/sa.h"
#include "sim/live/preload/preload.h"

#include <poll.h>

struct mad_file {
    struct mailbox mads;
    const struct device *device;
    uint32_t id;
    LIST_ENTRY(mad_file) all;
};

static LIST_HEAD(, mad_file) files;

static int negative(int error)
{
    errno = error;
    return -error;
}

static struct mad_file *file_of(int fd)
{
    struct mad_file *file = LIST_FIRST(&files);

    while (file && file->mads.fd != fd)
        file = LIST_NEXT(file, all);
    return file;
}

/* Returns the reply's value, or a negative errno. */
static int call(struct live_message message, const void *payload)
{
    struct reply reply;
    int error = link_call(message, payload, &reply);

    if (error)
        return negative(error);
    free(reply.payload);
    return (int)reply.value;
}

static int call_on_file(int fd, struct live_message message, const void *payload)
{
    LOCKED;
    const struct mad_file *file = file_of(fd);

    if (!file)
        return negative(EBADF);
    message.id = file->id;
    return call(message, payload);
}

int umad_init(void)
{
    return 0;
}

int umad_done(void)
{
    return 0;
}

static unsigned first_active_port(const struct device *device)
{
    struct live_port port;

    for (unsigned number = 1; number <= device->info.port_count; number++)
        if (device_query_port(device, number, &port) == 0 && port.active)
            return number;
    return 1;
}

int umad_open_port(const char *ca_name, int portnum)
{
    LOCKED;
    const struct device *device = device_named(ca_name);

    if (!device)
        return negative(ENODEV);

    struct mad_file *file = allocate(sizeof(*file));
    struct live_message open = {.type = LIVE_OPEN_MAD,
                                .id = device->info.id,
                                .value = portnum == UMAD_ANY_PORT ? first_active_port(device)
                                                                  : (uint32_t)portnum};
    int error = mailbox_open(&file->mads, false);
    int id = error ? negative(error) : call(open, NULL);

    if (id < 0) {
        if (!error)
            mailbox_close(&file->mads);
        free(file);
        return negative(-id);
    }
    file->device = device;
    file->id = (uint32_t)id;
    LIST_INSERT_HEAD(&files, file, all);
    return file->mads.fd;
}

int umad_close_port(int portid)
{
    LOCKED;
    struct mad_file *file = file_of(portid);

    if (!file)
        return negative(EBADF);
    LIST_REMOVE(file, all);
    call((struct live_message){.type = LIVE_CLOSE_MAD, .id = file->id}, NULL);
    mailbox_close(&file->mads);
    free(file);
    return 0;
}

static int register_agent(int fd, int class, uint8_t rmpp_version, const void *methods)
{
    static const uint8_t no_methods[16];

    if (class != IBWAY_SA_CLASS)
        return -refuse("a MAD agent of any class but subnet administration");
    if (methods && memcmp(methods, no_methods, sizeof(no_methods)) != 0)
        return -refuse("a MAD agent that serves requests");
    return call_on_file(fd, (struct live_message){.type = LIVE_REGISTER_MAD, .value = rmpp_version},
                        NULL);
}

/* The kernel routes a response by its transaction id, so a client's class version is not used. */
int umad_register(int portid, int mgmt_class, int mgmt_version, uint8_t rmpp_version,
                  long method_mask[16 / sizeof(long)])
{
    (void)mgmt_version;
    return register_agent(portid, mgmt_class, rmpp_version, method_mask);
}

int umad_register2(int port_fd, struct umad_reg_attr *attr, uint32_t *agent_id)
{
    if (attr->flags != 0)
        return refuse("RMPP in user space");

    int agent = register_agent(port_fd, attr->mgmt_class, attr->rmpp_version, attr->method_mask);

    if (agent < 0)
        return -agent;
    *agent_id = (uint32_t)agent;
    return 0;
}

int umad_unregister(int portid, int agentid)
{
    struct live_message message = {.type = LIVE_UNREGISTER_MAD, .value = (uint32_t)agentid};

    return call_on_file(portid, message, NULL) < 0 ? -1 : 0;
}

/* libibumad picks between two layouts when it opens a port, so these must be ours as well. */
size_t umad_size(void)
{
    return sizeof(struct ib_user_mad);
}

void *umad_get_mad(void *umad)
{
    return ((struct ib_user_mad *)umad)->data;
}

int umad_set_pkey(void *umad, int pkey_index)
{
    ((struct ib_user_mad *)umad)->addr.pkey_index = (uint16_t)pkey_index;
    return 0;
}

int umad_get_pkey(void *umad)
{
    return ((struct ib_user_mad *)umad)->addr.pkey_index;
}

int umad_send(int portid, int agentid, void *umad, int length, int timeout_ms, int retries)
{
    struct ib_user_mad *mad = umad;
    struct live_message send = {.type = LIVE_SEND_MAD, .size = sizeof(*mad) + (uint32_t)length};

    if (length > IBWAY_MAD_SIZE)
        return -refuse("sending a MAD of several segments");
    errno = length < 0 ? EINVAL : 0;
    mad->agent_id = (uint32_t)agentid;
    mad->timeout_ms = (uint32_t)timeout_ms;
    mad->retries = (uint32_t)retries;
    /* Whatever errno says, libibumad returns this. */
    return length < 0 || call_on_file(portid, send, mad) < 0 ? -EIO : 0;
}

int umad_poll(int portid, int timeout_ms)
{
    int ready = poll(&(struct pollfd){.fd = portid, .events = POLLIN}, 1, timeout_ms);

    return ready == 1 ? 0 : ready == 0 ? -ETIMEDOUT : -EIO;
}

static int take_mad(int fd, struct ib_user_mad *mad, int *length)
{
    LOCKED;
    struct mad_file *file = file_of(fd);

    if (!file)
        return negative(EBADF);
    if (file->device->gone)
        return negative(EIO);

    struct letter *letter = TAILQ_FIRST(&file->mads.letters);

    if (!letter)
        return negative(EAGAIN);

    int size = (int)(letter->size - sizeof(*mad)), room = *length;

    if (room < size && room < IBWAY_MAD_SIZE)
        return negative(EINVAL);

    /* A table that does not fit stays queued, and its first segment tells the length. */
    memcpy(mad, letter->bytes, room < size ? sizeof(*mad) + IBWAY_MAD_SIZE : letter->size);
    *length = size;
    if (room < size)
        return negative(ENOSPC);
    mailbox_remove(&file->mads, letter);
    errno = 0;
    return (int)mad->agent_id;
}

int umad_recv(int portid, void *umad, int *length, int timeout_ms)
{
    if (!umad || !length)
        return negative(EINVAL);

    int waited = timeout_ms ? umad_poll(portid, timeout_ms) : 0;

    return waited < 0 ? negative(-waited) : take_mad(portid, umad, length);
}

void on_mad(const struct live_message *message, const void *payload)
{
    for (struct mad_file *file = LIST_FIRST(&files); file; file = LIST_NEXT(file, all))
        if (file->id == message->id)
            mailbox_put(&file->mads, NULL, payload, message->size);
}

/* The descriptor stays ready from now on, and reading it fails. */
void on_device_gone(const struct device *device)
{
    for (struct mad_file *file = LIST_FIRST(&files); file; file = LIST_NEXT(file, all))
        if (file->device == device)
            mailbox_put(&file->mads, NULL, NULL, 0);
}
