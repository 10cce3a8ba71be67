/* Reaching into a program's memory, and talking to its user. */
#include "sim/live/kernel/process.h"

#include "sim/live/datapath/buffers.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static bool copy(const struct process *process, uint64_t address, const void *bytes, size_t size,
                 bool outward)
{
    const struct engine *engine = &process_kernel(process)->engine;
    struct buffers own, theirs;

    buffers_of_own(&own, engine, bytes, size);
    buffers_begin(&theirs, &process->space);
    buffers_add(&theirs, address, size);
    return buffers_copy(engine, outward ? &theirs : &own, outward ? &own : &theirs) == COPY_DONE;
}

bool process_read(const struct process *process, uint64_t address, void *bytes, size_t size)
{
    return copy(process, address, bytes, size, false);
}

bool process_write(const struct process *process, uint64_t address, const void *bytes, size_t size)
{
    return copy(process, address, bytes, size, true);
}

void process_say(struct process *process, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_vsnprintf(process->result.said, sizeof(process->result.said), format, arguments);
    va_end(arguments);
}

int process_refuse(struct process *process, const char *what)
{
    process_say(process, "%s is not emulated", what);
    return EOPNOTSUPP;
}

void process_abort_call(struct process *process, const char *what)
{
    process_say(process, "%s", what);
    process->result.aborts = true;
}

void process_abort_now(const struct process *process, const char *what)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/2", process->space.pid);

    if (!space_is_alive(&process_kernel(process)->engine, &process->space))
        return;

    int fd = open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    dprintf(fd >= 0 ? fd : STDERR_FILENO, "ibway live fabric: %s\n", what);
    if (fd >= 0)
        close(fd);
    kill(process->space.pid, SIGABRT);
}
