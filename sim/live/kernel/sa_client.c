/* Requests to the SA, and the local service protocol of RDMA netlink. */
#include "sim/live/kernel/sa_client.h"

#include "sim/live/kernel/mad.h"

#include <linux/netlink.h>
#include <rdma/ib_user_sa.h>
#include <rdma/rdma_netlink.h>
#include <sys/epoll.h>
#include <unistd.h>

#define DAEMON_PATIENCE_NS (2 * IBWAY_SECOND)
#define MEMBERSHIP_TIMEOUT_MS 3000
#define TRIES 4
#define PATH_FOR_CM (IB_PATH_PRIMARY | IB_PATH_GMP | IB_PATH_BIDIRECTIONAL)

struct sa_request {
    struct fabric_port *port;
    uint32_t number;
    uint32_t timeout_ms;
    uint8_t mad[IBWAY_MAD_SIZE];
    struct fabric_timer daemon_patience;
    struct mad_agent *agent; /* NULL while a daemon has the query */
    sa_answered *answered;
    void *data;
    GList link; /* in its host */
};

struct netlink_file {
    struct file file;
    struct watch watch;
};

static struct live_host *host_of(const struct sa_request *request)
{
    return request->port->host->driver;
}

void sa_cancel(struct sa_request *request)
{
    fabric_timer_set(host_of(request)->live->fabric, &request->daemon_patience, IBWAY_NEVER);
    g_queue_unlink(&host_of(request)->sa_requests, &request->link);
    g_clear_pointer(&request->agent, mad_unregister);
    g_free(request);
}

void sa_cancel_all(struct live_host *host)
{
    while (host->sa_requests.head)
        sa_cancel(g_queue_peek_head(&host->sa_requests));
}

static void finish(struct sa_request *request, int error, const uint8_t *record)
{
    if (request->answered)
        request->answered(request->data, error, error ? NULL : record);
    sa_cancel(request);
}

static void on_response(void *data, const struct ib_user_mad_hdr *header, const uint8_t *bytes,
                        size_t size)
{
    uint8_t whole[IBWAY_MAD_SIZE] = {0};
    struct ibway_sa_header response;

    memcpy(whole, bytes, size);
    finish(data,
           header->status ? (int)header->status
           : !ibway_sa_header_decode(&response, bytes, size) || response.status ? EINVAL
                                                                                : 0,
           whole + IBWAY_SA_HEADER_SIZE);
}

static void ask_sa(struct sa_request *request)
{
    const struct fabric_port *port = request->port;
    struct ibway_port_info info;

    fabric_timer_set(host_of(request)->live->fabric, &request->daemon_patience, IBWAY_NEVER);
    fabric_read_port(host_of(request)->live->fabric, port, &info);

    struct ibway_route to = {.qpn = 1, .dlid = info.sm_lid, .sl = info.sm_sl};

    if (port->requires_grh)
        to.dgid = ibway_gid_make(ibway_gid_prefix(&port->gid), FABRIC_SA_GUID);

    struct ib_user_mad_hdr header =
        mad_header_to(&to, (uint16_t)MAX(port_find_pkey(port, IBWAY_PKEY_DEFAULT), 0));

    header.timeout_ms = MAX(request->timeout_ms / TRIES, 1);
    header.retries = TRIES - 1;
    request->agent = mad_register(port->driver, port->number,
                                  &(struct mad_registration){on_response, request, IBWAY_SA_CLASS});
    mad_send(request->agent, &header, request->mad);
}

static void on_daemon_silent(struct fabric_timer *timer)
{
    ask_sa(IBWAY_OWNER(timer, struct sa_request, daemon_patience));
}

static struct sa_request *request_new(struct fabric_port *port, struct ibway_sa_header header,
                                      uint32_t timeout_ms, sa_answered *answered, void *data)
{
    struct sa_request *request = g_new(struct sa_request, 1);
    struct live_host *host = port->host->driver;

    *request = (struct sa_request){.port = port,
                                   .number = ++host->live->kernel->last_id,
                                   .timeout_ms = timeout_ms,
                                   .daemon_patience.fire = on_daemon_silent,
                                   .answered = answered,
                                   .data = data,
                                   .link.data = request};
    header.tid = request->number;
    ibway_sa_header_encode(&header, request->mad);
    g_queue_push_tail_link(&host->sa_requests, &request->link);
    return request;
}

static void add_attribute(GByteArray *message, uint16_t type, const void *value, size_t size)
{
    static const uint8_t padding[NLA_ALIGNTO];
    struct nlattr header = {(uint16_t)(NLA_HDRLEN + size), type | RDMA_NLA_F_MANDATORY};

    g_byte_array_append(message, (const uint8_t *)&header, sizeof(header));
    g_byte_array_append(message, value, (unsigned)size);
    g_byte_array_append(message, padding, (unsigned)(NLA_ALIGN(size) - size));
}

/* True if some program has been sent the query. */
static bool offer(const struct sa_request *request, const struct ibway_path *wanted)
{
    struct {
        struct nlmsghdr netlink;
        struct rdma_ls_resolve_header resolve;
    } start = {{.nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_LS, RDMA_NL_LS_OP_RESOLVE),
                .nlmsg_flags = NLM_F_REQUEST,
                .nlmsg_seq = request->number},
               {.port_num = request->port->number, .path_use = LS_RESOLVE_PATH_USE_GMP}};
    g_autoptr(GByteArray) message = g_byte_array_new();
    bool sent = false;

    g_strlcpy((char *)start.resolve.device_name, request->port->device, LS_DEVICE_NAME_MAX);
    g_byte_array_append(message, (const uint8_t *)&start, sizeof(start));
#define ADD(type, field) add_attribute(message, type, &wanted->field, sizeof(wanted->field))
    ADD(LS_NLA_TYPE_SERVICE_ID, service_id);
    ADD(LS_NLA_TYPE_DGID, dgid);
    ADD(LS_NLA_TYPE_SGID, sgid);
    ADD(LS_NLA_TYPE_PKEY, pkey);
    ADD(LS_NLA_TYPE_QOS_CLASS, qos_class);
#undef ADD
    memcpy(message->data, &message->len, sizeof(start.netlink.nlmsg_len));

    for (const GList *link = host_of(request)->files.head; link; link = link->next) {
        const struct netlink_file *socket = link->data;

        if (socket->file.calls->kind == LIVE_FILE_NETLINK)
            sent |= send(socket->watch.fd, message->data, message->len,
                         MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
    }
    return sent;
}

struct sa_request *sa_ask_path(struct fabric_port *port, const struct ibway_path *wanted,
                               uint32_t timeout_ms, sa_answered *answered, void *data)
{
    struct ibway_sa_header header = {.method = IBWAY_SA_GET,
                                     .attribute = IBWAY_SA_PATH,
                                     .components = ibway_path_components(wanted)};
    struct sa_request *request = request_new(port, header, timeout_ms, answered, data);
    struct fabric *fabric = host_of(request)->live->fabric;

    ibway_path_encode(wanted, request->mad + IBWAY_SA_HEADER_SIZE);
    if (offer(request, wanted))
        fabric_timer_set(fabric, &request->daemon_patience,
                         fabric_now(fabric) + DAEMON_PATIENCE_NS);
    else
        ask_sa(request);
    return request;
}

struct sa_request *sa_change_membership(struct fabric_port *port, enum ibway_sa_method method,
                                        const struct ibway_member *member, uint64_t components,
                                        sa_answered *answered, void *data)
{
    struct ibway_sa_header header = {
        .method = method, .attribute = IBWAY_SA_MEMBER, .components = components};
    struct sa_request *request = request_new(port, header, MEMBERSHIP_TIMEOUT_MS, answered, data);

    ibway_member_encode(member, request->mad + IBWAY_SA_HEADER_SIZE);
    ask_sa(request);
    return request;
}

/* After an error the kernel asks the SA. A path that is not fit for the CM fails the query. */
static void on_netlink_reply(struct watch *watch, G_GNUC_UNUSED uint32_t events)
{
    const struct netlink_file *socket = IBWAY_OWNER(watch, struct netlink_file, watch);
    struct live_host *host = socket->file.process->host;
    struct {
        struct nlmsghdr header;
        struct nlattr attribute;
        struct ib_path_rec_data path;
    } reply = {0};
    ssize_t size = recv(watch->fd, &reply, sizeof(reply), MSG_DONTWAIT);

    if (size == 0)
        epoll_ctl(host->live->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
    for (const GList *link = host->sa_requests.head; link; link = link->next) {
        struct sa_request *request = link->data;

        if (request->number != reply.header.nlmsg_seq || request->agent)
            continue;
        if (size != sizeof(reply) || reply.header.nlmsg_flags & RDMA_NL_LS_F_ERR)
            ask_sa(request);
        else
            finish(request, (reply.path.flags & PATH_FOR_CM) == PATH_FOR_CM ? 0 : EIO,
                   (const uint8_t *)reply.path.path_rec);
        return;
    }
}

static void close_netlink(struct file *file)
{
    loop_close(file->process->host->live, &((struct netlink_file *)file)->watch);
}

int sa_open_netlink(struct process *process)
{
    static const struct file_calls calls = {.kind = LIVE_FILE_NETLINK, .clear = close_netlink};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return ENFILE;

    struct netlink_file *socket = file_new(process, &calls, NULL, sizeof(*socket));

    socket->watch = (struct watch){ends[0], on_netlink_reply};
    loop_watch(process->host->live, &socket->watch, EPOLLIN);
    process->result_fd = ends[1];
    return 0;
}
