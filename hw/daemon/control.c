/* The sessions of the control socket: lines in, lines out, and a bounded amount each turn. */
#include "hw/daemon/control.h"

#include "hw/daemon/session.h"
#include "hw/daemon/sockets.h"
#include "hw/loop/log.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_LINE 4096
#define MAX_UNSENT 65536
#define MAX_SESSIONS 48
#define MAX_SESSIONS_OF_A_USER 8
#define IDLE_NS IBWAY_MINUTE
/* A session is served for this long in one turn of the loop, and for one line at least. */
#define SLICE_NS (IBWAY_MS / 2)

/* Returns whether there was anything to do. */
static bool serve_one(struct session *session)
{
    const char *end = memchr(session->input->str, '\n', session->input->len);

    if (session->listing) {
        session_list_more(session);
        return true;
    }
    if (!end || session->waiting >= CONTROL_MAX_WAITING || session->reload.queue)
        return false;
    session_run(session, session->input->str, (size_t)(end - session->input->str));
    g_string_erase(session->input, 0, end + 1 - session->input->str);
    return true;
}

static bool send_output(struct session *session)
{
    GString *output = session->output;
    ssize_t sent =
        output->len ? send(session->watch.fd, output->str, output->len, MSG_NOSIGNAL) : 0;

    if (sent > 0)
        g_string_erase(output, 0, sent);
    return sent >= 0 || errno == EAGAIN;
}

static void drop_descriptor(struct session *session)
{
    if (session->descriptor >= 0)
        close(session->descriptor);
    session->descriptor = -1;
}

static void close_session(struct session *session)
{
    struct loop *loop = session->control->daemon->loop;

    send_output(session);
    session_abandon(session);
    drop_descriptor(session);
    g_queue_unlink(&session->control->sessions, &session->link);
    loop_cancel(&session->attend);
    loop_timer_set(loop, &session->idle, IBWAY_NEVER);
    loop_watch_remove(loop, &session->watch);
    close(session->watch.fd);
    session->user->controls--;
    g_string_free(session->input, TRUE);
    g_string_free(session->output, TRUE);
    g_free(session);
}

/* Each turn does a bounded amount, and asks for EPOLLOUT to be called again for the rest. */
static void attend(struct session *session)
{
    struct loop *loop = session->control->daemon->loop;
    uint64_t until_ns = loop_refresh_now(loop) + SLICE_NS;
    bool more = true;

    while (session->output->len < MAX_UNSENT && (more = serve_one(session)) &&
           loop_refresh_now(loop) < until_ns)
        continue;
    /* An answer from the cache asks for another call, which would prolong this very turn. */
    loop_cancel(&session->attend);

    bool has_line = memchr(session->input->str, '\n', session->input->len);
    bool too_long = !has_line && session->input->len > MAX_LINE;

    if (!send_output(session) || too_long ||
        (session->ended && !more && !session->waiting && !session->output->len)) {
        close_session(session);
        return;
    }
    if (more || session->output->len)
        loop_watch_change(loop, &session->watch, EPOLLOUT);
    else
        loop_watch_change(loop, &session->watch, session->ended || has_line ? 0 : EPOLLIN);
    loop_timer_set(loop, &session->idle, session->waiting ? IBWAY_NEVER : loop_now(loop) + IDLE_NS);
}

/* `ibwayctl record` passes its file. The kernel closes any that another user sends. */
static ssize_t receive(struct session *session, struct iovec piece)
{
    _Alignas(struct cmsghdr) char room[CMSG_LEN(sizeof(int))];
    struct msghdr message = {.msg_iov = &piece,
                             .msg_iovlen = 1,
                             .msg_control = room,
                             .msg_controllen = session->user->privileged ? sizeof room : 0};
    ssize_t size = recvmsg(session->watch.fd, &message, MSG_CMSG_CLOEXEC);
    const struct cmsghdr *passed = size > 0 ? CMSG_FIRSTHDR(&message) : NULL;

    if (passed && passed->cmsg_type == SCM_RIGHTS && passed->cmsg_len == sizeof room) {
        drop_descriptor(session);
        memcpy(&session->descriptor, CMSG_DATA(passed), sizeof(int));
    }
    return size;
}

static void on_ready(struct loop_watch *watch, uint32_t events)
{
    struct session *session = IBWAY_OWNER(watch, struct session, watch);
    char piece[MAX_LINE];

    if (events & EPOLLIN) {
        ssize_t size = receive(session, (struct iovec){piece, sizeof piece});

        if (size > 0)
            g_string_append_len(session->input, piece, size);
        else if (size == 0 || errno != EAGAIN)
            session->ended = true;
    } else if (events & (EPOLLHUP | EPOLLERR)) {
        close_session(session);
        return;
    }
    attend(session);
}

static void on_deferred(struct loop_task *task)
{
    attend(IBWAY_OWNER(task, struct session, attend));
}

static void on_idle(struct loop_timer *timer)
{
    close_session(IBWAY_OWNER(timer, struct session, idle));
}

void control_accept(void *context, int fd)
{
    struct control *control = context;
    struct loop *loop = control->daemon->loop;
    struct session *session = g_new(struct session, 1);
    struct user *user = users_identify(control->daemon->users, fd, loop_now(loop));
    bool crowded = user->controls >= MAX_SESSIONS_OF_A_USER ||
                   !user_may_take(user, user->controls, control->sessions.length, MAX_SESSIONS);

    *session = (struct session){.watch = {.ready = on_ready, .fd = fd},
                                .idle.fire = on_idle,
                                .attend.run = on_deferred,
                                .control = control,
                                .user = user,
                                .descriptor = -1,
                                .input = g_string_new(NULL),
                                .output = g_string_new(NULL)};
    user->controls++;
    g_queue_push_tail_link(&control->sessions, &session->link);
    if ((crowded && !user->privileged) || !loop_watch_add(loop, &session->watch, fd, EPOLLIN)) {
        log_warning("refusing ibwayctl for %s: too many are connected", user->name);
        session_send(session, session_refusal("too many ibwayctl commands are running"));
        close_session(session);
        return;
    }
    loop_timer_set(loop, &session->idle, loop_now(loop) + IDLE_NS);
}

struct control *control_new(struct daemon *daemon)
{
    struct control *control = g_new0(struct control, 1);

    control->daemon = daemon;
    control->questions = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    return control;
}

void control_free(struct control *control)
{
    while (control->sessions.head)
        close_session(
            IBWAY_OWNER(g_queue_peek_head_link(&control->sessions), struct session, link));
    g_hash_table_unref(control->questions);
    g_free(control);
}

size_t control_waiting(const struct control *control)
{
    return g_hash_table_size(control->questions);
}
