/* Commands go to the server, but for the two on the data path. Some need work here afterwards. */
#include "sim/live/preload/uverbs.h"

#include "sim/live/datapath/completions.h"
#include "sim/live/preload/doorbell.h"
#include "sim/live/preload/libc.h"
#include "sim/live/preload/link.h"
#include "sim/live/preload/mappings.h"
#include "sim/live/preload/polling.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define ACK_PATIENCE_MS 10000

struct command {
    struct ib_uverbs_cmd_hdr header;
    union {
        struct ib_uverbs_req_notify_cq notify;
        struct ib_uverbs_destroy_cq destroy; /* those of a QP and an SRQ are the same */
        struct {
            uint64_t response;
            uint32_t qp;
        } post;
        struct {
            uint64_t response, start, length;
        } registration;
    };
};

/* A destroy command answers with how many of the object's events the program has read. */
static struct {
    uint32_t handle;
    uint32_t completion;
    uint32_t async;
} events_read[TABLE_RECORDS];
static pthread_mutex_t events_lock = PTHREAD_MUTEX_INITIALIZER;

/* False if the object has been destroyed since, and the program must not see the event. */
static bool count_event(uint32_t handle, bool async)
{
    __typeof__(*events_read) *counts = &events_read[handle_index(handle)];

    pthread_mutex_lock(&events_lock);

    bool exists = table_has(link_tables, handle);

    if (exists && counts->handle != handle)
        *counts = (__typeof__(*counts)){handle};
    if (exists)
        ++*(async ? &counts->async : &counts->completion);
    pthread_mutex_unlock(&events_lock);
    return exists;
}

ssize_t uverbs_read_event(int fd, struct descriptor *events, void *bytes, size_t size)
{
    bool async = events->kind == LIVE_FILE_ASYNC_EVENTS;
    size_t event_size = async ? sizeof(struct ib_uverbs_async_event_desc)
                              : sizeof(struct ib_uverbs_comp_event_desc);
    uint32_t file = events->file;
    struct event_record event;
    ssize_t got;

    if (size < event_size)
        return errno = EINVAL, -1;
    do
        got = descriptor_read(fd, file, &event, sizeof(event));
    while (got > 0 && event.handle && !count_event(event.handle, async));
    if (got < 0)
        return -1;
    if (got == 0 && (!async || events->at_end))
        return errno = EIO, -1;

    /* The fabric has stopped. */
    if (got == 0)
        event = (struct event_record){.type = IBV_EVENT_DEVICE_FATAL};
    events->at_end = async && event.type == IBV_EVENT_DEVICE_FATAL;
    if (async && event.type == IBV_EVENT_CQ_ERR)
        link_call(LIVE_NOTHING, 0, NULL, 0, NULL, NULL);
    event.handle = 0;
    memcpy(bytes, &event, event_size);
    return (ssize_t)event_size;
}

static bool all_acknowledged(uint32_t type, uint64_t object, uint32_t completion, uint32_t async)
{
    const volatile struct ibv_cq *cq = (void *)(uintptr_t)object;
    const volatile struct ibv_qp *qp = (void *)(uintptr_t)object;
    const volatile struct ibv_srq *srq = (void *)(uintptr_t)object;

    if (type == IB_USER_VERBS_CMD_DESTROY_CQ)
        return cq->comp_events_completed == completion && cq->async_events_completed == async;
    return (type == IB_USER_VERBS_CMD_DESTROY_QP ? qp->events_completed : srq->events_completed) ==
           async;
}

/* libibverbs goes on to wait until the program has acknowledged these, however long that takes. */
static void report_events(const struct command *command, uint64_t object)
{
    uint32_t type = command->header.command, handle = command->destroy.cq_handle;
    uint32_t *response = (uint32_t *)(uintptr_t)command->destroy.response;

    pthread_mutex_lock(&events_lock);

    __typeof__(*events_read) counts = events_read[handle_index(handle)];

    pthread_mutex_unlock(&events_lock);
    if (counts.handle != handle)
        return;
    if (type == IB_USER_VERBS_CMD_DESTROY_CQ)
        *response++ = counts.completion;
    *response = counts.async;
    for (int waited_ms = 0;
         link_tables->strict && !all_acknowledged(type, object, counts.completion, counts.async);
         waited_ms++) {
        if (waited_ms == ACK_PATIENCE_MS) {
            complain("an object was destroyed, and one of its events is still not acknowledged");
            abort();
        }
        usleep(1000);
    }
}

static int arm(const struct ib_uverbs_req_notify_cq *command)
{
    struct engine engine = engine_begin();
    struct queue queue;
    int error = cq_open(&engine, command->cq_handle, &queue) ? 0 : EINVAL;

    if (!error)
        cq_arm(&queue, command->solicited_only);
    engine_end();
    return error;
}

/* A peer may be in the middle of a transfer that began before the key or the queue pair went. */
static void await_peers(uint32_t handle)
{
    struct engine engine = engine_begin();
    struct context_page *page = NULL;
    struct record context;

    if (table_read(engine.tables, handle, RECORD_CONTEXT, &context))
        page = context_page_open(&engine, &context.as_context);
    if (page)
        visits_await(&engine, page);
    engine_end();
}

/* Mapping its ring now means that polling never depends on the server, or on a free descriptor. */
static void follow_cq(uint32_t handle, bool is_new)
{
    struct engine engine = engine_begin();
    struct record cq;
    struct queue queue;

    if (table_read(engine.tables, handle, RECORD_CQ, &cq)) {
        queue_open(&engine, cq.cq.ring, &queue);
        if (is_new)
            polling_expect_lock(handle, cq.cq.user_handle);
    }
    engine_end();
}

static bool is_mapped(uint64_t start, uint64_t length)
{
    uint64_t offset = start % (uint64_t)getpagesize();

    return msync((void *)(uintptr_t)(start - offset), length + offset, MS_ASYNC) == 0;
}

/* The result's value is the handle of the context or the CQ, or the user's handle of what was
 * destroyed. */
static void finish(struct descriptor *device, const struct command *command,
                   const struct live_result *result)
{
    uint32_t type = command->header.command & IB_USER_VERBS_CMD_COMMAND_MASK;

    switch (type) {
    case IB_USER_VERBS_CMD_GET_CONTEXT:
        device->context = (uint32_t)result->value;
        break;
    case IB_USER_VERBS_CMD_CREATE_CQ:
    case IB_USER_VERBS_CMD_RESIZE_CQ:
        follow_cq((uint32_t)result->value, type == IB_USER_VERBS_CMD_CREATE_CQ);
        break;
    case IB_USER_VERBS_CMD_DEREG_MR:
    case IB_USER_VERBS_CMD_DEALLOC_MW:
    case IB_USER_VERBS_CMD_MODIFY_QP:
        await_peers(device->context);
        break;
    case IB_USER_VERBS_CMD_DESTROY_CQ:
    case IB_USER_VERBS_CMD_DESTROY_QP:
    case IB_USER_VERBS_CMD_DESTROY_SRQ:
        polling_forget(command->destroy.cq_handle);
        await_peers(device->context);
        report_events(command, result->value);
        mappings_sweep();
        break;
    default:
        break;
    }
}

static int perform(struct descriptor *device, const void *bytes, size_t size)
{
    struct live_buffer buffer = {(uintptr_t)bytes, size};
    struct command command = {0};
    struct live_result result;
    int fd;

    /* Anything that libibverbs would not send is for the server to refuse. */
    if (bytes && size >= sizeof(command.header))
        memcpy(&command, bytes, size < sizeof(command) ? size : sizeof(command));
    if (command.header.command == IB_USER_VERBS_CMD_POST_SEND)
        return doorbell_ring(command.post.qp);
    if (command.header.command == IB_USER_VERBS_CMD_REQ_NOTIFY_CQ)
        return arm(&command.notify);
    if (command.header.command == IB_USER_VERBS_CMD_REG_MR &&
        !is_mapped(command.registration.start, command.registration.length))
        return EFAULT;

    int error = link_call(LIVE_WRITE, device->file, &buffer, sizeof(buffer), &result, &fd);

    if (error)
        return error;
    if (fd >= 0 && !descriptor_add(fd, &result))
        return EMFILE;
    if (fd >= 0)
        memcpy((void *)(uintptr_t)result.fd_address, &fd, sizeof(fd));
    finish(device, &command, &result);
    return 0;
}

/* No thread may be cancelled while it holds a lock that other processes wait for. */
ssize_t uverbs_write(struct descriptor *device, const void *bytes, size_t size)
{
    int cancel_state, saved_errno = errno;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);

    int error = perform(device, bytes, size);

    pthread_setcancelstate(cancel_state, NULL);
    errno = error ? error : saved_errno;
    return error ? -1 : (ssize_t)size;
}
