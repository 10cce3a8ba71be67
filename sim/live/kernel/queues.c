/* The commands on completion channels, completion queues and shared receive queues. */
#include "sim/live/kernel/queues.h"

#include "sim/live/datapath/completions.h"
#include "sim/live/kernel/commands.h"
#include "sim/live/kernel/strict.h"

#include <rdma/ib_user_ioctl_verbs.h>

struct srq {
    struct object object;
    uint64_t user_handle;
    uint32_t max_sge;
};

static struct kernel *kernel_of(const struct engine *engine)
{
    return IBWAY_OWNER(engine, struct kernel, engine);
}

static struct queue ring_of(const struct object *object)
{
    const struct record *record = &object->record;
    struct queue queue;
    bool opened =
        queue_open(&object->kernel->engine,
                   record->kind == RECORD_CQ ? record->cq.ring : record->srq.ring, &queue);

    g_assert(opened);
    return queue;
}

static void notify(const struct engine *engine, const struct record *record)
{
    const struct cq *cq = object_find(kernel_of(engine), record->handle, RECORD_CQ);
    const struct file *channel = file_find(kernel_of(engine), cq->channel);

    if (channel)
        file_add_event(channel, (struct event_record){record->cq.user_handle, 0, record->handle});
}

static void overrun(const struct engine *engine, const struct record *record)
{
    struct object *cq = object_find(kernel_of(engine), record->handle, RECORD_CQ);

    if (cq->record.cq.overrun)
        return;
    cq->record.cq.overrun = true;
    object_publish(cq);
    process_say(context_process(cq->context), "a completion queue of %u entries has overrun",
                ring_of(cq).shape.depth);
    context_raise(cq->context, IBV_EVENT_CQ_ERR, cq, record->cq.user_handle);
}

static void srq_limit_reached(const struct engine *engine, const struct record *record)
{
    struct srq *srq = object_find(kernel_of(engine), record->handle, RECORD_SRQ);

    srq->object.record.srq.limit = 0;
    object_publish(&srq->object);
    context_raise(srq->object.context, IBV_EVENT_SRQ_LIMIT_REACHED, &srq->object, srq->user_handle);
}

void queues_equip(struct engine *engine)
{
    engine->map = ring_memory;
    engine->notify = notify;
    engine->overrun = overrun;
    engine->srq_limit_reached = srq_limit_reached;
}

static bool was_visited_by(struct context_page *page, uint32_t process)
{
    bool found = false;

    for (unsigned i = 0; i < CONTEXT_VISITORS; i++)
        if (page->visitors[i] >> 32 == process) {
            visit_end(&page->visitors[i]);
            found = true;
        }
    return found;
}

void queues_after_death(struct kernel *kernel, uint32_t process)
{
    for (const GList *link = kernel->contexts.head; link; link = link->next) {
        const struct context *context = link->data;

        if (!was_visited_by(context->page, process))
            continue;
        for (const GList *item = context->objects.head; item; item = item->next) {
            const struct object *object = item->data;
            struct queue queue =
                object->record.kind == RECORD_CQ ? ring_of(object) : (struct queue){0};

            if (queue.ring && cq_repair(&kernel->engine, &queue, process))
                notify(&kernel->engine, &object->record);
        }
    }
}

int create_comp_channel(const struct command *command)
{
    static const struct file_calls calls = {.kind = LIVE_FILE_COMPLETION_EVENTS};

    if (!file_new_pipe(command->process, &calls, NULL, sizeof(struct file)))
        return errno;
    command->process->result.fd_address = command->response_address;
    return 0;
}

static bool cq_ring_new(struct context *context, uint32_t entries, struct queue *queue)
{
    return ring_new(context, sizeof(struct completion), (1U << g_bit_storage(entries)) - 1, queue);
}

static void clear_queue(struct object *object)
{
    const struct record *record = &object->record;
    bool is_cq = record->kind == RECORD_CQ;
    const struct file *channel =
        is_cq ? file_find(object->kernel, ((struct cq *)object)->channel) : NULL;

    ring_free(object->kernel, is_cq ? record->cq.ring : record->srq.ring);
    if (channel)
        file_drop_stale_events(channel);
    context_drop_stale_events(object->context);
}

static int add_cq(const struct command *command, const struct ib_uverbs_ex_create_cq *request)
{
    const struct file *channel = request->comp_channel < 0
                                     ? NULL
                                     : file_of_descriptor(command->process, request->comp_channel,
                                                          LIVE_FILE_COMPLETION_EVENTS);
    struct queue queue;

    if (request->flags)
        return process_refuse(command->process, "a completion queue with flags");
    if (request->cqe < 1 || request->cqe > MAX_CQE || request->comp_vector >= COMPLETION_VECTORS ||
        (request->comp_channel >= 0 && !channel))
        return EINVAL;
    if (!cq_ring_new(command->context, request->cqe, &queue))
        return ENOMEM;

    struct cq *cq = context_add(command->context, RECORD_CQ, sizeof(*cq));

    if (!cq) {
        ring_free(context_kernel(command->context), queue.handle);
        return ENOMEM;
    }
    cq->channel = channel ? channel->id : 0;
    cq->object.clear = clear_queue;
    cq->object.record.cq = (struct cq_record){request->user_handle, queue.handle, channel != NULL};
    object_publish(&cq->object);
    command->process->result.value = cq->object.record.handle;
    ((struct ib_uverbs_create_cq_resp *)command->response)->cq_handle = cq->object.record.handle;
    ((struct ib_uverbs_create_cq_resp *)command->response)->cqe = queue.shape.depth;
    ((struct rxe_create_cq_resp *)command->provider_response)->mi = ring_place(&queue);
    return 0;
}

int create_cq(const struct command *command)
{
    const struct ib_uverbs_create_cq *request = command->request;

    return add_cq(command,
                  &(struct ib_uverbs_ex_create_cq){request->user_handle, request->cqe,
                                                   request->comp_vector, request->comp_channel});
}

int create_cq_ex(const struct command *command)
{
    return add_cq(command, command->request);
}

/*
 * A program that uses the extended calls may post again between ibv_start_poll() and
 * ibv_end_poll(), before the library can see the poll. So its slots come free without one.
 */
void cq_settle(struct cq *cq)
{
    struct cq_record *record = &cq->object.record.cq;
    void *start_poll = NULL;

    if (record->frees_on_poll || !ring_of(&cq->object).ring->followed ||
        !process_read(context_process(cq->object.context),
                      record->user_handle + offsetof(struct ibv_cq_ex, start_poll), &start_poll,
                      sizeof(start_poll)))
        return;
    record->frees_on_poll = !start_poll;
    object_publish(&cq->object);
}

/* Copies `count` entries from `first` to the start of the new ring, and retires the old one. */
static void replace_ring(struct object *object, uint32_t *handle, const struct queue *from,
                         const struct queue *to, uint32_t first, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        memcpy(queue_entry(to, i), queue_entry(from, first + i), (size_t)1 << to->shape.entry_log2);
    to->ring->producer = count;
    to->ring->armed = atomic_load(&from->ring->armed);
    to->ring->followed = from->ring->followed;
    *handle = to->handle;
    object_publish(object);
    ring_free(object->kernel, from->handle);
}

int resize_cq(const struct command *command)
{
    const struct ib_uverbs_resize_cq *request = command->request;
    struct object *cq = context_find(command->context, request->cq_handle, RECORD_CQ);
    struct queue queue, resized;

    if (!cq || request->cqe < 1 || request->cqe > MAX_CQE)
        return EINVAL;
    queue = ring_of(cq);
    if (!queue_lock(&cq->kernel->engine, &queue))
        return LIVE_TRY_AGAIN;

    uint32_t waiting = cq_unpolled(&queue);

    if (waiting > request->cqe || !cq_ring_new(command->context, request->cqe, &resized)) {
        queue_unlock(&queue);
        return waiting > request->cqe ? EINVAL : ENOMEM;
    }
    resized.ring->started = waiting;
    replace_ring(cq, &cq->record.cq.ring, &queue, &resized, queue.ring->consumer, waiting);
    command->process->result.value = cq->record.handle;
    ((struct ib_uverbs_resize_cq_resp *)command->response)->cqe = resized.shape.depth;
    ((struct rxe_resize_cq_resp *)command->provider_response)->mi = ring_place(&resized);
    return 0;
}

/* The library fills in how many events the program has read. */
static int destroy_queue(const struct command *command, enum record_kind kind, const char *verb)
{
    const struct ib_uverbs_destroy_cq *request = command->request;
    struct object *object = context_find(command->context, request->cq_handle, kind);

    if (!object)
        return EINVAL;
    if (object->users > 0)
        return strict_busy(object, verb);
    command->process->result.value =
        kind == RECORD_CQ ? object->record.cq.user_handle : ((struct srq *)object)->user_handle;
    context_remove(object);
    return 0;
}

int destroy_cq(const struct command *command)
{
    return destroy_queue(command, RECORD_CQ, "ibv_destroy_cq");
}

bool work_ring_new(struct context *context, size_t entry_size, uint32_t depth, struct queue *queue)
{
    if (!ring_new(context, entry_size, depth > 1 ? 1U << g_bit_storage(depth - 1) : depth, queue))
        return false;
    queue_release(queue, 0);
    return true;
}

size_t receive_entry_size(uint32_t max_sge)
{
    return sizeof(struct rxe_recv_wqe) + max_sge * sizeof(struct rxe_sge);
}

static int add_srq(const struct command *command, const struct ib_uverbs_create_xsrq *request)
{
    struct object *pd = context_find(command->context, request->pd_handle, RECORD_PD);
    uint32_t max_sge = MAX(request->max_sge, 1);
    struct queue queue;

    if (request->srq_type != IB_UVERBS_SRQT_BASIC)
        return process_refuse(command->process, "an SRQ for XRC or tag matching");
    if (!pd || request->max_wr < 1 || request->max_wr > MAX_WORK_REQUESTS || max_sge > MAX_SGE)
        return EINVAL;
    if (!work_ring_new(command->context, receive_entry_size(max_sge), request->max_wr, &queue))
        return ENOMEM;

    struct srq *srq = context_add(command->context, RECORD_SRQ, sizeof(*srq));

    if (!srq) {
        ring_free(pd->kernel, queue.handle);
        return ENOMEM;
    }
    srq->user_handle = request->user_handle;
    srq->max_sge = max_sge;
    srq->object.clear = clear_queue;
    srq->object.record.srq = (struct srq_record){queue.handle, pd->record.handle};
    object_use(&srq->object, 0, pd);
    object_publish(&srq->object);
    *(struct ib_uverbs_create_srq_resp *)command->response =
        (struct ib_uverbs_create_srq_resp){srq->object.record.handle, queue.shape.depth, max_sge};
    ((struct rxe_create_srq_resp *)command->provider_response)->mi = ring_place(&queue);
    return 0;
}

int create_srq(const struct command *command)
{
    const struct ib_uverbs_create_srq *request = command->request;

    return add_srq(command, &(struct ib_uverbs_create_xsrq){.user_handle = request->user_handle,
                                                            .pd_handle = request->pd_handle,
                                                            .max_wr = request->max_wr,
                                                            .max_sge = request->max_sge});
}

int create_xsrq(const struct command *command)
{
    return add_srq(command, command->request);
}

static int resize_srq(const struct command *command, struct srq *srq, uint32_t depth,
                      uint64_t place_address)
{
    struct queue queue = ring_of(&srq->object), resized;

    if (!queue_lock(&srq->object.kernel->engine, &queue))
        return LIVE_TRY_AGAIN;

    uint32_t first = queue.ring->started, waiting = queue_posted(&queue) - first;

    if (waiting > depth ||
        !work_ring_new(command->context, receive_entry_size(srq->max_sge), depth, &resized)) {
        queue_unlock(&queue);
        return waiting > depth ? EINVAL : ENOMEM;
    }
    replace_ring(&srq->object, &srq->object.record.srq.ring, &queue, &resized, first, waiting);

    struct mminfo place = ring_place(&resized);

    return process_write(command->process, place_address, &place, sizeof(place)) ? 0 : EFAULT;
}

int modify_srq(const struct command *command)
{
    const struct ib_uverbs_modify_srq *request = command->request;
    const struct rxe_modify_srq_cmd *provider = (const void *)request->driver_data;
    struct srq *srq = context_find(command->context, request->srq_handle, RECORD_SRQ);
    bool resizes = request->attr_mask & IBV_SRQ_MAX_WR, limits = request->attr_mask & IBV_SRQ_LIMIT;

    if (!srq || request->attr_mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT) ||
        (resizes && (request->max_wr < 1 || request->max_wr > MAX_WORK_REQUESTS)) ||
        (limits &&
         request->srq_limit > (resizes ? request->max_wr : ring_of(&srq->object).shape.depth)))
        return EINVAL;

    int error = resizes ? resize_srq(command, srq, request->max_wr, provider->mmap_info_addr) : 0;

    if (!error && limits) {
        srq->object.record.srq.limit = request->srq_limit;
        object_publish(&srq->object);
    }
    return error;
}

int query_srq(const struct command *command)
{
    const struct ib_uverbs_query_srq *request = command->request;
    const struct srq *srq = context_find(command->context, request->srq_handle, RECORD_SRQ);

    if (!srq)
        return EINVAL;
    *(struct ib_uverbs_query_srq_resp *)command->response = (struct ib_uverbs_query_srq_resp){
        ring_of(&srq->object).shape.depth, srq->max_sge, srq->object.record.srq.limit};
    return 0;
}

int destroy_srq(const struct command *command)
{
    return destroy_queue(command, RECORD_SRQ, "ibv_destroy_srq");
}
