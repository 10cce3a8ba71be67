/* The kernel as a client, over RDMA netlink. */
#include "engine/wire/kernel.h"

#include "hw/host/internal.h"

#include <errno.h>
#include <linux/capability.h>
#include <rdma/rdma_netlink.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_WAIT_NS (1500 * IBWAY_MS) /* the kernel waits for 2 s */
#define DATAGRAMS_PER_TURN 64
#define MAX_DATAGRAM 8192
#define RECEIVE_BUFFER (4 << 20) /* a job's start brings thousands of queries at once */

/* A lookup's cookie holds all that its reply needs, so nothing is kept while it waits. */
#define COOKIE_TYPE_SHIFT 32
#define COOKIE_ONE_WAY (UINT64_C(1) << 48)

static uint64_t cookie_of(const struct ibway_kernel_ticket *ticket)
{
    return HOST_KERNEL_COOKIE | (ticket->one_way ? COOKIE_ONE_WAY : 0) |
           (uint64_t)ticket->type << COOKIE_TYPE_SHIFT | ticket->sequence;
}

static void reply(struct host *host, const struct ibway_kernel_ticket *ticket,
                  const struct ibway_path *path)
{
    struct sockaddr_nl kernel = {.nl_family = AF_NETLINK};
    uint8_t bytes[IBWAY_KERNEL_REPLY_SIZE];
    size_t size = ibway_kernel_encode_reply(ticket, path, bytes);

    host->counters.kernel_failures += !path;
    if (sendto(host->kernel.fd, bytes, size, MSG_DONTWAIT, (struct sockaddr *)&kernel,
               sizeof(kernel)) < 0)
        log_warning("cannot answer the kernel: %s", g_strerror(errno));
}

void kernel_answer(struct host *host, const struct ibway_answer *answer)
{
    struct ibway_kernel_ticket ticket = {
        .sequence = (uint32_t)answer->cookie,
        .type = (uint16_t)(answer->cookie >> COOKIE_TYPE_SHIFT),
        .one_way = answer->cookie & COOKIE_ONE_WAY,
    };
    bool usable = answer->status == IBWAY_OK && (ticket.one_way || answer->path.reversible);

    reply(host, &ticket, usable ? &answer->path : NULL);
}

static uint32_t port_named(const struct host *host, const struct ibway_kernel_request *request)
{
    foreach(struct host_port, port, host->ports) {
        if (!port->ethernet && port->number == request->port &&
            g_str_equal(port->device, request->device))
            return port->id;
    }
    return 0;
}

static void serve(struct host *host, const struct ibway_kernel_request *request)
{
    struct ibway_lookup lookup = {
        .cookie = cookie_of(&request->ticket),
        .port = host->starting || host->kernel_unwanted ? 0 : port_named(host, request),
        .max_wait_ns = MAX_WAIT_NS,
        .hint = request->hint,
        .owner = IBWAY_OWNER_KERNEL,
    };
    struct ibway_event event = {.type = IBWAY_EVENT_LOOKUP, .lookup = &lookup};

    if (request->verdict == IBWAY_KERNEL_IGNORE)
        return;
    host->counters.kernel_requests++;
    if (request->verdict == IBWAY_KERNEL_REFUSE || !lookup.port)
        reply(host, &request->ticket, NULL);
    else
        host->deliver(host->context, &event);
}

/* False once the socket is empty. */
static bool read_datagram(struct host *host)
{
    struct ibway_kernel_request request;
    struct sockaddr_nl sender = {0};
    socklen_t sender_size = sizeof(sender);
    uint8_t bytes[MAX_DATAGRAM];
    size_t taken;
    ssize_t size = recvfrom(host->kernel.fd, bytes, sizeof(bytes), MSG_DONTWAIT,
                            (struct sockaddr *)&sender, &sender_size);

    if (size < 0 && errno == ENOBUFS) {
        log_warning("some of the kernel's path queries were lost; it will ask the SA for those");
        return true;
    }
    if (size < 0)
        return false;
    /* The port in a message's header is the sender's to choose; the one in its address is not. */
    if (sender.nl_family != AF_NETLINK || sender.nl_pid != 0) {
        host->counters.kernel_ignored++;
        log_warning("ignoring a path query from netlink port %u, which is not the kernel",
                    sender.nl_pid);
        return true;
    }
    for (size_t at = 0; (taken = ibway_kernel_decode(&request, bytes + at, (size_t)size - at));
         at += taken)
        serve(host, &request);
    return true;
}

void kernel_read(struct host *host)
{
    unsigned left = DATAGRAMS_PER_TURN;

    while (read_datagram(host) && (host->starting || --left))
        continue;
}

static void on_started(struct loop_task *task)
{
    IBWAY_OWNER(task, struct host, started)->starting = false;
}

static void on_queries(struct loop_watch *watch, uint32_t events G_GNUC_UNUSED)
{
    struct host *host = IBWAY_OWNER(watch, struct host, kernel);

    host->starting = false;
    kernel_read(host);
}

static bool may_answer(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capget, &header, held) == 0 &&
           held[CAP_TO_INDEX(CAP_NET_ADMIN)].effective & CAP_TO_MASK(CAP_NET_ADMIN);
}

static bool listen_on(struct host *host, int fd)
{
    struct sockaddr_nl own = {.nl_family = AF_NETLINK};
    int group = RDMA_NL_GROUP_LS, size = RECEIVE_BUFFER;

    /* This fails, harmlessly, on a socket that systemd has bound. */
    (void)bind(fd, (struct sockaddr *)&own, sizeof(own));
    setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size));
    host->kernel.ready = on_queries;
    return setsockopt(fd, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, &group, sizeof(group)) == 0 &&
           loop_watch_add(host->loop, &host->kernel, fd, EPOLLIN);
}

void host_decline_kernel(int fd)
{
    struct host refusing = {.kernel.fd = fd, .starting = true};
    int group = RDMA_NL_GROUP_LS;

    setsockopt(fd, SOL_NETLINK, NETLINK_DROP_MEMBERSHIP, &group, sizeof(group));
    kernel_read(&refusing);
    close(fd);
}

bool host_serve_kernel(struct host *host, int fd)
{
    const char *why = NULL;

    if (fd < 0)
        fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA);
    if (fd < 0)
        why = errno == EPROTONOSUPPORT ? "it has no RDMA netlink" : g_strerror(errno);
    else if (!may_answer())
        why = "that needs CAP_NET_ADMIN"; /* and a listener that is mute delays each by 2 s */
    else if (!listen_on(host, fd))
        why = g_strerror(errno);
    if (why) {
        log_notice("not taking the kernel's path queries: %s", why);
        if (fd >= 0)
            host_decline_kernel(fd);
        return false;
    }
    host->starting = true;
    host->started.run = on_started;
    loop_defer(host->loop, &host->started);
    kernel_read(host);
    return true;
}

void host_want_kernel(struct host *host, bool wanted)
{
    int group = RDMA_NL_GROUP_LS;

    if (wanted != host->kernel_unwanted)
        return;
    host->kernel_unwanted = !wanted;
    if (!wanted)
        log_notice("not taking the kernel's path queries: kernel_queries is off");
    if (host->kernel.added)
        setsockopt(host->kernel.fd, SOL_NETLINK,
                   wanted ? NETLINK_ADD_MEMBERSHIP : NETLINK_DROP_MEMBERSHIP, &group,
                   sizeof(group));
    else if (wanted)
        host_serve_kernel(host, -1);
}

void kernel_close(struct host *host)
{
    if (!host->kernel.added)
        return;
    loop_cancel(&host->started);
    loop_watch_remove(host->loop, &host->kernel);
    close(host->kernel.fd);
}
