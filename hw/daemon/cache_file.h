/* Keeps the cache in the run folder from one daemon to the next. Failures are only logged. */
#ifndef IBWAY_DAEMON_CACHE_FILE_H
#define IBWAY_DAEMON_CACHE_FILE_H

#include "engine/record/recording.h"
#include "hw/daemon/daemon.h"

/* As the daemon stops, while it still has its ports. */
void cache_file_save(struct daemon *daemon);
/* Once the ports have been read. It removes the file, so that no crash can bring an old one back.
 */
void cache_file_restore(struct daemon *daemon);

/* The header of a saved cache, or of a recording, that begins now. It has no seed. */
struct ibway_recording_header header_for_now(struct daemon *daemon);

#endif
