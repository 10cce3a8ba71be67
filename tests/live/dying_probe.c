/*
 * Kills a sender at each instruction between the copy of its message and the completion, and prints
 * how many those are. Each time, the receiver must get an event, and every receive back once.
 */
#include "tests/live/probe.h"

#include <poll.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#define RECEIVES 4
#define PATIENCE_MS 10000

enum progress { COPIED, COMPLETED, NOTIFIED };

static volatile uint8_t byte;

struct end {
    struct ibv_cq *cq;
    struct ibv_mr *mr;
};

static struct end open_end(void)
{
    struct ibv_context *context = open_first_device();
    struct end end = {
        ibv_create_cq(context, 2 * RECEIVES, NULL, ibv_create_comp_channel(context), 0),
        ibv_reg_mr(ibv_alloc_pd(context), (void *)&byte, 1, IBV_ACCESS_LOCAL_WRITE)};

    require(end.cq && end.mr);
    return end;
}

static struct ibv_qp *add_qp(const struct end *end)
{
    struct ibv_qp *qp =
        ibv_create_qp(end->mr->pd, &(struct ibv_qp_init_attr){.send_cq = end->cq,
                                                              .recv_cq = end->cq,
                                                              .cap = {RECEIVES, RECEIVES, 1, 1},
                                                              .qp_type = IBV_QPT_RC});

    require(qp);
    return qp;
}

static void connect_over(struct ibv_qp *qp, int socket)
{
    uint32_t peer;

    require(write(socket, &qp->qp_num, sizeof(peer)) == sizeof(peer) &&
            read(socket, &peer, sizeof(peer)) == sizeof(peer));
    require(connect_locally(qp, peer, 12));
}

/* The second message has a route, so this process delivers it by itself. */
static void send_twice(int socket)
{
    struct end end = open_end();
    struct ibv_qp *qp = add_qp(&end);
    struct ibv_sge part = {(uintptr_t)&byte, 1, end.mr->lkey};
    struct ibv_send_wr *bad,
        send = {
            .sg_list = &part, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};

    connect_over(qp, socket);
    byte = 1;
    require(ibv_post_send(qp, &send, &bad) == 0);
    while (ibv_poll_cq(end.cq, 1, &(struct ibv_wc){0}) == 0)
        continue;
    byte = 2;
    require(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 && raise(SIGSTOP) == 0);
    ibv_post_send(qp, &send, &bad);
    _Exit(1);
}

static void advance(pid_t sender, enum __ptrace_request how)
{
    int status;

    require(ptrace(how, sender, NULL, NULL) == 0 && waitpid(sender, &status, 0) == sender &&
            WIFSTOPPED(status));
}

static bool has_event(const struct end *end, int patience_ms)
{
    return poll(&(struct pollfd){end->cq->channel->fd, POLLIN}, 1, patience_ms) == 1;
}

static void expect_receive(const struct end *end, uint64_t number, int steps)
{
    struct ibv_wc wc = {.wr_id = UINT64_MAX};

    for (int waited_ms = 0; waited_ms < PATIENCE_MS && !ibv_poll_cq(end->cq, 1, &wc); waited_ms++)
        usleep(1000);
    if (wc.wr_id != number) {
        fprintf(stderr, "killed after %d steps, receive %d did not come next\n", steps,
                (int)number);
        exit(1);
    }
}

/* Returns how far the sender had got. */
static enum progress kill_after(const struct end *end, int steps)
{
    struct ibv_qp *qp = add_qp(end);
    struct ibv_sge part = {(uintptr_t)&byte, 1, end->mr->lkey};
    struct ibv_recv_wr *bad, receive = {.sg_list = &part, .num_sge = 1};
    struct ibv_cq *woken;
    int sockets[2];

    require(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);

    pid_t sender = fork();

    if (sender == 0)
        send_twice(sockets[1]);
    connect_over(qp, sockets[0]);
    for (; receive.wr_id < RECEIVES; receive.wr_id++)
        require(ibv_post_recv(qp, &receive, &bad) == 0);
    require(waitpid(sender, NULL, 0) == sender);
    expect_receive(end, 0, steps);
    require(ibv_req_notify_cq(end->cq, 0) == 0);
    while (byte != 2)
        advance(sender, PTRACE_SYSCALL);
    for (int step = 0; step < steps; step++)
        advance(sender, PTRACE_SINGLESTEP);

    int polled = ibv_poll_cq(end->cq, 1, &(struct ibv_wc){0});
    enum progress progress = has_event(end, 0) ? NOTIFIED : polled ? COMPLETED : COPIED;

    require(kill(sender, SIGKILL) == 0 && waitpid(sender, NULL, 0) == sender);
    require(ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE) == 0);
    require(has_event(end, PATIENCE_MS));
    for (int number = 1 + polled; number < RECEIVES; number++)
        expect_receive(end, number, steps);
    require(ibv_destroy_qp(qp) == 0 && ibv_poll_cq(end->cq, 1, &(struct ibv_wc){0}) == 0);
    while (has_event(end, 0) && ibv_get_cq_event(end->cq->channel, &woken, &(void *){0}) == 0)
        ibv_ack_cq_events(woken, 1);
    close(sockets[0]);
    close(sockets[1]);
    return progress;
}

int main(void)
{
    struct end end = open_end();
    int steps = 0;

    while (kill_after(&end, steps) == COPIED)
        steps++;
    /* Raising the event takes many more instructions, so the gaps grow. */
    for (int later = 1; kill_after(&end, steps + later) != NOTIFIED;)
        later += 1 + later / 4;
    printf("%d\n", steps);
}
