/* The program's side of /dev/infiniband/uverbsN, and of the event descriptors that it gives out. */
#ifndef SIM_LIVE_PRELOAD_UVERBS_H
#define SIM_LIVE_PRELOAD_UVERBS_H

#include "sim/live/preload/descriptors.h"

/* Both return what the system call does, and set errno. */
ssize_t uverbs_write(struct descriptor *device, const void *bytes, size_t size);
ssize_t uverbs_read_event(int fd, struct descriptor *events, void *bytes, size_t size);

#endif
