/*
 * ibway-ping: connects, exchanges checked data and disconnects, as an example of libibway-connect.
 *
 * The server sends its messages, the client sends each back, and the server disconnects. That is
 * also what rdma-core's ucmatose does, so either end can be ucmatose; its data is only counted.
 */
#include "engine/base/bytes.h"
#include "engine/base/random.h"

#include <errno.h>
#include <glib.h>
#include <ibway/agent.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The kernel's RDMA CM puts a port number in the service ID, and addresses in the private data. */
#define TCP_SERVICES UINT64_C(0x01060000)
#define IP_HEADER_SIZE 36

#define MAGIC 0x70696e67
#define HELLO_SIZE 16
#define MAX_MESSAGES 1024
#define MAX_BYTES (64 << 20)
#define SENT_FLAG (UINT64_C(1) << 32)

static struct {
    char *device, *source, *transport, *socket;
    int port, pkey, service_port, connections, messages, size, timeout_s;
    gboolean reject, version;
} options = {.service_port = 7471, .connections = 1, .messages = 10, .size = 100, .timeout_s = 60};

static struct {
    const char *server; /* NULL if we are the server */
    struct ibway_agent *agent;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    GQueue links;
    int begun, established, unconnected, ended, failed;
    gint64 started_us;
    uint64_t bytes, checked_bytes;
} ping;

/* One connection. Its buffer holds the messages that arrive, and on the server then those to go. */
struct link {
    ibway_handle endpoint;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    uint8_t *buffer;
    uint32_t messages, size, seed, received;
    bool checked, established, failed;
};

static G_GNUC_NORETURN G_GNUC_PRINTF(2, 3) void quit(int status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fputs("ibway-ping: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(status);
}

static void fail(struct link *link, const char *what, const char *why)
{
    if (!link->failed)
        fprintf(stderr, "ibway-ping: %s: %s\n", what, why);
    link->failed = true;
    ibway_agent_disconnect(ping.agent, link->endpoint, IBWAY_DISCONNECT_ABRUPT);
}

static uint8_t pattern(const struct link *link, size_t offset)
{
    return (uint8_t)(ibway_mix(link->seed, offset / 8) >> offset % 8 * 8);
}

static struct ibv_sge message_at(const struct link *link, size_t index)
{
    return (struct ibv_sge){(uintptr_t)link->buffer + index * link->size, link->size,
                            link->mr->lkey};
}

static void post_send(struct link *link, size_t index)
{
    struct ibv_sge data = message_at(link, index);
    struct ibv_send_wr *refused,
        request = {.wr_id = SENT_FLAG, .sg_list = &data, .num_sge = 1, .opcode = IBV_WR_SEND};
    int error = ibv_post_send(link->qp, &request, &refused);

    if (error)
        fail(link, "cannot send", g_strerror(error));
}

static void link_free(struct link *link)
{
    g_queue_remove(&ping.links, link);
    ibway_agent_detach(ping.agent, link->endpoint);
    g_clear_pointer(&link->qp, ibv_destroy_qp);
    g_clear_pointer(&link->cq, ibv_destroy_cq);
    g_clear_pointer(&link->mr, ibv_dereg_mr);
    g_free(link->buffer);
    g_free(link);
}

static bool post_receives(struct link *link)
{
    size_t size = (size_t)2 * link->messages * link->size;

    if (!link->messages)
        return true;
    link->buffer = g_malloc0(size);
    link->mr = ibv_reg_mr(ping.pd, link->buffer, size, IBV_ACCESS_LOCAL_WRITE);
    for (uint32_t i = 0; link->mr && i < link->messages; i++) {
        struct ibv_sge data = message_at(link, i);
        struct ibv_recv_wr *refused, request = {.wr_id = i, .sg_list = &data, .num_sge = 1};

        errno = ibv_post_recv(link->qp, &request, &refused);
        if (errno)
            return false;
    }
    return link->mr && !ibv_req_notify_cq(link->cq, 0);
}

/* NULL, after saying why, if the adapter has no room for it. */
static struct link *link_new(uint32_t messages, uint32_t size, uint32_t seed)
{
    struct link *link = g_new(struct link, 1);
    uint32_t depth = MAX(messages, 1);

    *link = (struct link){.messages = messages, .size = size, .seed = seed};
    g_queue_push_tail(&ping.links, link);
    link->cq =
        ibv_create_cq(ibway_agent_verbs(ping.agent), (int)(2 * depth), link, ping.channel, 0);

    struct ibv_qp_init_attr shape = {.send_cq = link->cq,
                                     .recv_cq = link->cq,
                                     .cap = {depth, depth, 1, 1},
                                     .qp_type = IBV_QPT_RC,
                                     .sq_sig_all = true};

    if (link->cq)
        link->qp = ibv_create_qp(ping.pd, &shape);
    if (link->qp &&
        !ibway_agent_attach(ping.agent, link->qp, NULL, (uintptr_t)link, &link->endpoint) &&
        post_receives(link))
        return link;
    fprintf(stderr, "ibway-ping: cannot make a queue pair: %s\n", g_strerror(errno));
    link_free(link);
    return NULL;
}

static void on_message(struct link *link, const struct ibv_wc *completion)
{
    size_t start = completion->wr_id * link->size;
    bool good = completion->byte_len == link->size;

    for (size_t at = start; good && link->checked && at < start + link->size; at++)
        good = link->buffer[at] == pattern(link, at);
    if (!good) {
        fail(link, "bad data", "a message is not what was sent");
        return;
    }
    link->received++;
    ping.bytes += link->size;
    ping.checked_bytes += link->checked ? link->size : 0;
    if (ping.server)
        post_send(link, completion->wr_id);
    else if (link->received == link->messages)
        ibway_agent_disconnect(ping.agent, link->endpoint, IBWAY_DISCONNECT_GRACEFUL);
}

static void poll_link(struct link *link)
{
    struct ibv_wc completion;

    while (ibv_poll_cq(link->cq, 1, &completion) > 0) {
        if (completion.status == IBV_WC_WR_FLUSH_ERR)
            continue;
        if (completion.status)
            fail(link, "a transfer failed", ibv_wc_status_str(completion.status));
        else if (!(completion.wr_id & SENT_FLAG))
            on_message(link, &completion);
    }
}

static void on_completions(void)
{
    struct ibv_cq *cq;
    void *link;

    if (ibv_get_cq_event(ping.channel, &cq, &link))
        quit(1, "cannot wait for completions: %s", g_strerror(errno));
    ibv_ack_cq_events(cq, 1);
    ibv_req_notify_cq(cq, 0);
    /* Data can overtake the event that says whether the peer's data follows our pattern. */
    if (((struct link *)link)->established)
        poll_link(link);
}

static bool sizes_fit(int64_t messages, int64_t size)
{
    return messages >= 0 && messages <= MAX_MESSAGES && size > 0 && messages * size <= MAX_BYTES;
}

static void refuse(ibway_handle request, const char *why)
{
    printf("rejected a request: %s\n", why);
    ibway_agent_reject(ping.agent, request, (struct ibway_data){why, strlen(why)});
}

static void on_request(const struct ibway_connection_event *event)
{
    const uint8_t *hello = event->data + IP_HEADER_SIZE;
    bool checked = ibway_get32(hello) == MAGIC;
    uint32_t messages = checked ? ibway_get32(hello + 4) : (uint32_t)options.messages;
    uint32_t size = checked ? ibway_get32(hello + 8) : (uint32_t)options.size;
    struct link *link;

    if (options.reject) {
        refuse(event->handle, "told to reject");
        ping.ended++;
    } else if (options.connections && ping.begun == options.connections) {
        refuse(event->handle, "no more connections");
    } else if (!sizes_fit(messages, size) ||
               !(link = link_new(messages, size, ibway_get32(hello + 12)))) {
        refuse(event->handle, "too much data");
    } else if (ibway_agent_accept(ping.agent, event->handle, link->endpoint,
                                  (struct ibway_data){hello, HELLO_SIZE})) {
        link_free(link);
    } else {
        link->checked = checked;
        ping.begun++;
    }
}

/* With no data to send, the client lets go once every connection is up or has failed. */
static void count_settled(void)
{
    if (!ping.server || ping.established + ping.unconnected != options.connections)
        return;
    if (ping.established)
        printf("%d connected in %.3f ms, with %" PRIu64 " resends\n", ping.established,
               (double)(g_get_monotonic_time() - ping.started_us) / 1000,
               ibway_agent_inspect(ping.agent)->resends);
    for (const GList *item = ping.links.head; item && !options.messages; item = item->next)
        ibway_agent_disconnect(ping.agent, ((const struct link *)item->data)->endpoint,
                               IBWAY_DISCONNECT_GRACEFUL);
}

static void on_established(struct link *link, const struct ibway_connection_event *event)
{
    size_t size = (size_t)link->messages * link->size;

    link->established = true;
    ping.established++;
    if (ping.server) {
        link->checked = ibway_get32(event->data) == MAGIC;
        count_settled();
    } else {
        for (size_t at = 0; at < size; at++)
            link->buffer[size + at] = pattern(link, at);
        for (uint32_t i = 0; i < link->messages; i++)
            post_send(link, link->messages + i);
    }
    poll_link(link);
}

static void on_ended(struct link *link, const struct ibway_connection_event *event)
{
    const char *cause = ibway_connection_event_cause(event);

    if (event->type == IBWAY_CONNECTION_FAILED) {
        g_autofree char *said = g_strndup((const char *)event->data, event->data_size);
        g_autofree char *escaped = g_strescape(said, NULL);
        g_autofree char *why = g_strdup_printf(*said ? "%s: %s" : "%s%s", cause, escaped);

        fail(link, event->ending == IBWAY_END_REJECTED ? "rejected" : "cannot connect", why);
        ping.unconnected++;
        count_settled();
    } else {
        poll_link(link);
        if (link->received < link->messages)
            fail(link, "disconnected early", event->ending ? cause : "the peer ended it");
    }
    ping.ended++;
    ping.failed += link->failed;
    link_free(link);
}

static void on_event(const struct ibway_connection_event *event)
{
    struct link *link = (struct link *)(uintptr_t)event->context;

    if (event->type == IBWAY_CONNECTION_REQUEST)
        on_request(event);
    else if (event->type == IBWAY_CONNECTION_ESTABLISHED)
        on_established(link, event);
    else if (event->type == IBWAY_CONNECTION_FAILED || event->type == IBWAY_CONNECTION_DISCONNECTED)
        on_ended(link, event);
}

static void write_ip_header(uint8_t header[IP_HEADER_SIZE])
{
    struct ibway_gid local, peer;

    if (!ibway_agent_ends(ping.agent, ping.server, &local, &peer))
        quit(2, "'%s' is not HOST or HOST@QPN, with a name, an IP address or gid:GID", ping.server);

    bool ipv4 = !ibway_gid_prefix(&peer) && ibway_get32(peer.raw + 8) == 0xffff;
    size_t skip = ipv4 ? 12 : 0;

    header[1] = ipv4 ? 4 << 4 : 6 << 4;
    memcpy(header + 4 + skip, local.raw + skip, sizeof(local.raw) - skip);
    memcpy(header + 20 + skip, peer.raw + skip, sizeof(peer.raw) - skip);
}

static void connect_all(void)
{
    uint8_t data[IP_HEADER_SIZE + HELLO_SIZE] = {0}, *hello = data + IP_HEADER_SIZE;
    struct ibway_connect connect = {.service_id = TCP_SERVICES + (uint64_t)options.service_port,
                                    .timeout_ns = (uint64_t)options.timeout_s * IBWAY_SECOND,
                                    .data = {data, sizeof(data)}};

    write_ip_header(data);
    ibway_put32(hello, MAGIC);
    ibway_put32(hello + 4, (uint32_t)options.messages);
    ibway_put32(hello + 8, (uint32_t)options.size);
    ping.started_us = g_get_monotonic_time();
    for (; ping.begun < options.connections; ping.begun++) {
        struct link *link =
            link_new((uint32_t)options.messages, (uint32_t)options.size, g_random_int());
        enum ibway_cm_error error;

        if (!link)
            exit(1);
        ibway_put32(hello + 12, link->seed);
        error = ibway_agent_connect(ping.agent, link->endpoint, ping.server, &connect);
        if (error)
            quit(error == IBWAY_CM_WRONG_TRANSPORT ? 2 : 1, "cannot connect: %s",
                 ibway_cm_error_text(error));
    }
}

static void listen_for_clients(void)
{
    struct ibway_service service = {{.service_id = TCP_SERVICES + (uint64_t)options.service_port}};
    ibway_handle service_point;

    ibway_agent_listen(ping.agent, &service, &service_point);
    printf("listening at %s\n", ibway_agent_address(ping.agent));
}

/* A client that has lost its server hears nothing, so silence has a limit. */
static void run(void)
{
    struct pollfd watched[] = {{ibway_agent_fd(ping.agent), POLLIN}, {ping.channel->fd, POLLIN}};
    struct ibway_connection_event event;
    gint64 heard_us = g_get_monotonic_time();

    while (!options.connections || ping.ended < options.connections) {
        if (poll(watched, G_N_ELEMENTS(watched), 1000) < 0 && errno != EINTR)
            quit(1, "cannot poll: %s", g_strerror(errno));
        if (watched[1].revents) {
            on_completions();
            heard_us = g_get_monotonic_time();
        }
        while (watched[0].revents && ibway_agent_event(ping.agent, &event)) {
            on_event(&event);
            heard_us = g_get_monotonic_time();
        }
        if (g_get_monotonic_time() - heard_us <= (options.timeout_s + 1LL) * G_USEC_PER_SEC)
            continue;
        for (const GList *item = ping.links.head; item; item = item->next)
            fail(item->data, "giving up", "the peer has gone silent");
    }
}

static void check_range(const char *name, int value, int low, int high)
{
    if (value < low || value > high)
        quit(2, "--%s must be from %d to %d, not %d", name, low, high, value);
}

static void parse_arguments(int argc, char **argv)
{
    const GOptionEntry entries[] = {
        {"device", 'd', 0, G_OPTION_ARG_STRING, &options.device, "The adapter", "NAME"},
        {"ib-port", 'i', 0, G_OPTION_ARG_INT, &options.port, "Its port", "N"},
        {"source", 'b', 0, G_OPTION_ARG_STRING, &options.source, "The local GID or IP address",
         "ADDRESS"},
        {"pkey", 0, 0, G_OPTION_ARG_INT, &options.pkey, "The partition", "PKEY"},
        {"transport", 't', 0, G_OPTION_ARG_STRING, &options.transport,
         "ud (the default), or qp1 to reach the kernel's CM", "NAME"},
        {"socket", 0, 0, G_OPTION_ARG_FILENAME, &options.socket, "The socket of ibwayd", "PATH"},
        {"port", 'p', 0, G_OPTION_ARG_INT, &options.service_port, "The service's port (7471)", "N"},
        {"connections", 'c', 0, G_OPTION_ARG_INT, &options.connections,
         "How many to make or serve (1); 0 serves for ever", "N"},
        {"count", 'C', 0, G_OPTION_ARG_INT, &options.messages, "Messages on each (10)", "N"},
        {"size", 'S', 0, G_OPTION_ARG_INT, &options.size, "The size of each (100)", "BYTES"},
        {"timeout", 'w', 0, G_OPTION_ARG_INT, &options.timeout_s, "When to give a peer up (60)",
         "SECONDS"},
        {"reject", 0, 0, G_OPTION_ARG_NONE, &options.reject, "Reject every request", NULL},
        {"version", 0, 0, G_OPTION_ARG_NONE, &options.version, "Print the version", NULL},
        {0},
    };
    g_autoptr(GOptionContext) context = g_option_context_new("[SERVER]");
    g_autoptr(GError) error = NULL;

    g_option_context_set_summary(context, "Connects, exchanges checked data and disconnects.\n"
                                          "Without SERVER it listens, and prints its address.");
    g_option_context_add_main_entries(context, entries, NULL);
    if (!g_option_context_parse(context, &argc, &argv, &error))
        quit(2, "%s", error->message);
    if (argc > 2)
        quit(2, "give one server's address, or none to listen");
    ping.server = argc > 1 ? argv[1] : NULL;
    check_range("ib-port", options.port, 0, 255);
    check_range("pkey", options.pkey, 0, 0xffff);
    check_range("port", options.service_port, 1, 0xffff);
    check_range("connections", options.connections, ping.server != NULL, 65536);
    check_range("count", options.messages, 0, MAX_MESSAGES);
    check_range("size", options.size, 1, MAX_BYTES / MAX(options.messages, 1));
    check_range("timeout", options.timeout_s, 1, 86400);
    if (options.transport && strcmp(options.transport, "ud") != 0 &&
        strcmp(options.transport, "qp1") != 0)
        quit(2, "--transport must be ud or qp1, not '%s'", options.transport);
}

int main(int argc, char **argv)
{
    char error[IBWAY_AGENT_ERROR_SIZE];

    setvbuf(stdout, NULL, _IOLBF, 0);
    parse_arguments(argc, argv);
    if (options.version) {
        printf("ibway-ping %s\n", ibway_version());
        return 0;
    }

    struct ibway_agent_config config = {
        .device = options.device,
        .port = (uint8_t)options.port,
        .source = options.source,
        .pkey = (uint16_t)options.pkey,
        .transport = g_strcmp0(options.transport, "qp1") ? IBWAY_TRANSPORT_UD : IBWAY_TRANSPORT_QP1,
        .daemon_socket = options.socket,
    };

    ping.agent = ibway_agent_open(&config, error);
    if (!ping.agent)
        quit(errno == EINVAL ? 2 : 1, "%s", error);
    ping.pd = ibv_alloc_pd(ibway_agent_verbs(ping.agent));
    ping.channel = ibv_create_comp_channel(ibway_agent_verbs(ping.agent));
    if (!ping.pd || !ping.channel)
        quit(1, "cannot use the adapter: %s", g_strerror(errno));
    if (ping.server)
        connect_all();
    else
        listen_for_clients();
    run();
    printf("%d disconnected, %d failed; %" PRIu64 " bytes received, %" PRIu64 " checked\n",
           ping.established, ping.failed, ping.bytes, ping.checked_bytes);
    ibv_destroy_comp_channel(ping.channel);
    ibv_dealloc_pd(ping.pd);
    ibway_agent_close(ping.agent);
    return ping.failed ? 1 : 0;
}
