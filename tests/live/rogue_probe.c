/* A broken program, of the kind that its first argument names. */
#include "tests/live/probe.h"

#include <fcntl.h>
#include <infiniband/umad.h>
#include <rdma/rdma_cma.h>
#include <string.h>
#include <sys/mman.h>

#define ROUNDS 3000
#define MANY_QUEUES 1000
#define COMMANDS 45
#define EXTENDED_COMMAND 0x80000000U

static uint8_t memory[1 << 16];
static struct ibv_context *context;
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static struct ibv_qp *qps[2];

static void connect_both(void)
{
    for (int i = 0; i < 2; i++)
        require(connect_locally(qps[i], qps[!i]->qp_num, 4));
}

static struct ibv_qp *new_qp(void)
{
    struct ibv_qp *qp = ibv_create_qp(
        mr->pd, &(struct ibv_qp_init_attr){
                    .send_cq = cq, .recv_cq = cq, .cap = {8, 8, 2, 2}, .qp_type = IBV_QPT_RC});

    require(qp);
    return qp;
}

static void set_up(void)
{
    context = open_first_device();
    cq = ibv_create_cq(context, 15, NULL, ibv_create_comp_channel(context), 0);
    mr = ibv_reg_mr(ibv_alloc_pd(context), memory, sizeof(memory), ALL_ACCESS);
    require(cq && mr);
    for (int i = 0; i < 2; i++)
        qps[i] = new_qp();
    connect_both();
}

/* Mostly values that get past the first checks. */
static uint32_t any_word(void)
{
    const uint32_t words[] = {0,
                              0,
                              0,
                              1,
                              2,
                              draw(8),
                              draw(300),
                              draw(UINT32_MAX),
                              UINT32_MAX,
                              mr->lkey,
                              mr->handle,
                              mr->pd->handle,
                              cq->handle,
                              qps[0]->handle,
                              qps[1]->handle};

    return words[draw(sizeof(words) / sizeof(*words))];
}

static void sends_garbage(void)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct rdma_cm_id *id;

    require(channel && rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);

    const int fds[] = {context->cmd_fd, channel->fd, umad_open_port(NULL, 0)};
    /* A command that works may write its response, so that must be a place which does not matter.
     */
    uint64_t response = (uintptr_t)memory;

    require(umad_register(fds[2], 0x81, 1, 0, NULL) == 0 &&
            fcntl(fds[1], F_SETFL, O_NONBLOCK) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        uint32_t words[100];
        unsigned device = draw(3);

        for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++)
            words[i] = any_word();
        if (device < 2) {
            words[0] = draw(COMMANDS) | (draw(8) ? 0 : EXTENDED_COMMAND);
            words[1] = draw(128) << 16;
        }
        if (draw(4))
            memcpy(&words[2], &response, sizeof(response));
        if (write(fds[device], words, draw(4) ? sizeof(words) - 100 : draw(sizeof(words))) == 0)
            break;
    }
}

/* The rings are the start of the device file, after the page that the context has for itself. */
static void scribbles_on_its_queues(void)
{
    size_t size = (size_t)lseek(context->cmd_fd, 0, SEEK_END), rings = (size_t)5 * 4096;
    uint32_t *words = mmap(NULL, rings, PROT_READ | PROT_WRITE, MAP_SHARED, context->cmd_fd,
                           (off_t)(size - rings));
    struct ibv_sge part = {(uintptr_t)memory, 64, mr->lkey};

    require(words != MAP_FAILED && ftruncate(context->cmd_fd, 0) < 0);
    for (int round = 0; round < ROUNDS; round++) {
        struct ibv_send_wr *bad_send, send = {.sg_list = &part,
                                              .num_sge = 1,
                                              .opcode = draw(IBV_WR_ATOMIC_FETCH_AND_ADD + 1),
                                              .send_flags = draw(2) * IBV_SEND_SIGNALED,
                                              .wr.rdma = {part.addr, mr->rkey}};
        struct ibv_recv_wr *bad_receive, receive = {.sg_list = &part, .num_sge = 1};
        uint32_t *ring = words + (size_t)draw(5) * 1024;
        /* The provider would itself crash on a ring's shape, or an index past its end. */
        const unsigned places[] = {2 + draw(8), 32, 64, 96 + draw(900)};
        unsigned place = places[draw(4)];

        ibv_post_recv(qps[draw(2)], &receive, &bad_receive);
        ring[place] = place == 32 || place == 64 ? draw(16) : any_word();
        ibv_post_send(qps[draw(2)], &send, &bad_send);
        ibv_poll_cq(cq, 4, (struct ibv_wc[4]){{0}});
        if (round % 20 == 0) {
            for (size_t i = 0; i < 5; i++)
                words[i * 1024 + 2] = 0;
            connect_both();
        }
    }
}

/* Each queue pair sends to itself, and has no receive. The retries are more than a server can do.
 */
static void waits_on_many_queues(void)
{
    struct ibv_send_wr *bad, send = {.opcode = IBV_WR_SEND};
    static struct ibv_qp *many[MANY_QUEUES];

    for (size_t i = 0; i < COUNT(many); i++) {
        many[i] = new_qp();
        require(connect_locally(many[i], many[i]->qp_num, 14));
    }
    for (size_t i = 0; i < COUNT(many); i++)
        require(ibv_post_send(many[i], &send, &bad) == 0);
}

/* Has memory where the program before it had a region, and says on request if it has changed. */
static void waits_at(uintptr_t address)
{
    uintptr_t page = (uintptr_t)getpagesize();
    const uint8_t *bytes = mmap((void *)(address / page * page), 2 * page, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

    require(bytes != MAP_FAILED);
    puts("\"mapped\"");
    fflush(stdout);
    getchar();
    puts(memcmp(bytes, memory, 2 * page) == 0 ? "\"untouched\"" : "\"changed\"");
}

int main(int argc, char **argv)
{
    require(argc == 3);
    chance.seed = strtoull(argv[2], NULL, 10);
    if (strcmp(argv[1], "waits_at") == 0) {
        waits_at(chance.seed);
        return 0;
    }
    set_up();
    if (strcmp(argv[1], "sends_garbage") == 0)
        sends_garbage();
    else if (strcmp(argv[1], "waits_on_many_queues") == 0)
        waits_on_many_queues();
    else
        scribbles_on_its_queues();
    _Exit(0);
}
