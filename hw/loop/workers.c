/* A thread pool whose results come back to the loop. */
#include "hw/loop/workers.h"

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
    /* While a process has a second thread, each of its system calls on a socket costs more. */
    g_thread_pool_set_max_unused_threads(0);
    workers->pool = g_thread_pool_new(work, workers, MAX_THREADS, FALSE, NULL);
    return true;
}

/* False if the job has been run here instead. */
static bool hand_over(struct workers *workers, struct job *job)
{
    if (workers && (workers->pool || start(workers))) {
        /* If no new thread can be made, the job is queued all the same. */
        g_thread_pool_push(workers->pool, job, NULL);
        return true;
    }
    job->work(job);
    job->done(job);
    return false;
}

void workers_run(struct workers *workers, struct job *job)
{
    hand_over(workers, job);
}

void workers_run_and_wait(struct workers *workers, struct job *job, uint64_t patience_ns)
{
    int64_t until_us = g_get_monotonic_time() + (int64_t)(patience_ns / IBWAY_US), left_us;
    GQueue others = G_QUEUE_INIT;
    struct job *finished = NULL;

    if (!hand_over(workers, job))
        return;
    while (finished != job && (left_us = until_us - g_get_monotonic_time()) > 0) {
        finished = g_async_queue_timeout_pop(workers->finished, (uint64_t)left_us);
        if (finished && finished != job)
            g_queue_push_head(&others, finished);
    }
    /* The bell has rung for these, so the loop will finish them. */
    while (others.length)
        g_async_queue_push_front(workers->finished, g_queue_pop_head(&others));
    if (finished && finished == job)
        job->done(job);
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
