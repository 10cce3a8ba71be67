/*
 * The server's work on a queue pair. It takes the send queue over from the program for as long as
 * a request that has started waits for the model or a lock, and then gives it back.
 */
#ifndef SIM_LIVE_KERNEL_SENDING_H
#define SIM_LIVE_KERNEL_SENDING_H

#include "sim/live/kernel/qp.h"

void sending_begin(struct qp *qp);
/* Does all that can be done now, and sets the timer for the rest. */
void sending_run(struct qp *qp);
/* The program has posted a send. Returns 0 or an errno. */
int sending_doorbell(struct qp *qp);

/* Makes the queue pair's presence in the model match its state and its paths. */
void sending_follow_paths(struct qp *qp);
/* Discards all work without completions. False, with nothing done, if a lock is held. */
bool sending_reset(struct qp *qp);
/* Its device has gone, or it is being destroyed: nothing more happens on it. */
void sending_abandon(struct qp *qp);

#endif
