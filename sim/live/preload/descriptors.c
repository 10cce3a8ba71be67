/* A table by descriptor number. Its pages are touched only where devices are open. */
#include "sim/live/preload/descriptors.h"

#include "sim/live/preload/libc.h"
#include "sim/live/preload/link.h"

#include <pthread.h>

#define MAX_DESCRIPTORS (1 << 17)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct descriptor descriptors[MAX_DESCRIPTORS];
static atomic_int limit; /* above every descriptor in the table */
static pid_t owner;

static bool is_listed(int fd)
{
    return fd >= 0 && fd < limit && descriptors[fd].kind;
}

struct descriptor *descriptor_find(int fd)
{
    return is_listed(fd) && libc_inode(fd) == descriptors[fd].inode ? &descriptors[fd] : NULL;
}

struct descriptor *descriptor_expect(int fd, enum live_file_kind kind)
{
    return is_listed(fd) && descriptors[fd].kind == kind ? &descriptors[fd] : NULL;
}

static void list(int fd, const struct descriptor *descriptor)
{
    pthread_mutex_lock(&lock);
    owner = getpid();
    descriptors[fd] = *descriptor;
    if (fd >= limit)
        limit = fd + 1;
    pthread_mutex_unlock(&lock);
}

bool descriptor_add(int fd, const struct live_result *result)
{
    if (fd >= MAX_DESCRIPTORS) {
        link_call(LIVE_CLOSE, result->file, NULL, 0, NULL, NULL);
        LIBC(close)(fd);
        return false;
    }
    descriptor_remove(fd);
    list(fd, &(struct descriptor){.kind = result->kind,
                                  .file = result->file,
                                  .process = link_process,
                                  .device = result->device,
                                  .inode = libc_inode(fd)});
    return true;
}

/* The child of a vfork shares this table, but not the descriptors. */
static bool may_change(int fd)
{
    return is_listed(fd) && getpid() == owner;
}

void descriptor_copy(int fd, int copy)
{
    if (copy < 0 || copy == fd)
        return;
    descriptor_remove(copy);
    if (may_change(fd) && copy < MAX_DESCRIPTORS)
        list(copy, &descriptors[fd]);
}

void descriptor_remove(int fd)
{
    if (!may_change(fd))
        return;
    pthread_mutex_lock(&lock);

    struct descriptor removed = descriptors[fd];
    bool is_last = removed.kind && removed.file && removed.process == link_process;
    int saved_errno = errno;

    descriptors[fd].kind = 0;
    for (int other = 0; is_last && other < limit; other++)
        is_last = !descriptors[other].kind || descriptors[other].file != removed.file;
    pthread_mutex_unlock(&lock);
    if (is_last)
        link_call(LIVE_CLOSE, removed.file, NULL, 0, NULL, NULL);
    errno = saved_errno;
}

void descriptors_remove_range(unsigned first, unsigned last)
{
    for (unsigned fd = first; fd <= last && fd < (unsigned)limit; fd++)
        descriptor_remove((int)fd);
}

ssize_t descriptor_read(int fd, uint32_t file, void *bytes, size_t size)
{
    ssize_t got = is_listed(fd) && descriptors[fd].file == file ? LIBC(read)(fd, bytes, size) : 0;

    return got != 0 || (is_listed(fd) && descriptors[fd].file == file) ? got : pause();
}

void descriptors_after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
    owner = getpid();
    for (int fd = 0; fd < limit; fd++)
        if (descriptors[fd].kind)
            descriptors[fd].process = 0;
}
