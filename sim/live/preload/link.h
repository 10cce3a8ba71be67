/* The process's one connection to the fabric's server, which stands where the kernel would. */
#ifndef SIM_LIVE_PRELOAD_LINK_H
#define SIM_LIVE_PRELOAD_LINK_H

#include "sim/live/datapath/tables.h"
#include "sim/live/protocol.h"

/* Both are set by link_connect(), and hold until the process forks. */
extern const struct tables *link_tables;
extern uint32_t link_process;

/* Connects, unless that has been done. Returns 0 or an errno. */
int link_connect(void);
/*
 * Makes a system call. Returns 0 or an errno, which is EIO once the fabric has gone. A descriptor
 * that comes back goes to `fd`, and otherwise -1 does. `result` and `fd` may be NULL.
 */
int link_call(enum live_type type, uint32_t id, const void *payload, size_t size,
              struct live_result *result, int *fd);
/* In the child of a fork: forgets the parent's connection. */
void link_forget(void);

/* Prints one line on standard error. */
void complain(const char *format, ...) IBWAY_PRINTF(1, 2);

#endif
