/* What a program has open: a device file, or a descriptor that one has given out. */
#ifndef SIM_LIVE_KERNEL_FILE_H
#define SIM_LIVE_KERNEL_FILE_H

#include "sim/live/kernel/adapter.h"
#include "sim/live/kernel/process.h"

struct file;

/* Returns 0 or an errno, and may set the value in its process's result. */
typedef int file_call(struct file *file, struct live_buffer buffer);

/* Any may be NULL. */
struct file_calls {
    enum live_file_kind kind;
    file_call *read, *write, *ioctl;
    void (*closing)(struct file *file); /* the program closes it, and has not just died */
    void (*clear)(struct file *file);
    void (*device_removed)(struct file *file, struct adapter *adapter);
    void (*port_event)(struct file *file, enum ibv_event_type type, const struct fabric_port *port);
};

/* The first member of each kind's own structure. */
struct file {
    const struct file_calls *calls;
    uint32_t id;
    struct process *process;
    struct adapter *adapter; /* NULL if it is not of one device */
    bool removed;            /* its device has been, since it was opened */
    int pipe_fd;             /* both ends of the pipe that the program reads, or -1 */
    ino_t inode;
    GList link; /* in its host */
};

/* Makes a file the result of the process's call. `size` is that of the whole, which starts zeroed.
 */
void *file_new(struct process *process, const struct file_calls *calls, struct adapter *adapter,
               size_t size);
/* The same, with a pipe as the program's descriptor. NULL with errno set. */
void *file_new_pipe(struct process *process, const struct file_calls *calls,
                    struct adapter *adapter, size_t size);
void file_free(struct file *file);

/* NULL if there is none. */
struct file *file_find(const struct kernel *kernel, uint32_t id);
/* The file of that kind behind one of the program's descriptors, or NULL. */
struct file *file_of_descriptor(const struct process *process, int fd, enum live_file_kind kind);

/* Makes the descriptor readable, or not. Each call with true wakes edge-triggered pollers. */
void file_ring(const struct file *file, bool readable);
/* For event descriptors. An event that does not fit is lost. */
void file_add_event(const struct file *file, struct event_record event);
/* Takes out the unread events of objects that have gone. */
void file_drop_stale_events(const struct file *file);

#endif
