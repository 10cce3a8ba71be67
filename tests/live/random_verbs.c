/* Makes well-formed verbs calls in a random order, and prints how many requests succeeded. */
#include "tests/live/probe.h"

#define ROUNDS 6000
#define POOL 4

static unsigned successes;
static _Alignas(8) uint8_t memory[1 << 14];
static struct ibv_context *context;
static struct ibv_comp_channel *channel;
static struct ibv_pd *pd;
static struct ibv_cq *cqs[POOL];
static struct ibv_srq *srqs[POOL];
static struct ibv_mr *mrs[POOL];
static struct ibv_mw *mws[POOL];
static struct ibv_ah *ahs[POOL];
static struct ibv_qp *qps[POOL];
static const union ibv_gid group = {{0xff, 0x12}};

/* Fills an empty place, and now and then empties a full one. */
#define CYCLE(pool, destroy, made) \
    do { \
        __typeof__(*(pool)) *place = &(pool)[draw(POOL)]; \
        if (!*place) \
            *place = (made); \
        else if (draw(8) == 0 && destroy(*place) == 0) \
            *place = NULL; \
    } while (0)

static struct ibv_ah_attr any_address(void)
{
    struct ibv_port_attr port = {0};

    ibv_query_port(context, 1, &port);
    return (struct ibv_ah_attr){.grh.dgid = group,
                                .dlid = draw(4) ? port.lid : draw(2) * 0xc000 + draw(6),
                                .is_global = draw(8) == 0,
                                .port_num = 1 + (draw(4) == 0)};
}

static void make_or_destroy(void)
{
    struct ibv_ah_attr address = any_address();
    struct ibv_qp_init_attr qp = {.send_cq = cqs[draw(POOL)],
                                  .recv_cq = cqs[draw(POOL)],
                                  .srq = draw(3) ? NULL : srqs[draw(POOL)],
                                  .cap = {draw(20), draw(20), 2, 2, 64},
                                  .qp_type = draw(2) ? IBV_QPT_RC + chance.seed % 3 : IBV_QPT_RC};

    CYCLE(cqs, ibv_destroy_cq, ibv_create_cq(context, 1 + draw(60), NULL, channel, 0));
    CYCLE(srqs, ibv_destroy_srq,
          ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {1 + draw(20), 2}}));
    CYCLE(mrs, ibv_dereg_mr,
          ibv_reg_mr(pd, memory, sizeof(memory), ALL_ACCESS | IBV_ACCESS_MW_BIND));
    CYCLE(mws, ibv_dealloc_mw, ibv_alloc_mw(pd, IBV_MW_TYPE_1 + draw(2)));
    CYCLE(ahs, ibv_destroy_ah, ibv_create_ah(pd, &address));
    CYCLE(qps, ibv_destroy_qp, qp.send_cq && qp.recv_cq ? ibv_create_qp(pd, &qp) : NULL);
}

static void modify(struct ibv_qp *qp)
{
    static const int masks[] = {
        0,
        IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE,
        IBV_QP_PATH_MIG_STATE,
        IBV_QP_EN_SQD_ASYNC_NOTIFY,
        IBV_QP_PORT | IBV_QP_PKEY_INDEX,
        IBV_QP_AV,
    };
    struct ibv_qp_attr attr = {.qp_state = draw(2) ? IBV_QPS_RTS + draw(2) : draw(IBV_QPS_ERR + 1),
                               .path_mig_state = draw(3),
                               .ah_attr = any_address(),
                               .alt_ah_attr = any_address(),
                               .pkey_index = draw(2),
                               .en_sqd_async_notify = 1,
                               .port_num = 1 + draw(2),
                               .alt_timeout = draw(6)};

    attr.alt_port_num = attr.alt_ah_attr.port_num;
    ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[draw(2) ? 0 : draw(COUNT(masks))]);
}

static void change_queues(struct ibv_qp *qp)
{
    ibv_resize_cq(qp->recv_cq, (int)(1 + draw(60)));
    if (qp->srq)
        ibv_modify_srq(qp->srq, &(struct ibv_srq_attr){1 + draw(20), 0, draw(8)}, (int)draw(4));
    (draw(4) ? ibv_detach_mcast : ibv_attach_mcast)(qp, &group, 0xc000);
}

static void post(struct ibv_qp *qp, struct ibv_qp *peer, struct ibv_mr *mr)
{
    struct ibv_sge part = {(uintptr_t)memory, draw(50) ? 64 : draw(2 * sizeof(memory)), mr->lkey};
    struct ibv_sge room = {part.addr, 1024, mr->lkey};
    struct ibv_recv_wr *bad_receive, receive = {.sg_list = &room, .num_sge = 1};
    struct ibv_mw *mw = draw(16) ? NULL : mws[draw(POOL)];
    struct ibv_send_wr *bad_send,
        send = {.sg_list = &part,
                .num_sge = 1,
                .opcode = draw(4) ? IBV_WR_SEND : draw(mw ? IBV_WR_TSO : IBV_WR_LOCAL_INV),
                .send_flags = draw(16) | IBV_SEND_SIGNALED * draw(2),
                .invalidate_rkey = mw ? mw->rkey : 0,
                .wr.rdma = {part.addr, mw ? mw->rkey : mr->rkey},
                .bind_mw = {mw, mw ? mw->rkey : 0, {mr, part.addr, draw(2) * 99UL, ALL_ACCESS}}};

    if (send.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || send.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
        send.wr.atomic.rkey = mr->rkey;
    if (qp->qp_type == IBV_QPT_UD)
        send.wr.ud = (__typeof__(send.wr.ud)){ahs[draw(POOL)], peer->qp_num};
    if (draw(8))
        peer->srq ? ibv_post_srq_recv(peer->srq, &receive, &bad_receive)
                  : ibv_post_recv(peer, &receive, &bad_receive);
    if (qp->qp_type != IBV_QPT_UD || send.wr.ud.ah)
        ibv_post_send(qp, &send, &bad_send);
}

static void poll_cq(struct ibv_cq *cq)
{
    struct ibv_wc wc;

    ibv_req_notify_cq(cq, (int)draw(2));
    while (ibv_poll_cq(cq, 1, &wc) == 1)
        successes += wc.status == IBV_WC_SUCCESS;
}

int main(int argc, char **argv)
{
    require(argc == 2);
    chance.seed = strtoull(argv[1], NULL, 10);
    context = open_first_device();
    require((pd = ibv_alloc_pd(context)) && (channel = ibv_create_comp_channel(context)));
    for (int round = 0; round < ROUNDS; round++) {
        unsigned first = draw(POOL), choice = draw(100);
        struct ibv_qp *qp = qps[first], *peer = qps[first ^ 1];
        struct ibv_mr *mr = mrs[draw(POOL)];

        if (choice < 2 || !qp || !peer) {
            make_or_destroy();
        } else if (choice < 6) {
            connect_locally(qp, peer->qp_num, draw(8));
            connect_locally(peer, qp->qp_num, draw(8));
        } else if (choice < 12) {
            (choice < 10 ? modify : change_queues)(qp);
        } else if (choice < 40) {
            poll_cq(draw(2) ? qp->send_cq : qp->recv_cq);
        } else if (mr) {
            post(qp, peer, mr);
        }
    }
    printf("%u\n", successes);
}
