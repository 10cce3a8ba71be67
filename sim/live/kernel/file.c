/* Files, and the pipes that make them pollable. */
#include "sim/live/kernel/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIPE_SIZE 65536

void *file_new(struct process *process, const struct file_calls *calls, struct adapter *adapter,
               size_t size)
{
    struct kernel *kernel = process_kernel(process);
    struct file *file = g_malloc0(size);

    *file = (struct file){.calls = calls,
                          .id = ++kernel->last_id,
                          .process = process,
                          .adapter = adapter,
                          .pipe_fd = -1,
                          .link.data = file};
    g_hash_table_insert(kernel->files, GUINT_TO_POINTER(file->id), file);
    g_queue_push_tail_link(&process->host->files, &file->link);
    process->result.file = file->id;
    process->result.kind = calls->kind;
    return file;
}

/*
 * The server opens the pipe a second time. So it never blocks, whatever flags the program sets, and
 * no writer gets SIGPIPE.
 */
void *file_new_pipe(struct process *process, const struct file_calls *calls,
                    struct adapter *adapter, size_t size)
{
    struct stat status;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return NULL;

    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", ends[0]);
    int both = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);

    close(ends[1]);
    if (both < 0 || fstat(both, &status) < 0) {
        close(ends[0]);
        errno = ENFILE;
        return NULL;
    }

    struct file *file = file_new(process, calls, adapter, size);

    file->pipe_fd = both;
    file->inode = status.st_ino;
    process->result_fd = ends[0];
    return file;
}

void file_free(struct file *file)
{
    g_hash_table_remove(process_kernel(file->process)->files, GUINT_TO_POINTER(file->id));
    g_queue_unlink(&file->process->host->files, &file->link);
    if (file->calls->clear)
        file->calls->clear(file);
    if (file->pipe_fd >= 0)
        close(file->pipe_fd);
    g_free(file);
}

struct file *file_find(const struct kernel *kernel, uint32_t id)
{
    return g_hash_table_lookup(kernel->files, GUINT_TO_POINTER(id));
}

struct file *file_of_descriptor(const struct process *process, int fd, enum live_file_kind kind)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", process->space.pid, fd);
    struct stat status;

    if (stat(path, &status) < 0)
        return NULL;
    for (const GList *link = process->host->files.tail; link; link = link->prev) {
        struct file *file = link->data;

        if (file->process == process && file->inode == status.st_ino && file->calls->kind == kind)
            return file;
    }
    return NULL;
}

static void put(const struct file *file, const void *bytes, size_t size)
{
    if (write(file->pipe_fd, bytes, size) < 0)
        g_debug("a program has left its pipe full");
}

void file_ring(const struct file *file, bool readable)
{
    char bells[256];

    if (readable)
        put(file, "", 1);
    else
        while (read(file->pipe_fd, bells, sizeof(bells)) == sizeof(bells))
            continue;
}

void file_add_event(const struct file *file, struct event_record event)
{
    put(file, &event, sizeof(event));
}

void file_drop_stale_events(const struct file *file)
{
    struct event_record events[PIPE_SIZE / sizeof(struct event_record)];
    ssize_t size = read(file->pipe_fd, events, sizeof(events));

    for (ssize_t i = 0; i < size / (ssize_t)sizeof(*events); i++)
        if (!events[i].handle || table_has(process_kernel(file->process)->tables, events[i].handle))
            file_add_event(file, events[i]);
}
