/*
 * Threads for calls that can block: reading a file or an adapter's tables, and on Ethernet anything
 * that makes the kernel look for a neighbour. Each result comes back to the loop.
 */
#ifndef IBWAY_HW_WORKERS_H
#define IBWAY_HW_WORKERS_H

#include "hw/loop/loop.h"

#include <glib.h>

struct job {
    void (*work)(struct job *job); /* on a thread; left out if the workers are stopping */
    void (*done)(struct job *job); /* on the loop, always */
};

/* Set `loop` and leave the rest zero. There is no thread until the first job. */
struct workers {
    struct loop *loop;
    GThreadPool *pool;
    GAsyncQueue *finished;
    struct loop_watch bell;
    int stopping;
};

/* Starts the job. Without workers, or a descriptor for them, it runs both its parts at once. */
void workers_run(struct workers *workers, struct job *job);
/* The same, but holds up the caller for at most `patience_ns`, to finish the job in this call. */
void workers_run_and_wait(struct workers *workers, struct job *job, uint64_t patience_ns);
/* Waits for the jobs that are running, and finishes them all. */
void workers_stop(struct workers *workers);

#endif
