/* Sends and receives lines of JSON on the control socket. */
#include "hw/ctl/channel.h"

#include "hw/daemon/failure.h"
#include "hw/daemon/sockets.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define FIRST_RETRY_MS 1
#define LAST_RETRY_MS 100

/*
 * Waits for `events` on the socket, or with no events for `wait_ms` to pass. Returns whether they
 * came. It sets the error once the channel's time is up.
 */
static bool wait_for(struct channel *channel, short events, int wait_ms, GError **error)
{
    struct pollfd watched = {.fd = events ? channel->fd : -1, .events = events};
    double left_ms =
        channel->timeout_s * 1000 - (double)(g_get_monotonic_time() - channel->began_us) / 1000;

    channel->timed_out = left_ms <= 0;
    if (channel->timed_out)
        return fail(error, "gave up waiting for the daemon after %g s; --timeout changes that",
                    channel->timeout_s);
    return poll(&watched, 1, (int)MIN(left_ms + 1, wait_ms < 0 ? INT_MAX : wait_ms)) > 0;
}

static bool pause_for(struct channel *channel, int wait_ms, GError **error)
{
    wait_for(channel, 0, wait_ms, error);
    return !channel->timed_out;
}

static bool open_channel(struct channel *channel, GError **error)
{
    /* EAGAIN means that the backlog is full, as it becomes while the daemon is stopped. */
    while ((channel->fd = socket_connect(channel->run_dir, CONTROL_SOCKET, SOCK_NONBLOCK)) < 0 &&
           errno == EAGAIN)
        if (!pause_for(channel, LAST_RETRY_MS, error))
            return false;
    channel->no_daemon = channel->fd < 0 && (errno == ENOENT || errno == ECONNREFUSED);
    if (channel->no_daemon)
        return fail(error,
                    "ibwayd is not running: nothing listens on %s/%s; start it, or give the "
                    "--run-dir that it uses",
                    channel->run_dir, CONTROL_SOCKET);
    if (channel->fd < 0)
        return fail_errno(error, "cannot connect to %s/%s", channel->run_dir, CONTROL_SOCKET);
    channel->input = g_string_new(NULL);
    return true;
}

void channel_close(struct channel *channel)
{
    if (!channel->input)
        return;
    close(channel->fd);
    g_string_free(g_steal_pointer(&channel->input), TRUE);
}

static bool read_more(struct channel *channel, GError **error)
{
    char piece[65536];
    ssize_t size = recv(channel->fd, piece, sizeof piece, 0);

    if (size < 0 && errno == EAGAIN)
        return true;
    if (size <= 0)
        return fail(error, "the daemon went away before it had answered");
    g_string_erase(channel->input, 0, (gssize)channel->taken);
    g_string_append_len(channel->input, piece, size);
    channel->taken = 0;
    return true;
}

static ssize_t send_text(const struct channel *channel, const char *text)
{
    _Alignas(struct cmsghdr) char room[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){(char *)text, strlen(text)},
                             .msg_iovlen = 1};

    if (channel->descriptor) {
        message.msg_control = room;
        message.msg_controllen = sizeof room;

        struct cmsghdr *passed = CMSG_FIRSTHDR(&message);

        *passed = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(passed), channel->descriptor, sizeof(int));
    }
    return sendmsg(channel->fd, &message, MSG_NOSIGNAL);
}

bool channel_send(struct channel *channel, json_t *request, GError **error)
{
    g_autofree char *text = json_dumps(request, JSON_COMPACT);
    g_autofree char *line = g_strconcat(text, "\n", NULL);

    json_decref(request);
    if (!channel->input && !open_channel(channel, error))
        return false;
    for (const char *rest = line; *rest;) {
        ssize_t sent = send_text(channel, rest);

        if (sent >= 0) {
            rest += sent;
            continue;
        }
        /* If the daemon has hung up, its last line says why. */
        if (errno != EAGAIN)
            return errno == EPIPE || errno == ECONNRESET ||
                   fail_errno(error, "cannot write to the daemon");
        /* The daemon stops reading while its own replies are unread. */
        if (wait_for(channel, POLLIN | POLLOUT, -1, error))
            read_more(channel, error);
        if (*error)
            return false;
    }
    return true;
}

json_t *channel_receive(struct channel *channel, int wait_ms, GError **error)
{
    const GString *input = channel->input;
    const char *end;

    while (!(end = memchr(input->str + channel->taken, '\n', input->len - channel->taken))) {
        if (wait_for(channel, POLLIN, wait_ms, error))
            read_more(channel, error);
        else if (wait_ms >= 0)
            return NULL;
        if (*error)
            return NULL;
    }

    const char *line = input->str + channel->taken;
    json_auto_t *reply = json_loadb(line, (size_t)(end - line), 0, NULL);

    channel->taken = (size_t)(end + 1 - input->str);
    if (!json_is_object(reply))
        fail(error, "cannot understand the daemon's reply");
    else if (*text_at(reply, "error") && !flag_at(reply, "again"))
        fail(error, "%s", text_at(reply, "error"));
    else
        return json_incref(reply);
    return NULL;
}

json_t *channel_ask(struct channel *channel, json_t *request, GError **error)
{
    json_auto_t *kept = request;

    for (int retry_ms = FIRST_RETRY_MS; channel_send(channel, json_incref(kept), error);
         retry_ms = MIN(2 * retry_ms, LAST_RETRY_MS)) {
        json_t *reply = channel_receive(channel, -1, error);

        if (!flag_at(reply, "again"))
            return reply;
        json_decref(reply);
        if (!pause_for(channel, retry_ms, error))
            break;
    }
    return NULL;
}

json_t *channel_ask_status(struct channel *channel, GError **error)
{
    return channel_ask(channel, json_pack("{ss}", "command", "status"), error);
}

long long number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

bool flag_at(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}
