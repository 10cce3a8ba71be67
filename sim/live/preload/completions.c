/* Verbs: completion queues, and the channels that announce them. */
#include "sim/live/preload/preload.h"

struct channel {
    struct ibv_comp_channel public;
    struct mailbox notices;
};

static struct channel *channel_of(struct ibv_comp_channel *channel)
{
    return IBWAY_OWNER(channel, struct channel, public);
}

static struct completions *queue_of(struct ibv_cq *cq)
{
    return IBWAY_OWNER(cq, struct completions, public);
}

static struct completion *slot(struct completions *queue, unsigned position)
{
    return &queue->ring[(queue->first + position) % (unsigned)queue->public.cqe];
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    struct channel *channel = allocate(sizeof(*channel));
    int error = mailbox_open(&channel->notices, true);

    if (error) {
        free(channel);
        return null_with(error);
    }
    channel->public = (struct ibv_comp_channel){.context = context, .fd = channel->notices.fd};
    return &channel->public;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    LOCKED;
    if (channel->refcnt > 0) {
        complain("ibv_destroy_comp_channel: a completion queue still uses the channel");
        return errno = EBUSY;
    }
    mailbox_close(&channel_of(channel)->notices);
    free(channel_of(channel));
    return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                             struct ibv_comp_channel *channel, int comp_vector)
{
    LOCKED;
    int error = cqe < 1 || cqe > MAX_CQE || comp_vector != 0 ? EINVAL : 0;

    if (error || (error = context_acquire(context, LIVE_CQ)) != 0)
        return null_with(error);

    struct completions *queue = allocate(sizeof(*queue));

    queue->public = (struct ibv_cq){
        .context = context, .channel = channel, .cq_context = cq_context, .cqe = cqe};
    queue->ring = allocate((size_t)cqe * sizeof(*queue->ring));
    if (channel)
        channel->refcnt++;
    return &queue->public;
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
    LOCKED;
    struct completions *queue = queue_of(cq);

    if (cqe < 1 || cqe > MAX_CQE || (unsigned)cqe < queue->count)
        return errno = EINVAL;

    struct completion *ring = allocate((size_t)cqe * sizeof(*ring));

    for (unsigned i = 0; i < queue->count; i++)
        ring[i] = *slot(queue, i);
    free(queue->ring);
    queue->ring = ring;
    queue->first = 0;
    cq->cqe = cqe;
    return 0;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    LOCKED;
    struct completions *queue = queue_of(cq);

    if (queue->users > 0) {
        complain("ibv_destroy_cq: a queue pair still uses the completion queue");
        return errno = EBUSY;
    }
    mailbox_forget(&context_of(cq->context)->events, cq);
    if (cq->channel) {
        mailbox_forget(&channel_of(cq->channel)->notices, cq);
        cq->channel->refcnt--;
    }
    if (!link_await_zero(&queue->unacked))
        misuse("ibv_destroy_cq would wait for ever: %u events are not acknowledged",
               queue->unacked);
    context_release(cq->context, LIVE_CQ);
    free(queue->ring);
    free(queue);
    return 0;
}

static void overrun(struct completions *queue)
{
    struct ibv_cq *cq = &queue->public;

    complain("a completion queue of %d entries has overrun", cq->cqe);
    queue->overrun = true;
    context_raise(cq->context, cq,
                  (struct ibv_async_event){.event_type = IBV_EVENT_CQ_ERR, .element.cq = cq});
}

void completions_add(struct ibv_cq *cq, const struct completion *completion, bool solicited)
{
    struct completions *queue = queue_of(cq);

    if (!queue->overrun && queue->count == (unsigned)cq->cqe)
        overrun(queue);
    if (queue->overrun)
        return;
    *slot(queue, queue->count++) = *completion;

    bool wanted = !queue->solicited_only || solicited || completion->wc.status != IBV_WC_SUCCESS;

    if (queue->armed && wanted && cq->channel) {
        queue->armed = false;
        mailbox_put(&channel_of(cq->channel)->notices, cq, NULL, 0);
    }
}

void completions_forget(struct ibv_cq *cq, const struct pair *pair)
{
    struct completions *queue = queue_of(cq);
    unsigned kept = 0;

    for (unsigned i = 0; i < queue->count; i++)
        if (slot(queue, i)->pair != pair)
            *slot(queue, kept++) = *slot(queue, i);
    queue->count = kept;
}

static int take_completions(struct completions *queue, int capacity, struct ibv_wc *wc)
{
    LOCKED;
    int taken = 0;

    if (queue->overrun)
        return -EOVERFLOW;
    for (; taken < capacity && queue->count > 0; taken++, queue->count--) {
        wc[taken] = slot(queue, 0)->wc;
        work_retire(slot(queue, 0));
        queue->first = (queue->first + 1) % (unsigned)queue->public.cqe;
    }
    return taken;
}

int completions_poll(struct ibv_cq *cq, int capacity, struct ibv_wc *wc)
{
    static _Thread_local unsigned idle_polls;
    int taken = take_completions(queue_of(cq), capacity, wc);

    /* This adapter needs a processor too, and a program that spins may be on the only one. */
    idle_polls = taken != 0 ? 0 : idle_polls + 1;
    if (idle_polls > 64)
        nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
    return taken;
}

int completions_arm(struct ibv_cq *cq, int solicited_only)
{
    LOCKED;
    struct completions *queue = queue_of(cq);

    queue->solicited_only = solicited_only && (!queue->armed || queue->solicited_only);
    queue->armed = true;
    return 0;
}

static struct ibv_cq *take_notice(struct mailbox *notices)
{
    LOCKED;
    struct letter *letter = TAILQ_FIRST(&notices->letters);

    if (!letter)
        return NULL;

    struct ibv_cq *cq = (struct ibv_cq *)letter->about;

    queue_of(cq)->unacked++;
    mailbox_remove(notices, letter);
    return cq;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
    struct mailbox *notices = &channel_of(channel)->notices;
    struct ibv_cq *notified;

    while (!(notified = take_notice(notices)))
        if (!mailbox_wait(notices))
            return -1;
    *cq = notified;
    *cq_context = notified->cq_context;
    return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned nevents)
{
    LOCKED;
    struct completions *queue = queue_of(cq);

    /* ibacm acknowledges one for each completion, which libibverbs lets pass. */
    queue->unacked -= nevents < queue->unacked ? nevents : queue->unacked;
    link_wake();
}
