/* Uses, and misuses, an adapter in the way that its argument names. It exits 0 if all was right. */
#include "engine/base/bytes.h"
#include "engine/wire/sa.h"

#include <infiniband/umad.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEPTH 4
#define GRH 40
#define QKEY 0x1234
#define PATIENCE_MS 30000

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))

static struct ibv_context *context;
static struct ibv_port_attr port;
static union ibv_gid gid;
static struct ibv_pd *pd;
static struct ibv_comp_channel *channel;
static struct ibv_cq *sent, *received;
static struct ibv_mr *mr;
static struct ibv_ah *to_self;
static struct ibv_qp *sender, *receiver;
static struct {
    uint8_t out[64];
    uint8_t in[GRH + 64];
} memory;

static _Noreturn void fail(int line, const char *condition)
{
    fprintf(stderr, "adapter_probe.c:%d: %s is false (errno %d)\n", line, condition, errno);
    exit(1);
}

/* Lets the test change the fabric at this point. */
static void let_test_act(void)
{
    puts("waiting");
    fflush(stdout);
    CHECK(getchar() == '\n');
}

static int move(struct ibv_qp *qp, enum ibv_qp_state state, int mask, uint16_t pkey_index)
{
    struct ibv_qp_attr attr = {
        .qp_state = state, .qkey = QKEY, .port_num = 1, .pkey_index = pkey_index};

    return ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask);
}

static struct ibv_qp *new_pair(enum ibv_qp_type type)
{
    struct ibv_qp_init_attr attr = {
        .send_cq = sent, .recv_cq = received, .cap = {DEPTH, DEPTH, 1, 1}, .qp_type = type};

    return ibv_create_qp(pd, &attr);
}

static struct ibv_qp *ready_pair(uint16_t pkey_index)
{
    struct ibv_qp *qp = new_pair(IBV_QPT_UD);

    CHECK(qp);
    CHECK(move(qp, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, pkey_index) == 0);
    CHECK(move(qp, IBV_QPS_RTR, 0, 0) == 0 && move(qp, IBV_QPS_RTS, IBV_QP_SQ_PSN, 0) == 0);
    return qp;
}

static struct ibv_ah *new_handle(uint16_t lid)
{
    return ibv_create_ah(
        pd, &(struct ibv_ah_attr){.dlid = lid, .port_num = 1, .is_global = 1, .grh.dgid = gid});
}

static void set_up(void)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);

    CHECK(devices && devices[0]);
    context = ibv_open_device(devices[0]);
    ibv_free_device_list(devices);
    CHECK(context);
    CHECK(ibv_query_port(context, 1, &port) == 0 && ibv_query_gid(context, 1, 0, &gid) == 0);
    pd = ibv_alloc_pd(context);
    channel = ibv_create_comp_channel(context);
    CHECK(pd && channel);
    sent = ibv_create_cq(context, 2 * DEPTH, NULL, NULL, 0);
    received = ibv_create_cq(context, DEPTH, NULL, channel, 0);
    mr = ibv_reg_mr(pd, &memory, sizeof(memory), IBV_ACCESS_LOCAL_WRITE);
    to_self = new_handle(port.lid);
    CHECK(sent && received && mr && to_self);
    sender = ready_pair(0);
    receiver = ready_pair(0);
}

/* What is left at zero is right for a send from `sender` to `receiver`. */
struct change {
    struct ibv_qp *from;
    struct ibv_ah *handle;
    uint32_t qpn, qkey, lkey, size;
    bool unsignaled;
};

static int send_with(struct change change)
{
    struct ibv_sge part = {(uintptr_t)memory.out, change.size ? change.size : sizeof(memory.out),
                           mr->lkey + change.lkey};
    struct ibv_send_wr *bad, wr = {.sg_list = &part,
                                   .num_sge = 1,
                                   .opcode = IBV_WR_SEND,
                                   .send_flags = change.unsignaled ? 0 : IBV_SEND_SIGNALED,
                                   .wr.ud = {change.handle ? change.handle : to_self,
                                             receiver->qp_num + change.qpn, QKEY + change.qkey}};

    return ibv_post_send(change.from ? change.from : sender, &wr, &bad);
}

static int send_one(void)
{
    return send_with((struct change){0});
}

static int receive_into(uint32_t size)
{
    struct ibv_sge part = {(uintptr_t)memory.in, size, mr->lkey};
    struct ibv_recv_wr *bad, wr = {.sg_list = &part, .num_sge = 1};

    return ibv_post_recv(receiver, &wr, &bad);
}

static struct ibv_wc next(struct ibv_cq *cq)
{
    struct ibv_wc wc;
    int count;

    for (int waited_ms = 0; (count = ibv_poll_cq(cq, 1, &wc)) == 0; waited_ms++)
        CHECK(waited_ms < PATIENCE_MS && poll(NULL, 0, 1) == 0);
    CHECK(count == 1);
    return wc;
}

static bool is_readable(int fd, int wait_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, wait_ms) == 1;
}

static enum ibv_event_type next_event(int wait_ms)
{
    struct ibv_async_event event;

    CHECK(is_readable(context->async_fd, wait_ms) && ibv_get_async_event(context, &event) == 0);
    ibv_ack_async_event(&event);
    return event.event_type;
}

static void delivers(void)
{
    struct ibv_cq *notified;
    void *cookie;

    memcpy(memory.out, "hello", sizeof("hello"));
    CHECK(receive_into(sizeof(memory.in)) == 0 && ibv_req_notify_cq(received, 0) == 0);
    CHECK(!is_readable(channel->fd, 0) && send_one() == 0);
    CHECK(is_readable(channel->fd, PATIENCE_MS));
    CHECK(ibv_get_cq_event(channel, &notified, &cookie) == 0 && notified == received);
    CHECK(!is_readable(channel->fd, 0));
    ibv_ack_cq_events(received, 1);

    struct ibv_wc wc = next(received);

    CHECK(wc.status == IBV_WC_SUCCESS && wc.byte_len == sizeof(memory.in));
    CHECK(wc.slid == port.lid && wc.src_qp == sender->qp_num && (wc.wc_flags & IBV_WC_GRH));
    CHECK(memcmp(memory.in + 8, &gid, 16) == 0 && strcmp((char *)memory.in + GRH, "hello") == 0);
    CHECK(next(sent).status == IBV_WC_SUCCESS);
    CHECK(ibv_destroy_qp(sender) == 0 && ibv_destroy_qp(receiver) == 0);
    CHECK(ibv_destroy_ah(to_self) == 0 && ibv_dereg_mr(mr) == 0 && ibv_dealloc_pd(pd) == 0);
    CHECK(ibv_destroy_cq(sent) == 0 && ibv_destroy_cq(received) == 0);
    CHECK(ibv_destroy_comp_channel(channel) == 0 && ibv_close_device(context) == 0);
}

/* Packets keep their order, so if the first to arrive is the last one, the others were lost. */
static void loses_what_is_misaddressed(void)
{
    const struct change wrong[] = {
        {.qkey = 1}, {.qpn = 1000}, {.handle = new_handle(0xbf00)}, {.from = ready_pair(1)}};

    CHECK(receive_into(sizeof(memory.in)) == 0);
    for (size_t i = 0; i < sizeof(wrong) / sizeof(*wrong); i++)
        CHECK(send_with(wrong[i]) == 0 && next(sent).status == IBV_WC_SUCCESS);
    CHECK(send_with((struct change){.size = 7}) == 0 && next(received).byte_len == GRH + 7);
}

static void enforces_depths(void)
{
    for (int i = 0; i < DEPTH; i++)
        CHECK(receive_into(sizeof(memory.in)) == 0);
    CHECK(receive_into(sizeof(memory.in)) == ENOMEM);
    for (int i = 0; i < DEPTH; i++)
        CHECK(send_with((struct change){.unsignaled = i < DEPTH - 1}) == 0);
    for (int i = 0; i < DEPTH; i++)
        CHECK(next(received).status == IBV_WC_SUCCESS);
    CHECK(send_one() == ENOMEM && next(sent).status == IBV_WC_SUCCESS);
    for (int i = 0; i < DEPTH; i++)
        CHECK(send_one() == 0);
}

static void enforces_states(void)
{
    struct ibv_qp *qp = new_pair(IBV_QPT_UD);

    CHECK(qp && send_with((struct change){.from = qp}) == EINVAL);
    CHECK(move(qp, IBV_QPS_RTR, 0, 0) == EINVAL);
    CHECK(move(qp, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT, 0) == EINVAL);
    CHECK(move(qp, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 999) == EINVAL);
    CHECK(ibv_dealloc_pd(pd) == EBUSY && ibv_destroy_cq(sent) == EBUSY);
    CHECK(ibv_attach_mcast(sender, &gid, 0xc000) == EINVAL);

    union ibv_gid group = {.raw = {0xff, 0x15}};

    CHECK(ibv_attach_mcast(sender, &group, 0xc000) == 0 && ibv_destroy_qp(sender) == EBUSY);
    CHECK(ibv_detach_mcast(sender, &group, 0xc000) == 0 && ibv_destroy_qp(sender) == 0);
}

static void enforces_keys(void)
{
    CHECK(send_one() == 0 && send_with((struct change){.lkey = 1}) == 0 && send_one() == 0);
    CHECK(next(sent).status == IBV_WC_SUCCESS);
    CHECK(next(sent).status == IBV_WC_LOC_PROT_ERR);
    CHECK(next(sent).status == IBV_WC_WR_FLUSH_ERR);
    CHECK(move(sender, IBV_QPS_RTS, 0, 0) == 0);
    CHECK(send_with((struct change){.size = sizeof(memory) + 1}) == 0);
    CHECK(next(sent).status == IBV_WC_LOC_PROT_ERR);
}

static void fails_a_short_receive(void)
{
    CHECK(receive_into(sizeof(memory.out)) == 0 && receive_into(sizeof(memory.in)) == 0);
    CHECK(send_one() == 0 && next(received).status == IBV_WC_LOC_LEN_ERR);
    CHECK(next(received).status == IBV_WC_WR_FLUSH_ERR);
}

static void reports_an_overrun(void)
{
    CHECK(ibv_resize_cq(sent, 1) == 0 && send_one() == 0 && send_one() == 0);
    CHECK(next_event(PATIENCE_MS) == IBV_EVENT_CQ_ERR);
    CHECK(ibv_poll_cq(sent, 2, (struct ibv_wc[2]){{0}}) == 1);
}

static void refuses_the_rest(void)
{
    int fd = umad_open_port(NULL, 0);

    long every_method[16 / sizeof(long)] = {-1};

    CHECK(!new_pair(IBV_QPT_RAW_PACKET) && errno == EOPNOTSUPP);
    CHECK(!ibv_reg_mr(pd, &memory, sizeof(memory), IBV_ACCESS_ON_DEMAND) && errno == EOPNOTSUPP);
    CHECK(!ibv_open_xrcd(context, &(struct ibv_xrcd_init_attr){0}) && errno == EOPNOTSUPP);
    CHECK(!ibv_alloc_dm(context, &(struct ibv_alloc_dm_attr){0}) && errno == EOPNOTSUPP);
    CHECK(!ibv_create_flow(sender, &(struct ibv_flow_attr){0}) && errno == EOPNOTSUPP);
    CHECK(!ibv_alloc_parent_domain(context, &(struct ibv_parent_domain_init_attr){pd}) &&
          errno == EOPNOTSUPP);
    CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, pd, NULL, 0, 0) < 0 && errno == EOPNOTSUPP);
    CHECK(fd >= 0 && umad_register(fd, IBWAY_SA_CLASS, 2, 1, every_method) < 0);
}

static void destroys_a_busy_handle(void)
{
    CHECK(send_one() == 0);
    ibv_destroy_ah(to_self);
}

static void destroys_a_busy_region(void)
{
    CHECK(receive_into(sizeof(memory.in)) == 0);
    ibv_dereg_mr(mr);
}

static void closes_a_busy_device(void)
{
    CHECK(receive_into(sizeof(memory.in)) == 0 && ibv_close_device(context) == 0);
}

static void leaves_an_event_unacknowledged(void)
{
    struct ibv_cq *notified;
    void *cookie;

    CHECK(receive_into(sizeof(memory.in)) == 0 && ibv_req_notify_cq(received, 0) == 0);
    CHECK(send_one() == 0 && ibv_get_cq_event(channel, &notified, &cookie) == 0);
    CHECK(ibv_destroy_qp(sender) == 0 && ibv_destroy_qp(receiver) == 0);
    ibv_destroy_cq(received);
}

/* An event that was never read goes with its queue. */
static void leaves_an_event_unread(void)
{
    CHECK(receive_into(sizeof(memory.in)) == 0 && ibv_req_notify_cq(received, 0) == 0);
    CHECK(send_one() == 0 && is_readable(channel->fd, PATIENCE_MS));
    CHECK(ibv_destroy_qp(sender) == 0 && ibv_destroy_qp(receiver) == 0);
    CHECK(ibv_destroy_cq(received) == 0 && !is_readable(channel->fd, 0));
}

static void describes_itself(void)
{
    struct ibv_qp *qp = new_pair(IBV_QPT_UD);
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTS, .sq_psn = 77}, now;
    struct ibv_device_attr_ex device;

    CHECK(qp && move(qp, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0) == 0);
    CHECK(move(qp, IBV_QPS_RTR, 0, 0) == 0);
    CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN) == 0);
    CHECK(ibv_query_qp(qp, &now, IBV_QP_SQ_PSN, &(struct ibv_qp_init_attr){0}) == 0);
    CHECK(now.sq_psn == 77 && now.qkey == QKEY);
    CHECK(ibv_query_device_ex(context, NULL, &device) == 0 && device.phys_port_cnt_ex == 1);
}

static void changes_a_busy_buffer(void)
{
    CHECK(send_one() == 0);
    memory.out[0]++;
    let_test_act();
    next(sent);
}

static void completes_late(void)
{
    CHECK(send_one() == 0);
    let_test_act();
    CHECK(ibv_poll_cq(sent, 1, &(struct ibv_wc){0}) == 0);
    let_test_act();
    CHECK(next(sent).status == IBV_WC_SUCCESS);
}

/* Prints the events that are there as soon as the test has acted. */
static void lists_events(void)
{
    CHECK(receive_into(sizeof(memory.in)) == 0);
    let_test_act();
    while (is_readable(context->async_fd, 0))
        puts(ibv_event_type_str(next_event(0)));

    struct ibv_wc wc;

    if (ibv_poll_cq(received, 1, &wc) == 1)
        puts(ibv_wc_status_str(wc.status));
    if (ibv_query_port(context, 1, &port) == EIO)
        puts("gone");
}

static void meets_failures(void)
{
    let_test_act();
    CHECK(!new_handle(port.lid) && errno == ENOMEM && new_handle(port.lid));
    CHECK(send_one() == 0 && next(sent).status == IBV_WC_GENERAL_ERR);
}

static int mad_fd, agent;
static union {
    struct ib_user_mad header;
    uint8_t bytes[sizeof(struct ib_user_mad) + (size_t)64 * 1024];
} mad;

static void open_sa(uint8_t rmpp_version)
{
    mad_fd = umad_open_port(ibv_get_device_name(context->device), 1);
    agent = umad_register(mad_fd, IBWAY_SA_CLASS, 2, rmpp_version, NULL);
    CHECK(mad_fd >= 0 && agent >= 0);
}

static int ask_sa(uint8_t method, uint64_t tid, int timeout_ms, int retries)
{
    struct ibway_path path = {.path_count = 1, .dlid = method == IBWAY_SA_GET ? port.lid : 0};
    struct ibway_sa_header header = {.method = method, .tid = tid, .attribute = IBWAY_SA_PATH};

    memcpy(path.sgid.raw, gid.raw, sizeof(gid.raw));
    header.components = ibway_path_components(&path);
    memset(&mad, 0, sizeof(mad));
    ibway_sa_header_encode(&header, umad_get_mad(&mad));
    ibway_path_encode(&path, (uint8_t *)umad_get_mad(&mad) + IBWAY_SA_HEADER_SIZE);
    umad_set_addr(&mad, port.sm_lid, 1, 0, (int)IBWAY_QKEY);
    return umad_send(mad_fd, agent, &mad, IBWAY_MAD_SIZE, timeout_ms, retries);
}

static uint64_t tid_received(void)
{
    return ibway_get64((uint8_t *)umad_get_mad(&mad) + 8);
}

static void rewrites_transaction_ids(void)
{
    int size = IBWAY_MAD_SIZE;

    open_sa(1);
    CHECK(umad_recv(mad_fd, &mad, &size, 0) == -EAGAIN);
    size = IBWAY_MAD_SIZE;
    /* With no timeout nothing waits for the response, so it never comes. */
    CHECK(ask_sa(IBWAY_SA_GET, 1, 0, 0) == 0);
    CHECK(ask_sa(IBWAY_SA_GET, UINT64_C(0xabcdef0100000002), PATIENCE_MS, 0) == 0);
    CHECK(umad_recv(mad_fd, &mad, &size, PATIENCE_MS) == agent && umad_status(&mad) == 0);
    CHECK((uint32_t)tid_received() == 2 && tid_received() >> 32 != 0xabcdef01);
    CHECK(!is_readable(umad_get_fd(mad_fd), 0));
}

static void times_out(void)
{
    int size = IBWAY_MAD_SIZE;

    open_sa(1);
    CHECK(ask_sa(IBWAY_SA_GET, 7, PATIENCE_MS * 10, 0) == 0);
    CHECK(ask_sa(IBWAY_SA_GET, 7, 10, 0) < 0 && errno == EINVAL);
    CHECK(ask_sa(IBWAY_SA_GET, 8, 10, 2) == 0);
    CHECK(umad_recv(mad_fd, &mad, &size, PATIENCE_MS) == agent);
    CHECK(umad_status(&mad) == ETIMEDOUT && size == 24 && tid_received() == 8);
}

static void reassembles_a_table(void)
{
    int size = IBWAY_MAD_SIZE, needed;

    open_sa(1);
    CHECK(ask_sa(IBWAY_SA_GET_TABLE, 1, PATIENCE_MS, 0) == 0);
    CHECK(umad_recv(mad_fd, &mad, &size, PATIENCE_MS) == -ENOSPC && errno == ENOSPC);
    CHECK(size > IBWAY_MAD_SIZE && size < 64 * 1024 && is_readable(mad_fd, 0));
    needed = size;
    CHECK(umad_recv(mad_fd, &mad, &size, 0) == agent && size == needed);
    printf("%d records\n", (size - IBWAY_SA_HEADER_SIZE) / IBWAY_PATH_SIZE);

    open_sa(0);
    CHECK(ask_sa(IBWAY_SA_GET_TABLE, 1, PATIENCE_MS, 0) == 0);
    CHECK(umad_recv(mad_fd, &mad, &size, PATIENCE_MS) == agent && size == IBWAY_MAD_SIZE);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        {"delivers", delivers},
        {"loses_what_is_misaddressed", loses_what_is_misaddressed},
        {"enforces_depths", enforces_depths},
        {"enforces_states", enforces_states},
        {"enforces_keys", enforces_keys},
        {"fails_a_short_receive", fails_a_short_receive},
        {"reports_an_overrun", reports_an_overrun},
        {"refuses_the_rest", refuses_the_rest},
        {"destroys_a_busy_handle", destroys_a_busy_handle},
        {"destroys_a_busy_region", destroys_a_busy_region},
        {"closes_a_busy_device", closes_a_busy_device},
        {"leaves_an_event_unacknowledged", leaves_an_event_unacknowledged},
        {"leaves_an_event_unread", leaves_an_event_unread},
        {"describes_itself", describes_itself},
        {"changes_a_busy_buffer", changes_a_busy_buffer},
        {"completes_late", completes_late},
        {"lists_events", lists_events},
        {"meets_failures", meets_failures},
        {"rewrites_transaction_ids", rewrites_transaction_ids},
        {"times_out", times_out},
        {"reassembles_a_table", reassembles_a_table},
    };

    for (size_t i = 0; argc == 2 && i < sizeof(cases) / sizeof(*cases); i++)
        if (strcmp(argv[1], cases[i].name) == 0) {
            set_up();
            cases[i].run();
            fflush(stdout);
            /* What a case leaves open is for the fabric to clean up, and no leak to report. */
            _Exit(0);
        }
    return 2;
}
