/* The commands on protection domains, and on the regions, windows and address handles in them. */
#include "sim/live/kernel/commands.h"
#include "sim/live/kernel/qp.h"
#include "sim/live/kernel/strict.h"
#include "sim/live/kernel/windows.h"

#include <rdma/ib_user_ioctl_verbs.h>
#include <unistd.h>

#define KNOWN_ACCESS \
    (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
     IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB | \
     IB_UVERBS_ACCESS_OPTIONAL_RANGE)

/* All four requests are just the handle. */
static int destroy(const struct command *command, enum record_kind kind, const char *verb)
{
    struct object *object =
        context_find(command->context, *(const uint32_t *)command->request, kind);

    if (!object)
        return EINVAL;
    if (object->users > 0)
        return strict_busy(object, verb);
    strict_check_destroy(object);
    context_remove(object);
    return 0;
}

int alloc_pd(const struct command *command)
{
    struct object *pd = context_add(command->context, RECORD_PD, sizeof(*pd));

    if (!pd)
        return ENOMEM;
    ((struct ib_uverbs_alloc_pd_resp *)command->response)->pd_handle = pd->record.handle;
    return 0;
}

int dealloc_pd(const struct command *command)
{
    return destroy(command, RECORD_PD, "ibv_dealloc_pd");
}

/* Gives a region or a window its first key. */
static void *add_memory(struct context *context, struct object *pd, enum record_kind kind,
                        size_t size)
{
    struct object *object = context_add(context, kind, size);

    if (!object)
        return NULL;

    uint32_t handle = object->record.handle;

    object_use(object, 0, pd);
    object->record.memory.pd = pd->record.handle;
    object->record.memory.key =
        handle_index(handle) << KEY_TAG_BITS | (uint8_t)(handle / TABLE_RECORDS);
    return object;
}

int reg_mr(const struct command *command)
{
    const struct ib_uverbs_reg_mr *request = command->request;
    struct object *pd = context_find(command->context, request->pd_handle, RECORD_PD);
    uint32_t access = request->access_flags;

    if (access & IBV_ACCESS_ON_DEMAND)
        return process_refuse(command->process, "on-demand paging");
    if (!pd || access & ~KNOWN_ACCESS || request->start + request->length < request->start ||
        (request->start ^ request->hca_va) % (uint64_t)getpagesize() != 0 ||
        (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) &&
         !(access & IBV_ACCESS_LOCAL_WRITE)))
        return EINVAL;

    struct object *region = add_memory(command->context, pd, RECORD_MR, sizeof(*region));

    if (!region)
        return ENOMEM;

    struct memory_record *memory = &region->record.memory;

    memory->address = request->start;
    memory->iova = access & IBV_ACCESS_ZERO_BASED ? 0 : request->hca_va;
    memory->length = request->length;
    memory->access = access;
    object_publish(region);
    *(struct ib_uverbs_reg_mr_resp *)command->response =
        (struct ib_uverbs_reg_mr_resp){region->record.handle, memory->key, memory->key};
    return 0;
}

int dereg_mr(const struct command *command)
{
    return destroy(command, RECORD_MR, "ibv_dereg_mr");
}

int alloc_mw(const struct command *command)
{
    const struct ib_uverbs_alloc_mw *request = command->request;
    struct ib_uverbs_alloc_mw_resp *response = command->response;
    struct object *pd = context_find(command->context, request->pd_handle, RECORD_PD);

    if (!pd || (request->mw_type != IBV_MW_TYPE_1 && request->mw_type != IBV_MW_TYPE_2))
        return EINVAL;

    struct window *window = add_memory(command->context, pd, RECORD_MW, sizeof(*window));

    if (!window)
        return ENOMEM;
    window->type = request->mw_type;
    object_publish(&window->object);
    response->mw_handle = window->object.record.handle;
    response->rkey = window->object.record.memory.key;
    return 0;
}

int dealloc_mw(const struct command *command)
{
    return destroy(command, RECORD_MW, "ibv_dealloc_mw");
}

int create_ah(const struct command *command)
{
    const struct ib_uverbs_create_ah *request = command->request;
    struct object *pd = context_find(command->context, request->pd_handle, RECORD_PD);
    struct live_host *host = command->process->host;

    if (!pd || !address_is_valid(command->context->file.adapter, &request->attr))
        return EINVAL;

    struct address_handle *ah = fabric_make_handle(host->model)
                                    ? context_add(command->context, RECORD_AH, sizeof(*ah))
                                    : NULL;

    if (!ah)
        return ENOMEM;
    ah->address = request->attr;
    ah->pd = pd->record.handle;
    object_use(&ah->object, 0, pd);
    object_publish(&ah->object);
    host->handles_made++;
    host->peak_handles = MAX(host->peak_handles, host->held[RECORD_AH]);
    ((struct ib_uverbs_create_ah_resp *)command->response)->ah_handle = ah->object.record.handle;
    /* This is struct rxe_create_ah_resp's ah_num, which Linux 5.15's headers lack. */
    *(uint32_t *)command->provider_response = ah->object.record.handle;
    return 0;
}

int destroy_ah(const struct command *command)
{
    return destroy(command, RECORD_AH, "ibv_destroy_ah");
}
