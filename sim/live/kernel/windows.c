/* Binding and invalidating memory windows, and atomic operations. */
#include "sim/live/kernel/windows.h"

#define REGION_USED 1 /* a window's place for the region that it is bound to */
#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

static struct object *find_in_domain(const struct qp *qp, uint32_t key, enum record_kind kind)
{
    struct object *object = object_find_key(qp->object.kernel, key);

    return object && object->record.kind == kind && object->record.memory.pd == qp->sender.qp.qp.pd
               ? object
               : NULL;
}

struct window *window_to_invalidate(const struct qp *qp, uint32_t rkey)
{
    struct window *window = (struct window *)find_in_domain(qp, rkey, RECORD_MW);

    return window && window->type == IBV_MW_TYPE_2 ? window : NULL;
}

void window_invalidate(struct window *window)
{
    struct memory_record *memory = &window->object.record.memory;

    *memory = (struct memory_record){.key = memory->key, .pd = memory->pd};
    object_use(&window->object, REGION_USED, NULL);
    object_publish(&window->object);
}

static bool may_bind(const struct memory_record *region, const struct rxe_send_wr *wr)
{
    uint64_t offset = wr->wr.mw.addr - region->iova;
    bool writes = wr->wr.mw.access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);

    return region->access & IBV_ACCESS_MW_BIND &&
           (!writes || region->access & IBV_ACCESS_LOCAL_WRITE) && wr->wr.mw.addr >= region->iova &&
           offset <= region->length && wr->wr.mw.length <= region->length - offset;
}

static enum attempt bind_window(struct qp *qp, const struct rxe_send_wr *wr)
{
    struct window *window = (struct window *)find_in_domain(qp, wr->wr.mw.mw_rkey, RECORD_MW);
    struct object *region = find_in_domain(qp, wr->wr.mw.mr_lkey, RECORD_MR);
    bool unbinds = wr->wr.mw.length == 0;

    /* One of type 2 must be invalidated before it is bound again. */
    if (!window ||
        (window->type == IBV_MW_TYPE_2 && (unbinds || window->object.uses[REGION_USED])) ||
        (!unbinds && !(region && may_bind(&region->record.memory, wr))))
        return ATTEMPT_BAD_BIND;

    struct memory_record *memory = &window->object.record.memory;

    memory->key = (memory->key >> KEY_TAG_BITS << KEY_TAG_BITS) | (uint8_t)wr->wr.mw.rkey;
    window_invalidate(window);
    if (unbinds)
        return ATTEMPT_DONE;
    memory->address = region->record.memory.address + (wr->wr.mw.addr - region->record.memory.iova);
    memory->iova = wr->wr.mw.access & IBV_ACCESS_ZERO_BASED ? 0 : wr->wr.mw.addr;
    memory->length = wr->wr.mw.length;
    memory->access = wr->wr.mw.access & REMOTE_ACCESS;
    memory->qp = window->type == IBV_MW_TYPE_2 ? qp->object.record.handle : 0;
    object_use(&window->object, REGION_USED, region);
    object_publish(&window->object);
    return ATTEMPT_DONE;
}

enum attempt windows_perform(struct qp *qp, const struct work *work)
{
    if (work->effects & EFFECT_BIND)
        return bind_window(qp, &work->wr);

    struct window *window = window_to_invalidate(qp, work->wr.ex.invalidate_rkey);

    if (!window)
        return ATTEMPT_BAD_BIND;
    window_invalidate(window);
    return ATTEMPT_DONE;
}

enum attempt atomic_perform(const struct qp *qp, const struct work *work, const struct route *route,
                            const struct receiver *peer)
{
    const struct engine *engine = qp->sender.engine;
    const __typeof__(work->wr.wr.atomic) *operands = &work->wr.wr.atomic;
    struct buffers remote, old, new;
    uint64_t old_value = 0, new_value = 0;

    if (operands->remote_addr % sizeof(old_value) != 0 ||
        !(peer->qp.qp.access & IBV_ACCESS_REMOTE_ATOMIC))
        return ATTEMPT_INVALID_REQUEST;
    buffers_begin(&remote, &peer->context.space);
    buffers_of_own(&old, engine, &old_value, sizeof(old_value));
    buffers_of_own(&new, engine, &new_value, sizeof(new_value));
    if (!buffers_add_remote(&remote, engine, &peer->qp, operands->rkey, operands->remote_addr,
                            sizeof(old_value), IBV_ACCESS_REMOTE_ATOMIC))
        return ATTEMPT_REMOTE_ACCESS;

    bool adds = work->wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    bool reached = buffers_copy(engine, &old, &remote) == COPY_DONE;

    if (reached && (adds || old_value == operands->compare_add)) {
        new_value = adds ? old_value + operands->compare_add : operands->swap;
        reached = buffers_copy(engine, &remote, &new) == COPY_DONE;
    }
    if (!reached)
        return space_is_alive(engine, &remote.space) ? ATTEMPT_REMOTE_ACCESS : ATTEMPT_SILENT;
    transfer_count(&qp->sender, route, sizeof(old_value), true);
    return buffers_copy(engine, &work->local, &old) == COPY_DONE ? ATTEMPT_DONE
                                                                 : ATTEMPT_LOCAL_PROTECTION;
}
