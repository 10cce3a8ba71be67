/* Sends and receives lines of JSON on the control socket. */
#include "hw/ctl/channel.h"

#include "hw/daemon/failure.h"
#include "hw/daemon/sockets.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define PATIENCE_S 30
#define RETRY_US 100000

static bool open_channel(struct channel *channel, GError **error)
{
    channel->fd = socket_connect(channel->run_dir, CONTROL_SOCKET, 0);
    if (channel->fd < 0 && (errno == ENOENT || errno == ECONNREFUSED))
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

bool channel_send(struct channel *channel, json_t *request, GError **error)
{
    g_autofree char *text = json_dumps(request, JSON_COMPACT);
    g_autofree char *line = g_strconcat(text, "\n", NULL);

    json_decref(request);
    if (!channel->input && !open_channel(channel, error))
        return false;
    /* If the daemon has hung up, its last line says why. */
    return send(channel->fd, line, strlen(line), MSG_NOSIGNAL) >= 0 || errno == EPIPE ||
           errno == ECONNRESET || fail_errno(error, "cannot write to the daemon");
}

static bool read_more(struct channel *channel, int timeout_ms, GError **error)
{
    struct pollfd readable = {.fd = channel->fd, .events = POLLIN};
    char piece[65536];

    if (poll(&readable, 1, timeout_ms) == 0)
        return false;

    ssize_t size = recv(channel->fd, piece, sizeof piece, 0);

    if (size <= 0)
        return fail(error, "the daemon went away before it had answered");
    g_string_erase(channel->input, 0, (gssize)channel->taken);
    g_string_append_len(channel->input, piece, size);
    channel->taken = 0;
    return true;
}

json_t *channel_receive(struct channel *channel, int timeout_ms, GError **error)
{
    const GString *input = channel->input;
    const char *end;

    while (!(end = memchr(input->str + channel->taken, '\n', input->len - channel->taken)))
        if (!read_more(channel, timeout_ms, error))
            return NULL;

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

json_t *channel_expect(struct channel *channel, GError **error)
{
    json_t *reply = channel_receive(channel, PATIENCE_S * 1000, error);

    if (!reply && !*error)
        fail(error, "the daemon has not answered in %d s", PATIENCE_S);
    return reply;
}

json_t *channel_ask(struct channel *channel, json_t *request, GError **error)
{
    json_t *reply = NULL;

    for (int tries = PATIENCE_S * G_USEC_PER_SEC / RETRY_US;; tries--) {
        if (channel_send(channel, json_incref(request), error))
            reply = channel_expect(channel, error);
        if (!flag_at(reply, "again"))
            break;
        if (tries == 0)
            fail(error, "%s", text_at(reply, "error"));
        g_clear_pointer(&reply, json_decref);
        if (tries == 0)
            break;
        g_usleep(RETRY_US);
    }
    json_decref(request);
    return reply;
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
