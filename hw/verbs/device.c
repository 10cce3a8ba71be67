/* Devices as they come and go, and their asynchronous events. */
#include "hw/verbs/internal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define EVENTS_PER_TURN 16

static const enum ibway_port_prompt prompts[] = {
    [IBV_EVENT_PORT_ACTIVE] = IBWAY_PROMPT_PORT_ACTIVE,
    [IBV_EVENT_PORT_ERR] = IBWAY_PROMPT_PORT_ERROR,
    [IBV_EVENT_LID_CHANGE] = IBWAY_PROMPT_LID_CHANGE,
    [IBV_EVENT_GID_CHANGE] = IBWAY_PROMPT_GID_CHANGE,
    [IBV_EVENT_PKEY_CHANGE] = IBWAY_PROMPT_PKEY_CHANGE,
    [IBV_EVENT_SM_CHANGE] = IBWAY_PROMPT_SM_CHANGE,
    [IBV_EVENT_CLIENT_REREGISTER] = IBWAY_PROMPT_REREGISTER,
};

/*
 * udev may rename a device just after it appears. libibverbs keeps the name that it first saw for
 * as long as the process lives, while libibumad and the kernel's queries use the new one.
 */
static void read_name(struct ibv_device *found, char name[IBWAY_DEVICE_NAME_SIZE])
{
    g_autofree char *path = g_strconcat(found->dev_path, "/ibdev", NULL);

    if (!verbs_read_line(path, name, IBWAY_DEVICE_NAME_SIZE))
        g_strlcpy(name, ibv_get_device_name(found), IBWAY_DEVICE_NAME_SIZE);
}

static void finalize(void *data)
{
    struct device *device = data;

    if (device->pd)
        ibv_dealloc_pd(device->pd);
    ibv_close_device(device->context);
    g_free(device->ports);
}

void device_release(struct device *device)
{
    g_rc_box_release_full(device, finalize);
}

static void remove_device(struct device *device)
{
    struct verbs *verbs = device->verbs;

    for (unsigned i = 0; i < device->port_count; i++) {
        if (device->ports[i])
            port_retire(device->ports[i]);
    }
    loop_watch_remove(verbs->loop, &device->events);
    g_ptr_array_remove(verbs->devices, device);
    verbs->counters.devices--;
    device_release(device);
}

/* The queue that an event is about, which can be read only until the event is acknowledged. */
static struct queue *broken_queue(const struct ibv_async_event *event)
{
    switch (event->event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        return event->element.qp->qp_context;
    case IBV_EVENT_CQ_ERR:
        return event->element.cq->cq_context;
    default:
        return NULL;
    }
}

/* False if the device can no longer be used. */
static bool handle_event(struct device *device, struct ibv_async_event *event)
{
    enum ibv_event_type type = event->event_type;
    enum ibway_port_prompt prompt = type < G_N_ELEMENTS(prompts) ? prompts[type] : 0;
    int number = prompt ? event->element.port_num : 0;
    struct queue *queue = broken_queue(event);

    /* First, since destroying a queue pair waits for its events to be acknowledged. */
    ibv_ack_async_event(event);
    log_debug("%s: event: %s", device->name, ibv_event_type_str(type));
    if (queue)
        queue_fail(queue, "the adapter reports", ibv_event_type_str(type));
    if (number >= 1 && number <= device->port_count)
        port_read(device, (uint8_t)number, prompt);
    return type != IBV_EVENT_DEVICE_FATAL;
}

static void on_events(struct loop_watch *watch, uint32_t events)
{
    struct device *device = IBWAY_OWNER(watch, struct device, events);
    struct ibv_async_event event;
    bool usable = true;

    for (unsigned i = 0; usable && i < EVENTS_PER_TURN; i++) {
        if (ibv_get_async_event(device->context, &event) < 0) {
            usable = (errno == EAGAIN || errno == EINTR) && !(events & (EPOLLHUP | EPOLLERR));
            break;
        }
        usable = handle_event(device, &event);
    }
    if (!usable) {
        log_warning("%s: the device has failed or gone", device->name);
        remove_device(device);
    }
}

static void read_ports(struct device *device)
{
    for (unsigned number = 1; number <= device->port_count; number++)
        port_read(device, (uint8_t)number, IBWAY_PROMPT_NONE);
}

/* Returns 0 or an errno. */
static int add_device(struct verbs *verbs, struct ibv_device *found, const char *name)
{
    struct ibv_context *context = ibv_open_device(found);
    struct ibv_device_attr attributes;
    struct device *device;
    int error;

    if (!context)
        return verbs_errno();
    device = g_rc_box_new0(struct device);
    device->verbs = verbs;
    device->context = context;
    g_strlcpy(device->name, name, sizeof(device->name));
    device->events.ready = on_events;

    error = ibv_query_device(context, &attributes);
    if (!error && !verbs_watch(verbs, &device->events, context->async_fd))
        error = errno;
    if (error) {
        device_release(device);
        return error;
    }
    device->max_work_requests = attributes.max_qp_wr;
    device->port_count = attributes.phys_port_cnt;
    device->ports = g_new0(struct port *, device->port_count);
    g_ptr_array_add(verbs->devices, device);
    verbs->counters.devices++;
    log_info("%s: opened", device->name);
    read_ports(device);
    return 0;
}

/* libibverbs keeps one ibv_device for as long as the device exists. A GUID can be shared. */
static struct device *find_open(const struct verbs *verbs, const struct ibv_device *found)
{
    for (unsigned i = 0; i < verbs->devices->len; i++) {
        struct device *device = verbs->devices->pdata[i];

        if (device->context->device == found)
            return device;
    }
    return NULL;
}

static void consider(struct verbs *verbs, struct ibv_device *found)
{
    struct device *device = find_open(verbs, found);
    char name[IBWAY_DEVICE_NAME_SIZE];
    int error;

    /* iWARP, usNIC and EFA have no use for path records. */
    if (found->transport_type != IBV_TRANSPORT_IB)
        return;
    read_name(found, name);
    if (device && g_str_equal(device->name, name))
        return;
    if (device) {
        log_notice("%s: the device is now called %s", device->name, name);
        remove_device(device);
    }
    error = add_device(verbs, found, name);
    if (!error)
        g_hash_table_remove(verbs->unusable, name);
    else if (g_hash_table_add(verbs->unusable, g_strdup(name)))
        log_error("%s: cannot open the device: %s%s", name, g_strerror(error), verbs_advice(error));
}

static void drop_vanished(struct verbs *verbs, struct ibv_device **list, int count)
{
    for (unsigned i = verbs->devices->len; i-- > 0;) {
        struct device *device = verbs->devices->pdata[i];
        bool listed = false;

        for (int k = 0; k < count; k++)
            listed |= list[k] == device->context->device;
        if (!listed) {
            log_warning("%s: the device has gone", device->name);
            remove_device(device);
        }
    }
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(ibv_get_device_name(*(struct ibv_device *const *)a),
                      ibv_get_device_name(*(struct ibv_device *const *)b));
}

void devices_scan(struct verbs *verbs)
{
    int count = 0;
    struct ibv_device **list = ibv_get_device_list(&count);

    /* No RDMA in the kernel yet, or no descriptor to spare: neither says that a device has gone. */
    if (!list) {
        log_debug("cannot list the RDMA devices: %s", g_strerror(errno));
        return;
    }
    drop_vanished(verbs, list, count);
    qsort(list, (size_t)count, sizeof(*list), compare_names);
    for (int i = 0; i < count; i++)
        consider(verbs, list[i]);
    ibv_free_device_list(list);
}

void devices_reread(struct verbs *verbs)
{
    for (unsigned i = 0; i < verbs->devices->len; i++)
        read_ports(verbs->devices->pdata[i]);
}

void devices_close(struct verbs *verbs)
{
    while (verbs->devices->len)
        remove_device(verbs->devices->pdata[0]);
}
