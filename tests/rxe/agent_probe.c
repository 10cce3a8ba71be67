/* Takes two agents on one port through what ibway-ping leaves out, printing each step that works.
 */
#include <err.h>
#include <ibway/agent.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))

struct side {
    struct ibway_agent *agent;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    ibway_handle endpoint;
    char buffer[16];
};

static const struct ibway_data no_data;

static void open_side(struct side *side)
{
    char error[IBWAY_AGENT_ERROR_SIZE];

    side->agent = ibway_agent_open(&(struct ibway_agent_config){0}, error);
    if (!side->agent)
        errx(1, "%s", error);

    struct ibv_pd *pd = ibv_alloc_pd(ibway_agent_verbs(side->agent));

    side->cq = ibv_create_cq(ibway_agent_verbs(side->agent), 8, NULL, NULL, 0);
    side->mr = ibv_reg_mr(pd, side->buffer, sizeof(side->buffer), IBV_ACCESS_LOCAL_WRITE);
    side->qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){.send_cq = side->cq,
                                                            .recv_cq = side->cq,
                                                            .cap = {2, 2, 1, 1},
                                                            .qp_type = IBV_QPT_RC});
    REQUIRE(!ibway_agent_attach(side->agent, side->qp, NULL, 0, &side->endpoint));
}

/* Only through the descriptor, so that one that fails to become readable hangs the test. */
static struct ibway_connection_event await(const struct side *side,
                                           enum ibway_connection_event_type type)
{
    struct pollfd ready = {ibway_agent_fd(side->agent), POLLIN};
    struct ibway_connection_event event;

    do
        REQUIRE(poll(&ready, 1, 60000) == 1);
    while (!ibway_agent_event(side->agent, &event));
    if (event.type != type)
        errx(1, "expected %s, but got %s: %s", ibway_connection_event_name(type),
             ibway_connection_event_name(event.type), ibway_connection_event_cause(&event));
    return event;
}

/* Lets a side work until it has sent such a message. */
static void await_sent(const struct side *side, enum ibway_cm_kind kind)
{
    const uint64_t *sent = &ibway_agent_inspect(side->agent)->sent[kind - IBWAY_CM_REQ];
    struct pollfd ready = {ibway_agent_fd(side->agent), POLLIN};
    struct ibway_connection_event event;

    for (uint64_t before = *sent; *sent == before;)
        REQUIRE(poll(&ready, 1, 60000) == 1 && !ibway_agent_event(side->agent, &event));
}

static void transfer(struct side *from, struct side *to, const char *text)
{
    struct ibv_sge source = {(uintptr_t)from->buffer, sizeof(from->buffer), from->mr->lkey};
    struct ibv_sge sink = {(uintptr_t)to->buffer, sizeof(to->buffer), to->mr->lkey};
    struct ibv_send_wr *bad_send, send = {.sg_list = &source, .num_sge = 1, .opcode = IBV_WR_SEND};
    struct ibv_recv_wr *bad_receive, receive = {.sg_list = &sink, .num_sge = 1};
    struct ibv_wc completion;

    snprintf(from->buffer, sizeof(from->buffer), "%s", text);
    REQUIRE(!ibv_post_recv(to->qp, &receive, &bad_receive));
    REQUIRE(!ibv_post_send(from->qp, &send, &bad_send));
    while (!ibv_poll_cq(to->cq, 1, &completion))
        poll(NULL, 0, 1);
    REQUIRE(!completion.status);
    puts(to->buffer);
}

static void start(const struct side *from, const struct side *to, enum ibway_connect_mode mode,
                  uint64_t service_id)
{
    REQUIRE(!ibway_agent_connect(from->agent, from->endpoint, ibway_agent_address(to->agent),
                                 &(struct ibway_connect){.mode = mode, .service_id = service_id}));
}

static void end_and_reuse(const struct side *a, const struct side *b)
{
    struct ibv_wc flushed;

    REQUIRE(!ibway_agent_disconnect(a->agent, a->endpoint, IBWAY_DISCONNECT_ABRUPT));
    REQUIRE(ibway_agent_reuse(a->agent, a->endpoint) == IBWAY_CM_QP_BUSY);
    await(a, IBWAY_CONNECTION_DISCONNECTED);
    await(b, IBWAY_CONNECTION_DISCONNECTED);
    for (const struct side *side = a; side; side = side == a ? b : NULL) {
        await(side, IBWAY_CONNECTION_REUSABLE);
        while (ibv_poll_cq(side->cq, 1, &flushed) > 0)
            continue;
        REQUIRE(!ibway_agent_reuse(side->agent, side->endpoint));
    }
}

int main(void)
{
    static struct side a, b;
    ibway_handle point;

    setvbuf(stdout, NULL, _IOLBF, 0);
    open_side(&a);
    open_side(&b);
    REQUIRE(!ibway_agent_listen(b.agent, &(struct ibway_service){{1}}, &point));
    REQUIRE(!ibway_agent_listen(b.agent, &(struct ibway_service){{2}}, &point));

    start(&a, &b, IBWAY_CONNECT_CLIENT, 1);
    REQUIRE(!ibway_agent_hand_off(b.agent, await(&b, IBWAY_CONNECTION_REQUEST).handle, 2));
    REQUIRE(!ibway_agent_accept(b.agent, await(&b, IBWAY_CONNECTION_REQUEST).handle, b.endpoint,
                                no_data));
    await(&a, IBWAY_CONNECTION_ESTABLISHED);
    transfer(&a, &b, "handed off");
    /* It has not read the RTU yet. */
    REQUIRE(!ibway_agent_first_data(b.agent, b.endpoint));
    await(&b, IBWAY_CONNECTION_ESTABLISHED);
    end_and_reuse(&a, &b);

    /* On one adapter the lower QPN turns passive. */
    REQUIRE(a.qp->qp_num < b.qp->qp_num);
    start(&a, &b, IBWAY_CONNECT_PEER, 3);
    start(&b, &a, IBWAY_CONNECT_PEER, 3);
    await_sent(&a, IBWAY_CM_REP);
    await(&b, IBWAY_CONNECTION_ESTABLISHED);
    await(&a, IBWAY_CONNECTION_ESTABLISHED);
    transfer(&b, &a, "peer to peer");
    end_and_reuse(&b, &a);

    start(&a, &b, IBWAY_CONNECT_CLIENT, 1);
    await(&b, IBWAY_CONNECTION_REQUEST);
    puts("waiting");
    puts(ibway_connection_event_cause(
        (struct ibway_connection_event[]){await(&a, IBWAY_CONNECTION_FAILED)}));
    return 0;
}
