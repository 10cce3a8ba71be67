/* Opens and closes a device, and reads its asynchronous events. */
#include "hw/rdma/device.h"

#include <errno.h>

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

int rdma_errno(void)
{
    int error = errno;

    return error ? error : EIO;
}

const char *rdma_advice(int error)
{
    switch (error) {
    case EPERM:
    case EACCES:
        return "; run as root, or with access to /dev/infiniband";
    case ENOMEM:
        return "; check the limit on locked memory (ulimit -l)";
    default:
        return "";
    }
}

/*
 * udev may rename a device just after it appears. libibverbs keeps the name that it first saw for
 * as long as the process lives, while libibumad and the kernel's queries use the new one.
 */
void rdma_device_name(struct ibv_device *found, char name[IBWAY_DEVICE_NAME_SIZE])
{
    g_autofree char *path = g_strconcat(found->dev_path, "/ibdev", NULL);
    g_autofree char *text = NULL;
    bool in_sysfs = g_file_get_contents(path, &text, NULL, NULL);

    g_strlcpy(name, in_sysfs ? g_strchomp(text) : ibv_get_device_name(found),
              IBWAY_DEVICE_NAME_SIZE);
}

static void finalize(void *data)
{
    struct rdma_device *device = data;

    if (device->pd)
        ibv_dealloc_pd(device->pd);
    ibv_close_device(device->context);
}

struct rdma_device *rdma_device_hold(struct rdma_device *device)
{
    return g_rc_box_acquire(device);
}

void rdma_device_release(struct rdma_device *device)
{
    g_rc_box_release_full(device, finalize);
}

void rdma_device_close(struct rdma_device *device)
{
    loop_watch_remove(device->shared->loop, &device->events);
    rdma_device_release(device);
}

static struct rdma_event describe(const struct rdma_device *device,
                                  const struct ibv_async_event *raw)
{
    struct rdma_event event = {.type = raw->event_type};

    switch (event.type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        event.broken = true;
        event.object = raw->element.qp->qp_context;
        G_GNUC_FALLTHROUGH;
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_PATH_MIG:
        event.qpn = raw->element.qp->qp_num;
        break;
    case IBV_EVENT_CQ_ERR:
        event.broken = true;
        event.object = raw->element.cq->cq_context;
        break;
    default:
        if (event.type < G_N_ELEMENTS(prompts) && prompts[event.type] &&
            raw->element.port_num >= 1 && raw->element.port_num <= device->limits.phys_port_cnt) {
            event.prompt = prompts[event.type];
            event.port = (uint8_t)raw->element.port_num;
        }
    }
    return event;
}

/* False if there was no event. */
static bool pass_event(struct rdma_device *device, bool hung_up)
{
    struct rdma_event event = {.type = IBV_EVENT_DEVICE_FATAL};
    struct ibv_async_event raw;

    if (ibv_get_async_event(device->context, &raw) == 0) {
        event = describe(device, &raw);
        /* Destroying a queue pair waits until its events have been acknowledged. */
        ibv_ack_async_event(&raw);
    } else if ((errno == EAGAIN || errno == EINTR) && !hung_up) {
        return false;
    } else {
        loop_watch_remove(device->shared->loop, &device->events);
    }
    device->on_event(device->owner, &event);
    return true;
}

static void on_events(struct loop_watch *watch, uint32_t events)
{
    struct rdma_device *device = rdma_device_hold(IBWAY_OWNER(watch, struct rdma_device, events));

    for (unsigned i = 0; i < EVENTS_PER_TURN && watch->added; i++)
        if (!pass_event(device, events & (EPOLLHUP | EPOLLERR)))
            break;
    rdma_device_release(device);
}

struct rdma_device *rdma_device_open(struct rdma_shared *shared, struct ibv_device *found,
                                     void (*on_event)(void *owner, const struct rdma_event *event),
                                     void *owner)
{
    struct ibv_context *context = ibv_open_device(found);
    struct rdma_device *device;
    int error;

    if (!context) {
        errno = rdma_errno();
        return NULL;
    }
    device = g_rc_box_new(struct rdma_device);
    *device = (struct rdma_device){.shared = shared,
                                   .context = context,
                                   .events.ready = on_events,
                                   .on_event = on_event,
                                   .owner = owner};
    rdma_device_name(found, device->name);
    error = ibv_query_device(context, &device->limits);
    if (!error && loop_watch_input(shared->loop, &device->events, context->async_fd))
        return device;
    error = error ? error : errno;
    rdma_device_release(device);
    errno = error;
    return NULL;
}
