/* The epoll loop. */
#include "hw/loop/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define BATCH 256

struct loop {
    int epoll_fd;
    uint64_t now_ns;
    bool quitting;

    struct epoll_event batch[BATCH];
    int batch_at;
    int batch_size;

    /* A timeout on epoll_wait would start and cancel a kernel timer on every turn. */
    struct loop_watch alarm;
    uint64_t alarm_ns;
    struct ibway_timers timers;

    struct loop_task tasks; /* the head of a ring */
};

static void on_alarm(struct loop_watch *watch, uint32_t events G_GNUC_UNUSED)
{
    struct loop *loop = IBWAY_OWNER(watch, struct loop, alarm);
    uint64_t expirations;

    if (read(watch->fd, &expirations, sizeof(expirations)) > 0)
        loop->alarm_ns = IBWAY_NEVER;
}

struct loop *loop_new(void)
{
    struct loop *loop = g_new0(struct loop, 1);
    int timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);

    loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    loop->alarm = (struct loop_watch){.ready = on_alarm, .fd = timer_fd};
    loop->alarm_ns = IBWAY_NEVER;
    loop->tasks.next = loop->tasks.previous = &loop->tasks;
    if (timer_fd < 0 || loop->epoll_fd < 0 ||
        !loop_watch_add(loop, &loop->alarm, timer_fd, EPOLLIN)) {
        int cause = errno;

        loop_free(loop);
        errno = cause;
        return NULL;
    }
    loop_refresh_now(loop);
    return loop;
}

void loop_free(struct loop *loop)
{
    if (!loop)
        return;
    if (loop->alarm.fd >= 0)
        close(loop->alarm.fd);
    if (loop->epoll_fd >= 0)
        close(loop->epoll_fd);
    ibway_timers_clear(&loop->timers);
    g_free(loop);
}

uint64_t loop_now(const struct loop *loop)
{
    return loop->now_ns;
}

uint64_t loop_refresh_now(struct loop *loop)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    loop->now_ns = (uint64_t)now.tv_sec * IBWAY_SECOND + (uint64_t)now.tv_nsec;
    return loop->now_ns;
}

bool loop_watch_add(struct loop *loop, struct loop_watch *watch, int fd, uint32_t events)
{
    struct epoll_event wanted = {.events = events, .data.ptr = watch};

    g_assert(!watch->added);
    if (epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd, &wanted) < 0)
        return false;
    watch->fd = fd;
    watch->events = events;
    watch->added = true;
    return true;
}

bool loop_watch_input(struct loop *loop, struct loop_watch *watch, int fd)
{
    return fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) == 0 &&
           loop_watch_add(loop, watch, fd, EPOLLIN);
}

void loop_watch_change(struct loop *loop, struct loop_watch *watch, uint32_t events)
{
    struct epoll_event wanted = {.events = events, .data.ptr = watch};

    if (watch->events == events)
        return;
    if (epoll_ctl(loop->epoll_fd, EPOLL_CTL_MOD, watch->fd, &wanted) < 0)
        g_error("cannot change a watch: %s", g_strerror(errno));
    watch->events = events;
}

void loop_watch_remove(struct loop *loop, struct loop_watch *watch)
{
    if (!watch->added)
        return;
    epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
    watch->added = false;
    for (int i = loop->batch_at; i < loop->batch_size; i++) {
        if (loop->batch[i].data.ptr == watch)
            loop->batch[i].data.ptr = NULL;
    }
}

void loop_timer_set(struct loop *loop, struct loop_timer *timer, uint64_t at_ns)
{
    /* Never in this turn, or a timer that sets itself would keep the watches from running. */
    ibway_timers_set(&loop->timers, &timer->queued, MAX(at_ns, loop->now_ns + 1));
}

void loop_defer(struct loop *loop, struct loop_task *task)
{
    if (task->next)
        return;
    task->next = &loop->tasks;
    task->previous = loop->tasks.previous;
    task->previous->next = task;
    loop->tasks.previous = task;
}

void loop_cancel(struct loop_task *task)
{
    if (!task->next)
        return;
    task->next->previous = task->previous;
    task->previous->next = task->next;
    task->next = task->previous = NULL;
}

static bool has_tasks(const struct loop *loop)
{
    return loop->tasks.next != &loop->tasks;
}

/* An alarm that is too early is left alone: it costs one empty turn, however often timers move. */
void loop_arm(struct loop *loop)
{
    uint64_t at_ns = has_tasks(loop) ? loop->now_ns : ibway_timers_next(&loop->timers);
    struct itimerspec when = {0};

    if (at_ns >= loop->alarm_ns)
        return;
    when.it_value.tv_sec = (time_t)(at_ns / IBWAY_SECOND);
    when.it_value.tv_nsec = (long)(at_ns % IBWAY_SECOND);
    if (timerfd_settime(loop->alarm.fd, TFD_TIMER_ABSTIME, &when, NULL) < 0)
        g_error("cannot set a timer: %s", g_strerror(errno));
    loop->alarm_ns = at_ns;
}

static void run_watches(struct loop *loop)
{
    for (loop->batch_at = 0; loop->batch_at < loop->batch_size;) {
        const struct epoll_event *event = &loop->batch[loop->batch_at++];
        struct loop_watch *watch = event->data.ptr;

        if (watch)
            watch->ready(watch, event->events);
    }
}

static void run_timers(struct loop *loop)
{
    uint64_t now_ns = loop->now_ns;
    struct ibway_timer *due;

    while ((due = ibway_timers_take(&loop->timers, now_ns))) {
        struct loop_timer *timer = IBWAY_OWNER(due, struct loop_timer, queued);

        timer->fire(timer);
    }
}

static void run_tasks(struct loop *loop)
{
    while (has_tasks(loop)) {
        struct loop_task *task = loop->tasks.next;

        loop_cancel(task);
        task->run(task);
    }
}

static void take_turn(struct loop *loop, int timeout_ms)
{
    loop->batch_size = epoll_wait(loop->epoll_fd, loop->batch, BATCH, timeout_ms);
    if (loop->batch_size < 0 && errno != EINTR)
        g_error("cannot wait for events: %s", g_strerror(errno));
    loop_refresh_now(loop);
    run_watches(loop);
    run_timers(loop);
    run_tasks(loop);
    loop_arm(loop);
}

void loop_turn(struct loop *loop, bool wait)
{
    loop_arm(loop);
    take_turn(loop, wait ? -1 : 0);
}

void loop_run(struct loop *loop)
{
    loop_arm(loop);
    while (!loop->quitting)
        take_turn(loop, -1);
    loop->quitting = false;
}

void loop_quit(struct loop *loop)
{
    loop->quitting = true;
}

int loop_fd(const struct loop *loop)
{
    return loop->epoll_fd;
}
