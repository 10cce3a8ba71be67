/*
 * Records the resolver's events and actions to a file. They gather in memory and a worker writes
 * them, so a slow or full disk ends the recording, and never holds up a lookup.
 */
#ifndef IBWAY_DAEMON_RECORDER_H
#define IBWAY_DAEMON_RECORDER_H

#include "hw/daemon/daemon.h"

#include <jansson.h>

struct recorder *recorder_new(struct daemon *daemon);
/* Ends a recording that runs, and writes the rest of it. Stop the workers first. */
void recorder_free(struct recorder *recorder);

/*
 * Takes the descriptor, and empties its file. Returns NULL, or why it refuses. Not from inside one
 * of the resolver's actions.
 */
const char *recorder_start(struct recorder *recorder, int fd, uint64_t max_size);
/* The file is complete once the state is no longer "stopping". */
void recorder_stop(struct recorder *recorder);
/* Has "state": "none", "recording", "stopping", "stopped", "full" (at its cap) or "failed". */
json_t *recorder_describe(const struct recorder *recorder);

#endif
