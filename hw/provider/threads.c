/* A queue of tasks for each thread. */
#include "hw/provider/threads.h"

#include <glib.h>
#include <sys/eventfd.h>

#define TASKS_PER_TURN 256
#define STOP_PATIENCE_US G_USEC_PER_SEC

struct task {
    void (*run)(void *data);
    void *data;
};

static struct {
    GAsyncQueue *queues[THREAD_SA_HANDLERS + 1];
    GAsyncQueue *caught_up;
    struct loop *loop;
    struct loop_watch bell;
    int bell_fd;
} threads;

static bool run_task(struct task *task)
{
    if (!task)
        return false;
    task->run(task->data);
    g_free(task);
    return true;
}

static void *serve_queue(void *queue)
{
    while (run_task(g_async_queue_pop(queue)))
        continue;
    return NULL;
}

static void on_bell(struct loop_watch *watch, uint32_t events G_GNUC_UNUSED)
{
    eventfd_t rings;

    eventfd_read(watch->fd, &rings);
    for (unsigned i = 0; i < TASKS_PER_TURN; i++)
        if (!run_task(g_async_queue_try_pop(threads.queues[THREAD_LOOP])))
            return;
    eventfd_write(watch->fd, 1);
}

bool threads_start(struct loop *loop)
{
    threads.loop = loop;
    threads.bell.ready = on_bell;
    threads.bell_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (threads.bell_fd < 0 || !loop_watch_add(loop, &threads.bell, threads.bell_fd, EPOLLIN))
        return false;
    threads.caught_up = g_async_queue_new();
    for (size_t i = 0; i < G_N_ELEMENTS(threads.queues); i++) {
        threads.queues[i] = g_async_queue_new();
        if (i != THREAD_LOOP)
            g_thread_unref(g_thread_new("provider", serve_queue, threads.queues[i]));
    }
    return true;
}

void threads_post(enum thread thread, void (*run)(void *data), void *data)
{
    g_async_queue_push(threads.queues[thread],
                       g_memdup2(&(struct task){run, data}, sizeof(struct task)));
    if (thread == THREAD_LOOP)
        eventfd_write(threads.bell_fd, 1);
}

unsigned threads_backlog(enum thread thread)
{
    int length = g_async_queue_length(threads.queues[thread]);

    return (unsigned)MAX(length, 0);
}

static void say_caught_up(void *queue)
{
    g_async_queue_push(queue, queue);
}

void threads_stop(void)
{
    threads_post(THREAD_CALLS, say_caught_up, threads.caught_up);
    g_async_queue_timeout_pop(threads.caught_up, STOP_PATIENCE_US);
    loop_watch_remove(threads.loop, &threads.bell);
}
