/* Verbs: devices, their ports and their asynchronous events. */
#include "sim/live/preload/preload.h"

#include <stdio.h>

#undef ibv_query_port

#define PHYSICAL_POLLING 2
#define PHYSICAL_LINK_UP 5

/* A device keeps its address for as long as it is there, and programs rely on that. */
static LIST_HEAD(, device) devices;
static LIST_HEAD(, context) contexts;

static struct device *device_of(struct ibv_device *device)
{
    return IBWAY_OWNER(device, struct device, public);
}

static struct device *device_numbered(uint32_t id)
{
    struct device *device = LIST_FIRST(&devices);

    while (device && device->info.id != id)
        device = LIST_NEXT(device, all);
    return device;
}

static struct device *device_remember(const struct live_device *info)
{
    struct device *device = device_numbered(info->id);

    if (device)
        return device;
    device = allocate(sizeof(*device));
    device->info = *info;
    device->public.node_type = IBV_NODE_CA;
    device->public.transport_type = IBV_TRANSPORT_IB;
    snprintf(device->public.name, sizeof(device->public.name), "%s", info->name);
    snprintf(device->public.dev_name, sizeof(device->public.dev_name), "uverbs%u", info->id);
    /* These lead nowhere, so that a real adapter of the same name is not read by mistake. */
    strcpy(device->public.dev_path, "/nonexistent");
    strcpy(device->public.ibdev_path, "/nonexistent");
    LIST_INSERT_HEAD(&devices, device, all);
    return device;
}

static struct ibv_device **list_devices(int *count)
{
    struct reply reply = {0};

    /* With no fabric there are no devices, which is not an error. */
    link_call((struct live_message){.type = LIVE_LIST_DEVICES}, NULL, &reply);

    const struct live_device *infos = reply.payload;
    size_t found = reply.size / sizeof(*infos);
    struct ibv_device **list = allocate((found + 1) * sizeof(struct ibv_device *));

    for (size_t i = 0; i < found; i++)
        list[i] = &device_remember(&infos[i])->public;
    free(reply.payload);
    if (count)
        *count = (int)found;
    return list;
}

struct device *device_named(const char *name)
{
    struct ibv_device **list = list_devices(NULL), **at = list;

    while (*at && name && strcmp((*at)->name, name) != 0)
        at++;

    struct device *device = *at ? device_of(*at) : NULL;

    free(list);
    return device;
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    LOCKED;
    return list_devices(num_devices);
}

void ibv_free_device_list(struct ibv_device **list)
{
    free(list);
}

__be64 ibv_get_device_guid(struct ibv_device *device)
{
    return htobe64(device_of(device)->info.node_guid);
}

/* The kernel has no index for it. */
int ibv_get_device_index(struct ibv_device *device)
{
    (void)device;
    return -1;
}

int device_query_port(const struct device *device, unsigned number, struct live_port *port)
{
    struct live_message query = {.type = LIVE_QUERY_PORT, .id = device->info.id, .value = number};
    struct reply reply;
    int error = link_call(query, NULL, &reply);

    if (error)
        return error;
    memcpy(port, reply.payload, sizeof(*port));
    free(reply.payload);
    return 0;
}

static int read_port(struct ibv_context *context, unsigned number, struct live_port *port)
{
    LOCKED;
    return errno = device_query_port(context_of(context)->device, number, port);
}

static uint8_t width_bit(unsigned lanes)
{
    static const uint8_t bits[] = {[1] = 1, [4] = 2, [8] = 4, [12] = 8, [2] = 16};

    return lanes < sizeof(bits) ? bits[lanes] : 0;
}

/* XDR has no bit in this field, where the kernel reports it as NDR. */
static uint8_t speed_bit(uint32_t lane_mbps)
{
    static const struct {
        uint32_t mbps;
        uint8_t bit;
    } speeds[] = {{100000, 128}, {50000, 64}, {25000, 32}, {14000, 16}, {10000, 4}, {5000, 2}};

    for (size_t i = 0; i < sizeof(speeds) / sizeof(*speeds); i++)
        if (lane_mbps >= speeds[i].mbps)
            return speeds[i].bit;
    return 1;
}

static int query_port(struct ibv_context *context, uint8_t number, struct ibv_port_attr *out,
                      size_t size)
{
    struct live_port port;
    int error = read_port(context, number, &port);

    if (error)
        return error;

    struct ibv_port_attr attr = {
        .state = port.active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
        .phys_state = port.active ? PHYSICAL_LINK_UP : PHYSICAL_POLLING,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = port.mtu_code,
        .gid_tbl_len = 1,
        .port_cap_flags = IBV_PORT_CLIENT_REG_SUP,
        .max_msg_sz = 1U << 30,
        .pkey_tbl_len = LIVE_PKEYS,
        .lid = port.lid,
        .sm_lid = port.sm_lid,
        .lmc = port.lmc,
        .max_vl_num = 4,
        .sm_sl = port.sm_sl,
        .subnet_timeout = port.subnet_timeout,
        .active_width = width_bit(port.lanes),
        .active_speed = speed_bit(port.lane_mbps),
        .link_layer = port.ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
    };

    memset(out, 0, size);
    memcpy(out, &attr, size < sizeof(attr) ? size : sizeof(attr));
    return 0;
}

/* Only old binaries call this, and their structure ends before port_cap_flags2. */
int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                   struct _compat_ibv_port_attr *port_attr)
{
    return query_port(context, port_num, (struct ibv_port_attr *)port_attr,
                      offsetof(struct ibv_port_attr, port_cap_flags2));
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    LOCKED;
    const struct device *device = context_of(context)->device;

    if (device->gone)
        return errno = EIO;
    *device_attr = (struct ibv_device_attr){
        .fw_ver = "ibway",
        .node_guid = htobe64(device->info.node_guid),
        .sys_image_guid = htobe64(device->info.node_guid),
        .vendor_id = (uint32_t)(device->info.node_guid >> 40),
        .max_mr_size = UINT64_MAX,
        .page_size_cap = ~UINT64_C(0xfff),
        .device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT,
        .max_qp = 1 << 18,
        .max_qp_wr = MAX_WORK_REQUESTS,
        .max_sge = MAX_SGE,
        .max_cq = 1 << 24,
        .max_cqe = MAX_CQE,
        .max_mr = 1 << 24,
        .max_pd = 1 << 24,
        .max_ah = INT32_MAX,
        .max_mcast_grp = 1 << 14,
        .max_mcast_qp_attach = 1 << 18,
        .max_total_mcast_qp_attach = 1 << 24,
        .max_pkeys = LIVE_PKEYS,
        .local_ca_ack_delay = 16,
        .phys_port_cnt = (uint8_t)device->info.port_count,
    };
    return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    struct live_port port;

    if (gid_index != 0 || flags != 0 || entry_size < sizeof(*entry))
        return errno = EINVAL;

    int error = read_port(context, port_num, &port);

    if (error)
        return error;
    *entry = (struct ibv_gid_entry){.port_num = port_num, .gid_type = IBV_GID_TYPE_IB};
    memcpy(entry->gid.raw, port.gid.raw, sizeof(entry->gid.raw));
    return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
                             size_t max_entries, uint32_t flags, size_t entry_size)
{
    uint32_t ports = context_of(context)->device->info.port_count;
    int error = max_entries < ports ? EINVAL : 0;

    for (uint32_t i = 0; i < ports && !error; i++)
        error = _ibv_query_gid_ex(context, i + 1, 0, (void *)((char *)entries + i * entry_size),
                                  flags, entry_size);
    return error ? -error : (ssize_t)ports;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
    struct ibv_gid_entry entry;

    if (ibv_query_gid_ex(context, port_num, (uint32_t)index, &entry, 0) != 0)
        return -1;
    *gid = entry.gid;
    return 0;
}

int ibv_query_gid_type(struct ibv_context *context, uint8_t port_num, unsigned index, int *type)
{
    union ibv_gid gid;

    *type = 0;
    return ibv_query_gid(context, port_num, (int)index, &gid);
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    struct live_port port;

    if (index < 0 || index >= LIVE_PKEYS) {
        errno = ENOENT;
        return -1;
    }
    if (read_port(context, port_num, &port) != 0)
        return -1;
    *pkey = htobe16(port.pkeys[index]);
    return 0;
}

int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num, __be16 pkey)
{
    struct live_port port;

    if (read_port(context, port_num, &port) != 0)
        return -1;
    for (int i = 0; i < LIVE_PKEYS; i++)
        if (port.pkeys[i] == be16toh(pkey))
            return i;
    errno = ENOENT;
    return -1;
}

int context_acquire(struct ibv_context *context, enum live_resource resource)
{
    uint32_t id = context_of(context)->device->info.id;

    return link_call((struct live_message){.type = LIVE_ACQUIRE, .id = id, .value = resource}, NULL,
                     NULL);
}

void context_release(struct ibv_context *context, enum live_resource resource)
{
    uint32_t id = context_of(context)->device->info.id;

    link_tell((struct live_message){.type = LIVE_RELEASE, .id = id, .value = resource}, NULL);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    LOCKED;
    struct context *context = allocate(sizeof(*context));
    struct ibv_context *public = &context->verbs.context;
    int error = mailbox_open(&context->events, true);

    context->device = device_of(device);
    if (!error && (error = context_acquire(public, LIVE_CONTEXT)) != 0)
        mailbox_close(&context->events);
    if (error) {
        free(context);
        return null_with(error);
    }

    *public = (struct ibv_context){
        .device = device,
        .ops = {.poll_cq = completions_poll,
                .req_notify_cq = completions_arm,
                .post_send = work_post_send,
                .post_recv = work_post_receive},
        .cmd_fd = -1,
        .async_fd = context->events.fd,
        .num_comp_vectors = 1,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .abi_compat = __VERBS_ABI_IS_EXTENDED,
    };
    context->verbs.sz = sizeof(context->verbs);
    context->verbs.query_port = query_port;
    refuse_extensions(&context->verbs);
    LIST_INSERT_HEAD(&contexts, context, all);
    return public;
}

int ibv_close_device(struct ibv_context *public)
{
    LOCKED;
    struct context *context = context_of(public);

    if (pairs_use(public))
        misuse("ibv_close_device: %s still has queue pairs", public->device->name);
    context_release(public, LIVE_CONTEXT);
    LIST_REMOVE(context, all);
    mailbox_close(&context->events);
    free(context);
    return 0;
}

void context_raise(struct ibv_context *context, const void *about, struct ibv_async_event event)
{
    mailbox_put(&context_of(context)->events, about, &event, sizeof(event));
}

static void raise_on_device(struct device *device, enum ibv_event_type type, int port)
{
    struct ibv_async_event event = {.event_type = type, .element.port_num = port};

    if (!device || device->gone)
        return;
    for (struct context *at = LIST_FIRST(&contexts); at; at = LIST_NEXT(at, all))
        if (at->device == device)
            context_raise(&at->verbs.context, NULL, event);
    if (type == IBV_EVENT_DEVICE_FATAL) {
        device->gone = true;
        on_device_gone(device);
    }
}

void on_event(const struct live_message *message, const void *payload)
{
    (void)payload;
    raise_on_device(device_numbered(message->id), message->error, (int)message->value);
}

void on_fabric_gone(void)
{
    for (struct device *at = LIST_FIRST(&devices); at; at = LIST_NEXT(at, all))
        raise_on_device(at, IBV_EVENT_DEVICE_FATAL, 0);
}

/* The count that keeps an event's subject from being destroyed until the event is acknowledged. */
static unsigned *unacked_of(const struct ibv_async_event *event)
{
    if (event->event_type == IBV_EVENT_QP_FATAL)
        return &IBWAY_OWNER(event->element.qp, struct pair, public)->unacked;
    if (event->event_type == IBV_EVENT_CQ_ERR)
        return &IBWAY_OWNER(event->element.cq, struct completions, public)->unacked;
    return NULL;
}

static int take_event(struct context *context, struct ibv_async_event *event)
{
    LOCKED;
    struct letter *letter = TAILQ_FIRST(&context->events.letters);

    if (!letter)
        return context->device->gone ? EIO : EAGAIN;
    memcpy(event, letter->bytes, sizeof(*event));
    mailbox_remove(&context->events, letter);

    unsigned *unacked = unacked_of(event);

    if (unacked)
        ++*unacked;
    return 0;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    int error;

    while ((error = take_event(context_of(context), event)) == EAGAIN)
        if (!mailbox_wait(&context_of(context)->events))
            return -1;
    if (error)
        errno = error;
    return error ? -1 : 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    LOCKED;
    unsigned *unacked = unacked_of(event);

    if (unacked && (*unacked)-- == 0)
        misuse("ibv_ack_async_event: the event was acknowledged already");
    link_wake();
}
