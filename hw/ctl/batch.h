/*
 * Runs many lookups through the daemon, no faster than it can answer them.
 *
 * A lookup's deadline runs while it queues in the daemon, so a batch that kept too many waiting
 * would fail for no other reason. The batch therefore keeps fewer waiting when answers are slow,
 * and asks again for a lookup that failed only because others were in its way.
 */
#ifndef IBWAY_CTL_BATCH_H
#define IBWAY_CTL_BATCH_H

#include "hw/ctl/commands.h"

struct batch {
    unsigned count;
    unsigned first; /* the index to start from; the order wraps round */
    unsigned rate;  /* lookups a second that miss the cache; 0 for no limit */
    unsigned burst; /* how many may go at once before that rate applies */
    bool show_progress;
    /* Makes the request for one lookup, which the batch takes. */
    json_t *(*request)(void *context, unsigned index);
    /* Borrows the last reply to one lookup. */
    void (*result)(void *context, unsigned index, json_t *reply);
    void *context;

    /* These count the results. */
    unsigned done, failed, cached;
};

/* False if it could not get every result. With no --timeout, a longer batch gets more time. */
bool batch_run(struct batch *batch, struct invocation *invocation, GError **error);
bool result_is_ok(const json_t *result);

#endif
