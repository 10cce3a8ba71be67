/*
 * The verbs that the rxe provider lacks fail inside libibverbs, so the server never hears of them.
 * These take their places in each context, and fail in the same way after saying why.
 */
#include "sim/live/preload/libc.h"
#include "sim/live/preload/link.h"

#define UNUSED __attribute__((unused))

static void *refuse(const char *what)
{
    complain("%s is not emulated", what);
    errno = EOPNOTSUPP;
    return NULL;
}

static struct ibv_xrcd *open_xrcd(UNUSED struct ibv_context *context,
                                  UNUSED struct ibv_xrcd_init_attr *attributes)
{
    return refuse("XRC");
}

static struct ibv_dm *alloc_dm(UNUSED struct ibv_context *context,
                               UNUSED struct ibv_alloc_dm_attr *attributes)
{
    return refuse("device memory");
}

static struct ibv_flow *create_flow(UNUSED struct ibv_qp *qp,
                                    UNUSED struct ibv_flow_attr *attributes)
{
    return refuse("flow steering");
}

static struct ibv_wq *create_wq(UNUSED struct ibv_context *context,
                                UNUSED struct ibv_wq_init_attr *attributes)
{
    return refuse("a work queue outside a queue pair");
}

static struct ibv_td *alloc_td(UNUSED struct ibv_context *context,
                               UNUSED struct ibv_td_init_attr *attributes)
{
    return refuse("a thread domain");
}

static struct ibv_pd *alloc_parent_domain(UNUSED struct ibv_context *context,
                                          UNUSED struct ibv_parent_domain_init_attr *attributes)
{
    return refuse("a parent domain");
}

static struct ibv_counters *create_counters(UNUSED struct ibv_context *context,
                                            UNUSED struct ibv_counters_init_attr *attributes)
{
    return refuse("a set of flow counters");
}

static struct ibv_mr *alloc_null_mr(UNUSED struct ibv_pd *pd)
{
    return refuse("a null memory region");
}

/* A plug-in's libibverbs is not among the libraries that RTLD_NEXT searches, so it is named. */
static void *next_verb(const char *name)
{
    void *next = dlsym(RTLD_NEXT, name);

    return next ? next : dlsym(dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD), name);
}

INTERPOSED struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context =
        ((__typeof__(&ibv_open_device))next_verb("ibv_open_device"))(device);
    struct verbs_context *verbs = context ? verbs_get_ctx_op(context, alloc_null_mr) : NULL;

    if (verbs) {
        verbs->open_xrcd = open_xrcd;
        verbs->alloc_dm = alloc_dm;
        verbs->ibv_create_flow = create_flow;
        verbs->create_wq = create_wq;
        verbs->alloc_td = alloc_td;
        verbs->alloc_parent_domain = alloc_parent_domain;
        verbs->create_counters = create_counters;
        verbs->alloc_null_mr = alloc_null_mr;
    }
    return context;
}

INTERPOSED int ibv_rereg_mr(UNUSED struct ibv_mr *mr, UNUSED int flags, UNUSED struct ibv_pd *pd,
                            UNUSED void *address, UNUSED size_t length, UNUSED int access)
{
    refuse("registering a memory region again");
    return IBV_REREG_MR_ERR_CMD;
}
