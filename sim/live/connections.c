/* Reads requests, checks who may send each, and queues the replies. */
#include "sim/live/connections.h"

#include "sim/commands.h"
#include "sim/live/system.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each request has one reply, so a peer that lets this much pile up is not reading them. */
#define MAX_BACKLOG (1024 * 1024)

void connection_reply(struct connection *to, int error, const void *payload, size_t size, int fd)
{
    struct live_message reply = {.type = LIVE_REPLY, .error = error, .size = size};

    g_byte_array_append(to->out, (const uint8_t *)&reply, sizeof(reply));
    g_byte_array_append(to->out, payload, reply.size);
    if (to->out_fd >= 0)
        close(to->out_fd);
    to->out_fd = fd;
    if (!to->unflushed.data && !to->blocked) {
        to->unflushed.data = to;
        g_queue_push_tail_link(&to->live->unflushed, &to->unflushed);
    }
}

void connection_reply_text(struct connection *to, int status, const char *text)
{
    connection_reply(to, status, text, strlen(text), -1);
}

static void flush(struct connection *connection)
{
    GByteArray *out = connection->out;
    ssize_t sent = send_with_descriptors(connection->watch.fd, out->data, out->len,
                                         &connection->out_fd, connection->out_fd >= 0);

    if (sent > 0 && connection->out_fd >= 0) {
        close(connection->out_fd);
        connection->out_fd = -1;
    }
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

/* False if the message cannot have come from a program of this release. */
static bool dispatch(struct connection *from, const struct live_message *message,
                     const uint8_t *bytes)
{
    if (message->type >= LIVE_TYPES)
        return false;

    const struct request_form *form = &from->live->connection_calls->forms[message->type];
    enum request_sender sender = form->sender;

    if (!form->handle || message->size < form->min_size ||
        (sender == FROM_PROGRAM && !from->process) || from->out->len > MAX_BACKLOG)
        return false;

    /* The copy is aligned, and ends in a NUL for those that are text. */
    uint8_t *payload = g_malloc0(message->size + 1);

    memcpy(payload, bytes, message->size);
    if (sender == FROM_OWNER && from->live->open_to_all && from->peer.uid != geteuid())
        connection_reply_text(from, STATUS_FAILED, "the fabric belongs to another user");
    else if (sender == FROM_OWNER && message->value != LIVE_VERSION)
        connection_reply_text(from, STATUS_FAILED, "the fabric is of another release of ibway");
    else
        form->handle(from, message, payload);
    g_free(payload);
    return true;
}

static bool take_messages(struct connection *from)
{
    uint8_t bytes[LIVE_MAX_PAYLOAD];
    ssize_t got = recv(from->watch.fd, bytes, sizeof(bytes), 0);
    struct live_message message;
    unsigned used = 0;

    if (got <= 0)
        return got < 0 && errno == EAGAIN;
    g_byte_array_append(from->in, bytes, (unsigned)got);
    for (; from->in->len - used >= sizeof(message); used += sizeof(message) + message.size) {
        memcpy(&message, from->in->data + used, sizeof(message));
        if (message.size > LIVE_MAX_PAYLOAD)
            return false;
        if (from->in->len - used - sizeof(message) < message.size)
            break;
        if (!dispatch(from, &message, from->in->data + used + sizeof(message)))
            return false;
    }
    g_byte_array_remove_range(from->in, 0, used);
    return true;
}

static void connection_close(struct connection *connection)
{
    struct live *live = connection->live;

    live->connection_calls->closing(connection);
    if (connection->unflushed.data)
        g_queue_unlink(&live->unflushed, &connection->unflushed);
    g_queue_unlink(&live->connections, &connection->all);
    loop_close(live, &connection->watch);
    if (connection->out_fd >= 0)
        close(connection->out_fd);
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
                                      .out_fd = -1,
                                      .all.data = connection};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &connection->peer,
               &(socklen_t){sizeof(connection->peer)});
    g_queue_push_tail_link(&live->connections, &connection->all);
    loop_watch(live, &connection->watch, EPOLLIN);
}

bool connections_listen(struct live *live, const struct connection_calls *calls, GError **error)
{
    struct sockaddr_un address = socket_address(live->dir_fd, LIVE_SOCKET);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    live->connection_calls = calls;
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
