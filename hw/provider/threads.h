/*
 * Moves work between the daemon's loop and the threads on which plug-ins run.
 *
 * A plug-in may block, as it may in ibacm, and that must not stop the loop. So it is called on one
 * thread, in order, as ibacm's server would call it. Its handlers of SA responses run on another,
 * because the first may be waiting for one. Plug-ins cannot be unloaded and their own threads never
 * end, so all of this lasts as long as the process.
 */
#ifndef IBWAY_PROVIDER_THREADS_H
#define IBWAY_PROVIDER_THREADS_H

#include "hw/loop/loop.h"

enum thread { THREAD_LOOP, THREAD_CALLS, THREAD_SA_HANDLERS };

/* False, with errno set. */
bool threads_start(struct loop *loop);
/* Waits a short while for the calls that are queued. The loop then runs no more tasks. */
void threads_stop(void);

/* Any thread may call these. A thread runs its tasks in the order in which they were posted. */
void threads_post(enum thread thread, void (*run)(void *data), void *data);
unsigned threads_backlog(enum thread thread);

#endif
