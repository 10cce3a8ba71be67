/* A thread pool whose results come back to the loop. */
#include "hw/verbs/workers.h"

#include <sys/eventfd.h>
#include <unistd.h>

/* An absent neighbour holds a thread for a second, and must not keep a live one waiting. */
#define MAX_THREADS 96

static void work(void *data, void *context)
{
    struct workers *workers = context;
    struct job *job = data;

    if (!g_atomic_int_get(&workers->stopping))
        job->work(job);
    g_async_queue_push(workers->finished, job);
    eventfd_write(workers->bell.fd, 1);
}

static void finish_jobs(struct workers *workers)
{
    struct job *job;

    while ((job = g_async_queue_try_pop(workers->finished)))
        job->done(job);
}

static void on_bell(struct loop_watch *watch, uint32_t events G_GNUC_UNUSED)
{
    eventfd_t rings;

    eventfd_read(watch->fd, &rings);
    finish_jobs(IBWAY_OWNER(watch, struct workers, bell));
}

static bool start(struct workers *workers)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    if (fd < 0)
        return false;
    workers->bell.ready = on_bell;
    if (!loop_watch_add(workers->loop, &workers->bell, fd, EPOLLIN)) {
        close(fd);
        return false;
    }
    workers->finished = g_async_queue_new();
    workers->pool = g_thread_pool_new(work, workers, MAX_THREADS, FALSE, NULL);
    return true;
}

bool workers_run(struct workers *workers, struct job *job)
{
    if (!workers->pool && !start(workers))
        return false;
    /* If no new thread can be made, the job is queued all the same. */
    g_thread_pool_push(workers->pool, job, NULL);
    return true;
}

void workers_stop(struct workers *workers)
{
    if (!workers->pool)
        return;
    g_atomic_int_set(&workers->stopping, 1);
    g_thread_pool_free(workers->pool, FALSE, TRUE);
    finish_jobs(workers);
    g_async_queue_unref(workers->finished);
    loop_watch_remove(workers->loop, &workers->bell);
    close(workers->bell.fd);
}
