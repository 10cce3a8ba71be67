/* Refusals for the verbs that programs reach through a context's table of functions. */
#include "sim/live/preload/preload.h"

/* Each ignores its arguments, so one form serves whatever its entry in the table takes. */
#define POINTER_VERBS(X) \
    X(alloc_dm) \
    X(alloc_null_mr) \
    X(alloc_parent_domain) \
    X(alloc_td) \
    X(create_counters) \
    X(create_cq_ex) \
    X(create_flow_action_esp) \
    X(create_qp_ex) \
    X(create_rwq_ind_table) \
    X(create_srq_ex) \
    X(create_wq) \
    X(ibv_create_flow) \
    X(open_qp) \
    X(open_xrcd)
#define STATUS_VERBS(X) X(advise_mr) X(modify_cq) X(modify_qp_rate_limit) X(query_rt_values)

#define DEFINE_POINTER_VERB(name) \
    static void *no_##name(void) \
    { \
        return null_with(refuse("the verb " #name)); \
    }
#define DEFINE_STATUS_VERB(name) \
    static int no_##name(void) \
    { \
        return refuse("the verb " #name); \
    }
#define INSTALL(name) verbs->name = (__typeof__(verbs->name))(void (*)(void))no_##name;

POINTER_VERBS(DEFINE_POINTER_VERB)
STATUS_VERBS(DEFINE_STATUS_VERB)

static struct ibv_mw *no_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
    (void)pd;
    (void)type;
    return null_with(refuse("a memory window"));
}

void refuse_extensions(struct verbs_context *verbs)
{
    verbs->context.ops.alloc_mw = no_alloc_mw;
    POINTER_VERBS(INSTALL)
    STATUS_VERBS(INSTALL)
}
