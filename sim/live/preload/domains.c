/* Verbs: protection domains, memory regions and address handles. */
#include "sim/live/preload/preload.h"

#include <sys/mman.h>
#include <unistd.h>

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

static struct domain *domain_of(struct ibv_pd *pd)
{
    return IBWAY_OWNER(pd, struct domain, public);
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    LOCKED;
    int error = context_acquire(context, LIVE_PD);

    if (error)
        return null_with(error);

    struct domain *domain = allocate(sizeof(*domain));

    domain->public.context = context;
    return &domain->public;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    LOCKED;
    if (domain_of(pd)->users > 0) {
        complain("ibv_dealloc_pd: %u objects are still in the domain", domain_of(pd)->users);
        return errno = EBUSY;
    }
    context_release(pd->context, LIVE_PD);
    free(domain_of(pd));
    return 0;
}

static bool is_mapped(void *addr, size_t length)
{
    size_t into_page = (uintptr_t)addr % (size_t)getpagesize();

    return msync((char *)addr - into_page, into_page + length, MS_ASYNC) == 0;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned access)
{
    static uint32_t last_key;
    LOCKED;
    bool changed_by_peers = access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);

    if (access & IBV_ACCESS_ON_DEMAND)
        return null_with(refuse("on-demand paging"));
    if (length == 0 || (changed_by_peers && !(access & IBV_ACCESS_LOCAL_WRITE)))
        return null_with(EINVAL);
    if (!is_mapped(addr, length))
        return null_with(EFAULT);

    int error = context_acquire(pd->context, LIVE_MR);

    if (error)
        return null_with(error);

    struct region *region = allocate(sizeof(*region));

    /* Keys are far apart, so that one which is off by a little matches nothing. */
    last_key += 0x101;
    region->public = (struct ibv_mr){.context = pd->context,
                                     .pd = pd,
                                     .addr = addr,
                                     .length = length,
                                     .lkey = last_key,
                                     .rkey = last_key};
    region->iova = iova;
    region->access = access;
    LIST_INSERT_HEAD(&domain_of(pd)->regions, region, in_domain);
    domain_of(pd)->users++;
    return &region->public;
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                               int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, iova, (unsigned)access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned)access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    LOCKED;
    struct region *region = IBWAY_OWNER(mr, struct region, public);

    if (region->users > 0)
        misuse("ibv_dereg_mr: the memory region is in use by %u work requests", region->users);
    context_release(mr->context, LIVE_MR);
    domain_of(mr->pd)->users--;
    LIST_REMOVE(region, in_domain);
    free(region);
    return 0;
}

struct region *domain_find_region(struct ibv_pd *pd, const struct ibv_sge *sge, unsigned access)
{
    struct region *region = LIST_FIRST(&domain_of(pd)->regions);

    while (region && region->public.lkey != sge->lkey)
        region = LIST_NEXT(region, in_domain);
    if (!region || (region->access & access) != access || sge->addr < region->iova)
        return NULL;

    uint64_t offset = sge->addr - region->iova, length = region->public.length;

    return offset <= length && sge->length <= length - offset ? region : NULL;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    LOCKED;
    unsigned ports = context_of(pd->context)->device->info.port_count;

    if (attr->port_num < 1 || attr->port_num > ports || attr->sl > 15 ||
        (attr->is_global && attr->grh.sgid_index != 0))
        return null_with(EINVAL);

    int error = context_acquire(pd->context, LIVE_AH);

    if (error)
        return null_with(error);

    struct handle *handle = allocate(sizeof(*handle));

    handle->public = (struct ibv_ah){.context = pd->context, .pd = pd};
    handle->attr = *attr;
    domain_of(pd)->users++;
    return &handle->public;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    LOCKED;
    struct handle *handle = IBWAY_OWNER(ah, struct handle, public);

    if (handle->users > 0)
        misuse("ibv_destroy_ah: the address handle is in use by %u sends", handle->users);
    context_release(ah->context, LIVE_AH);
    domain_of(ah->pd)->users--;
    free(handle);
    return 0;
}

int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port_num, struct ibv_wc *wc,
                        struct ibv_grh *grh, struct ibv_ah_attr *ah_attr)
{
    union ibv_gid own;

    *ah_attr = (struct ibv_ah_attr){
        .dlid = wc->slid, .sl = wc->sl, .src_path_bits = wc->dlid_path_bits, .port_num = port_num};
    if (!(wc->wc_flags & IBV_WC_GRH))
        return 0;

    /* As in libibverbs, the packet must have been sent to one of the port's GIDs. */
    if (ibv_query_gid(context, port_num, 0, &own) != 0 ||
        memcmp(own.raw, grh->dgid.raw, sizeof(own.raw)) != 0)
        return -1;

    uint32_t class_and_flow = be32toh(grh->version_tclass_flow);

    ah_attr->is_global = 1;
    ah_attr->grh = (struct ibv_global_route){.dgid = grh->sgid,
                                             .flow_label = class_and_flow & IB_GRH_FLOWLABEL_MASK,
                                             .traffic_class = (uint8_t)(class_and_flow >> 20),
                                             .hop_limit = grh->hop_limit};
    return 0;
}

struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh,
                                     uint8_t port_num)
{
    struct ibv_ah_attr attr;

    if (ibv_init_ah_from_wc(pd->context, port_num, wc, grh, &attr) != 0)
        return null_with(EINVAL);
    return ibv_create_ah(pd, &attr);
}
