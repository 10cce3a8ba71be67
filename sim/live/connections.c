/* The fabric's socket: its connections, which never block it, and who handles each message. */
#include "sim/commands.h"
#include "sim/live/live.h"

#include <fcntl.h>
#include <infiniband/umad.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_PAYLOAD 65536
#define MAX_BACKLOG (4 * 1024 * 1024)

static handler on_hello;

enum sender { FROM_ANYONE, FROM_PROGRAM, FROM_OWNER };

static const struct {
    handler *handle;
    enum sender sender;
    uint32_t min_size, max_size;
} routes[LIVE_TYPES] = {
    [LIVE_HELLO] = {on_hello, FROM_ANYONE, 0, MAX_PAYLOAD},
    [LIVE_ENTER] = {on_enter, FROM_OWNER, 0, MAX_PAYLOAD},
    [LIVE_DO] = {on_do, FROM_OWNER, 0, MAX_PAYLOAD},
    [LIVE_LIST_DEVICES] = {on_list_devices, FROM_PROGRAM},
    [LIVE_QUERY_PORT] = {on_query_port, FROM_PROGRAM},
    [LIVE_ACQUIRE] = {on_acquire, FROM_PROGRAM},
    [LIVE_RELEASE] = {on_release, FROM_PROGRAM},
    [LIVE_CREATE_QP] = {on_create_qp, FROM_PROGRAM},
    [LIVE_MODIFY_QP] = {on_modify_qp, FROM_PROGRAM, sizeof(struct live_qp), MAX_PAYLOAD},
    [LIVE_DESTROY_QP] = {on_destroy_qp, FROM_PROGRAM},
    [LIVE_ATTACH] = {on_attach_or_detach, FROM_PROGRAM, sizeof(struct ibway_gid), MAX_PAYLOAD},
    [LIVE_DETACH] = {on_attach_or_detach, FROM_PROGRAM, sizeof(struct ibway_gid), MAX_PAYLOAD},
    [LIVE_SEND] = {on_send, FROM_PROGRAM, 0, sizeof(struct live_route) + LIVE_MAX_MTU},
    [LIVE_OVERFLOW] = {on_overflow, FROM_PROGRAM},
    [LIVE_OPEN_MAD] = {on_open_mad, FROM_PROGRAM},
    [LIVE_CLOSE_MAD] = {on_close_mad, FROM_PROGRAM},
    [LIVE_REGISTER_MAD] = {on_register_mad, FROM_PROGRAM},
    [LIVE_UNREGISTER_MAD] = {on_unregister_mad, FROM_PROGRAM},
    [LIVE_SEND_MAD] = {on_send_mad, FROM_PROGRAM, 0, sizeof(struct ib_user_mad) + IBWAY_MAD_SIZE},
    [LIVE_SYNCED] = {on_synced, FROM_PROGRAM},
};

void connection_send(struct connection *to, struct live_message message, const void *payload)
{
    g_byte_array_append(to->out, (const uint8_t *)&message, sizeof(message));
    if (message.size > 0)
        g_byte_array_append(to->out, payload, message.size);
    if (!to->unflushed.data && !to->blocked) {
        to->unflushed.data = to;
        g_queue_push_tail_link(&to->live->unflushed, &to->unflushed);
    }
}

void connection_reply(struct connection *to, int error, uint32_t value)
{
    connection_send(to, (struct live_message){.type = LIVE_REPLY, .error = error, .value = value},
                    NULL);
}

void connection_reply_text(struct connection *to, int status, const char *text)
{
    connection_send(
        to, (struct live_message){.type = LIVE_REPLY, .error = status, .size = strlen(text)}, text);
}

bool connection_is_behind(const struct connection *connection)
{
    return connection->out->len > MAX_BACKLOG;
}

static void flush(struct connection *connection)
{
    GByteArray *out = connection->out;
    ssize_t sent = send(connection->watch.fd, out->data, out->len, MSG_NOSIGNAL);

    /* After an error, reading finds the end of the stream and closes it. */
    if (sent >= 0 || errno != EAGAIN)
        g_byte_array_remove_range(out, 0, sent >= 0 ? (unsigned)sent : out->len);
    if (connection->blocked != (out->len > 0)) {
        connection->blocked = out->len > 0;
        loop_watch(connection->live, &connection->watch, EPOLLIN | (out->len ? EPOLLOUT : 0));
    }
}

void connections_flush(struct live *live)
{
    for (GList *link; (link = g_queue_pop_head_link(&live->unflushed));)
        flush(g_steal_pointer(&link->data));
}

static void on_hello(struct connection *from, const struct live_message *message,
                     const void *payload)
{
    struct fabric_host *model = fabric_find_host(from->live->fabric, payload);
    int error = message->value != LIVE_VERSION || from->host ? EPROTO : model ? 0 : ENXIO;

    if (!error) {
        from->host = live_host(from->live, model);
        from->synced = from->live->last_sync;
    }
    connection_reply(from, error, 0);
}

/* False if the message cannot have come from a program of this release. */
static bool dispatch(struct connection *from, const struct live_message *message,
                     const uint8_t *bytes)
{
    if (message->type >= LIVE_TYPES || !routes[message->type].handle)
        return false;

    enum sender sender = routes[message->type].sender;

    if (message->size < routes[message->type].min_size ||
        message->size > routes[message->type].max_size || (sender == FROM_PROGRAM && !from->host))
        return false;

    /* The copy is aligned, and ends in a NUL for those that are text. */
    uint8_t *payload = g_malloc0(message->size + 1);

    memcpy(payload, bytes, message->size);
    if (sender == FROM_OWNER && from->live->open_to_all && from->peer.uid != geteuid())
        connection_reply_text(from, STATUS_FAILED, "the fabric belongs to another user");
    else if (sender == FROM_OWNER && message->value != LIVE_VERSION)
        connection_reply_text(from, STATUS_FAILED, "the fabric is of another release of ibway");
    else
        routes[message->type].handle(from, message, payload);
    g_free(payload);
    return true;
}

static bool take_messages(struct connection *from)
{
    uint8_t bytes[MAX_PAYLOAD];
    ssize_t got = recv(from->watch.fd, bytes, sizeof(bytes), 0);
    struct live_message message;
    unsigned used = 0;

    if (got <= 0)
        return got < 0 && errno == EAGAIN;
    g_byte_array_append(from->in, bytes, (unsigned)got);
    for (; from->in->len - used >= sizeof(message); used += sizeof(message) + message.size) {
        memcpy(&message, from->in->data + used, sizeof(message));
        if (message.size > MAX_PAYLOAD)
            return false;
        if (from->in->len - used - sizeof(message) < message.size)
            break;
        if (!dispatch(from, &message, from->in->data + used + sizeof(message)))
            return false;
    }
    g_byte_array_remove_range(from->in, 0, used);
    return true;
}

/* As the kernel does when a process ends, this frees whatever it still held. */
static void connection_close(struct connection *connection)
{
    struct live *live = connection->live;

    orders_drop(live, connection);
    if (connection->host) {
        datagrams_drop(live, connection, NULL);
        mads_drop(live, connection, NULL);
        for (int i = 0; i < LIVE_RESOURCES; i++)
            connection->host->held[i] -= connection->held[i];
    }
    if (connection->unflushed.data)
        g_queue_unlink(&live->unflushed, &connection->unflushed);
    g_queue_unlink(&live->connections, &connection->all);
    /* A child that has yet to exec holds the descriptor too, so closing would not be enough. */
    epoll_ctl(live->epoll_fd, EPOLL_CTL_DEL, connection->watch.fd, NULL);
    close(connection->watch.fd);
    g_byte_array_unref(connection->in);
    g_byte_array_unref(connection->out);
    g_free(connection);
}

static void on_connection_ready(struct watch *watch, uint32_t events)
{
    struct connection *connection = IBWAY_OWNER(watch, struct connection, watch);

    if (events & EPOLLOUT)
        flush(connection);
    if ((events & ~EPOLLOUT) && !take_messages(connection))
        connection_close(connection);
}

static void on_listener_ready(struct watch *watch, uint32_t events)
{
    struct live *live = IBWAY_OWNER(watch, struct live, listener);
    int fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    (void)events;
    /* Out of descriptors: turn the caller away, or it would wait and this would spin. */
    if (fd < 0 && errno == EMFILE) {
        close(live->spare_fd);
        close(accept(watch->fd, NULL, NULL));
        live->spare_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    }
    if (fd < 0)
        return;

    struct connection *connection = g_new(struct connection, 1);

    *connection = (struct connection){.live = live,
                                      .watch = {fd, on_connection_ready},
                                      .peer.uid = (uid_t)-1,
                                      .in = g_byte_array_new(),
                                      .out = g_byte_array_new(),
                                      .all.data = connection};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &connection->peer,
               &(socklen_t){sizeof(connection->peer)});
    g_queue_push_tail_link(&live->connections, &connection->all);
    loop_watch(live, &connection->watch, EPOLLIN);
}

bool connections_listen(struct live *live, GError **error)
{
    struct sockaddr_un address = socket_address(live->dir_fd, LIVE_SOCKET);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    /* Only root's hosts have other users. */
    live->open_to_all = geteuid() == 0;
    unlinkat(live->dir_fd, LIVE_SOCKET, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        fchmodat(live->dir_fd, LIVE_SOCKET, live->open_to_all ? 0666 : 0600, 0) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return system_fail(error, "cannot make a socket in %s", live->dir);
    live->spare_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    live->listener = (struct watch){fd, on_listener_ready};
    loop_watch(live, &live->listener, EPOLLIN);
    return true;
}

void connections_end(struct live *live)
{
    while (!g_queue_is_empty(&live->connections))
        connection_close(g_queue_peek_head(&live->connections));
}
