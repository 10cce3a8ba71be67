/* Threads for the calls that block on Ethernet while the kernel looks for a neighbour. */
#ifndef IBWAY_HW_VERBS_WORKERS_H
#define IBWAY_HW_VERBS_WORKERS_H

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

/* False, with errno set and nothing called, if the job cannot be started. */
bool workers_run(struct workers *workers, struct job *job);
/* Waits for the jobs that are running, and finishes them all. */
void workers_stop(struct workers *workers);

#endif
