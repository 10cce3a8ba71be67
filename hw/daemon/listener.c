/* The accept loop. */
#include "hw/daemon/listener.h"

#include "hw/daemon/failure.h"
#include "hw/loop/log.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#define ACCEPTS_EACH_TURN 32
#define REST_NS (100 * IBWAY_MS)

struct listener {
    struct loop *loop;
    struct loop_watch watch;
    struct loop_timer rest;
    void (*accepted)(void *context, int fd);
    void *context;
};

void listener_start(struct listener *listener)
{
    loop_watch_change(listener->loop, &listener->watch, EPOLLIN);
}

static void on_rested(struct loop_timer *timer)
{
    listener_start(IBWAY_OWNER(timer, struct listener, rest));
}

static void on_ready(struct loop_watch *watch, uint32_t events G_GNUC_UNUSED)
{
    struct listener *listener = IBWAY_OWNER(watch, struct listener, watch);

    for (int i = 0; i < ACCEPTS_EACH_TURN; i++) {
        int fd = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd >= 0) {
            listener->accepted(listener->context, fd);
        } else if (errno == EAGAIN) {
            return;
        } else if (errno != ECONNABORTED && errno != EINTR) {
            /* The socket stays readable, so trying again at once would spin. */
            log_warning("cannot accept a connection: %s", g_strerror(errno));
            loop_watch_change(listener->loop, watch, 0);
            loop_timer_set(listener->loop, &listener->rest, loop_now(listener->loop) + REST_NS);
            return;
        }
    }
}

struct listener *listener_new(struct loop *loop, int fd, void (*accepted)(void *context, int fd),
                              void *context, GError **error)
{
    struct listener *listener = g_new(struct listener, 1);

    *listener =
        (struct listener){loop, {.ready = on_ready}, {.fire = on_rested}, accepted, context};
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || !loop_watch_add(loop, &listener->watch, fd, 0)) {
        fail_errno(error, "cannot watch a listening socket");
        close(fd);
        g_free(listener);
        return NULL;
    }
    return listener;
}

void listener_free(struct listener *listener)
{
    loop_timer_set(listener->loop, &listener->rest, IBWAY_NEVER);
    loop_watch_remove(listener->loop, &listener->watch);
    close(listener->watch.fd);
    g_free(listener);
}
