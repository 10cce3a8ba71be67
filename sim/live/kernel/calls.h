/* The requests of the preload library, which are a program's system calls. */
#ifndef SIM_LIVE_KERNEL_CALLS_H
#define SIM_LIVE_KERNEL_CALLS_H

#include "sim/live/connections.h"

handler on_hello, on_system_call;
/* As the kernel does when a process ends, this frees whatever it still held. */
void process_end(struct process *process);

#endif
