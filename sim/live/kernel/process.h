/* A program on a host, as the kernel sees it: its memory, and the system call that it is in. */
#ifndef SIM_LIVE_KERNEL_PROCESS_H
#define SIM_LIVE_KERNEL_PROCESS_H

#include "sim/live/kernel/objects.h"

struct process {
    struct object object;
    struct live_host *host;
    struct address_space space;
    uid_t uid;
    unsigned object_count;
    unsigned ring_count;
    /* The answer to the call that it is in, or to its next. */
    struct live_result result;
    int result_fd; /* -1 for none; it is closed once it has been sent */
};

static inline struct kernel *process_kernel(const struct process *process)
{
    return process->object.kernel;
}

/* Both are false if the program has no such memory. */
bool process_read(const struct process *process, uint64_t address, void *bytes, size_t size);
bool process_write(const struct process *process, uint64_t address, const void *bytes, size_t size);

/* Has the program print a line when its call returns. */
void process_say(struct process *process, const char *format, ...) IBWAY_PRINTF(2, 3);
/* Says that this is not emulated, and returns EOPNOTSUPP. */
int process_refuse(struct process *process, const char *what);
/* For --strict: the program says what it has done, and aborts as its call returns. */
void process_abort_call(struct process *process, const char *what);
/* The same for a program that is in no call. */
void process_abort_now(const struct process *process, const char *what);

#endif
