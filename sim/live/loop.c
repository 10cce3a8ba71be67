/* epoll, with watches that may close each other. */
#include "sim/live/live.h"

#include <sys/epoll.h>
#include <unistd.h>

static struct epoll_event ready[64];
static int ready_count;

void loop_watch(struct live *live, struct watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};

    if (epoll_ctl(live->epoll_fd, EPOLL_CTL_MOD, watch->fd, &event) < 0 &&
        epoll_ctl(live->epoll_fd, EPOLL_CTL_ADD, watch->fd, &event) < 0)
        g_error("cannot poll a descriptor: %s", g_strerror(errno));
}

void loop_close(struct live *live, struct watch *watch)
{
    /* A child that has yet to exec holds the descriptor too, so closing would not be enough. */
    epoll_ctl(live->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
    close(watch->fd);
    for (int i = 0; i < ready_count; i++)
        if (ready[i].data.ptr == watch)
            ready[i].data.ptr = NULL;
}

void loop_poll(struct live *live)
{
    ready_count = epoll_wait(live->epoll_fd, ready, G_N_ELEMENTS(ready), 0);
}

void loop_dispatch(void)
{
    for (int i = 0; i < ready_count; i++) {
        struct watch *watch = ready[i].data.ptr;

        if (watch)
            watch->ready(watch, ready[i].events);
    }
    ready_count = 0;
}
