/* The C library's calls on files, as far as they concern /dev/infiniband. */
#include "sim/live/preload/descriptors.h"
#include "sim/live/preload/libc.h"
#include "sim/live/preload/link.h"
#include "sim/live/preload/mappings.h"
#include "sim/live/preload/uverbs.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>

/* The argument after `last`, which is at most the size of a pointer. */
#define EXTRA_ARGUMENT(last) \
    (__extension__({ \
        va_list arguments; \
        va_start(arguments, last); \
        void *extra = va_arg(arguments, void *); \
        va_end(arguments); \
        extra; \
    }))

/* The names that fortified programs, and those built for older C libraries, call. */
// NOLINTBEGIN(bugprone-reserved-identifier)
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
ssize_t __read_chk(int fd, void *bytes, size_t size, size_t room);
int __fxstat(int version, int fd, struct stat *status);
int __fxstat64(int version, int fd, struct stat64 *status);
// NOLINTEND(bugprone-reserved-identifier)

static int fail(int error)
{
    errno = error;
    return -1;
}

static int open_device(const char *name, int flags)
{
    struct live_result result;
    int fd, error = link_connect();

    if (error) {
        complain("no fabric (%s); programs reach it through `ibway-sim exec`", strerror(error));
        return fail(error == EMFILE ? EMFILE : ENODEV);
    }
    error = link_call(LIVE_OPEN, 0, name, strlen(name), &result, &fd);
    if (error || !descriptor_add(fd, &result))
        return fail(error ? error : EMFILE);
    LIBC(fcntl)(fd, F_SETFL, flags & O_NONBLOCK);
    return fd;
}

/* Takes the descriptor that the C library opened: a device's path leads to an empty file. */
static int opened(int fd, const char *path, int flags)
{
    size_t length = strlen(LIVE_DEVICE_FOLDER);

    if (fd < 0 || strncmp(path, LIVE_DEVICE_FOLDER, length) != 0 || !path[length] ||
        flags & (O_PATH | O_DIRECTORY))
        return fd;
    LIBC(close)(fd);
    return open_device(path + length, flags);
}

INTERPOSED int open(const char *path, int flags, ...)
{
    return opened(LIBC(open)(path, flags, EXTRA_ARGUMENT(flags)), path, flags);
}

INTERPOSED int open64(const char *path, int flags, ...)
{
    return opened(LIBC(open64)(path, flags, EXTRA_ARGUMENT(flags)), path, flags);
}

INTERPOSED int openat(int folder, const char *path, int flags, ...)
{
    return opened(LIBC(openat)(folder, path, flags, EXTRA_ARGUMENT(flags)), path, flags);
}

INTERPOSED int openat64(int folder, const char *path, int flags, ...)
{
    return opened(LIBC(openat64)(folder, path, flags, EXTRA_ARGUMENT(flags)), path, flags);
}

INTERPOSED int __open_2(const char *path, int flags)
{
    return opened(LIBC(__open_2)(path, flags), path, flags);
}

INTERPOSED int __open64_2(const char *path, int flags)
{
    return opened(LIBC(__open64_2)(path, flags), path, flags);
}

static int described(int result, int fd, mode_t *mode, dev_t *device)
{
    const struct descriptor *file = result == 0 ? descriptor_find(fd) : NULL;

    if (file && file->device) {
        *mode = S_IFCHR | DEFFILEMODE;
        *device = file->device;
    }
    return result;
}

INTERPOSED int fstat(int fd, struct stat *status)
{
    return described(LIBC(fstat)(fd, status), fd, &status->st_mode, &status->st_rdev);
}

INTERPOSED int fstat64(int fd, struct stat64 *status)
{
    return described(LIBC(fstat64)(fd, status), fd, &status->st_mode, &status->st_rdev);
}

INTERPOSED int __fxstat(int version, int fd, struct stat *status)
{
    (void)version;
    return fstat(fd, status);
}

INTERPOSED int __fxstat64(int version, int fd, struct stat64 *status)
{
    (void)version;
    return fstat64(fd, status);
}

/* As under Linux, a device file is of no use in the child of a fork. */
static bool is_inherited(const struct descriptor *file)
{
    return file->process != link_process;
}

/*
 * The descriptor is a pipe, which has a byte in it while the server has something for the program.
 * Reading that byte waits, or does not, just as the device would.
 */
static ssize_t call(int fd, const struct descriptor *file, enum live_type type,
                    struct live_buffer buffer)
{
    struct live_result result;
    int error, saved_errno = errno;
    uint32_t id = file->file;
    char bell;

    if (is_inherited(file))
        return fail(EACCES);
    /* With EBADF, another thread has just closed the file. */
    while ((error = link_call(type, id, &buffer, sizeof(buffer), &result, NULL)) == EAGAIN ||
           error == EBADF) {
        ssize_t got = descriptor_read(fd, id, &bell, sizeof(bell));

        if (got <= 0)
            return fail(got < 0 ? errno : EIO);
    }
    errno = error ? error : saved_errno;
    return error ? -1 : (ssize_t)result.value;
}

static bool has_bell(const struct descriptor *file)
{
    return file && (file->kind == LIVE_FILE_UMAD || file->kind == LIVE_FILE_RDMA_CM);
}

INTERPOSED ssize_t read(int fd, void *bytes, size_t size)
{
    struct descriptor *file =
        descriptor_expect(fd, LIVE_FILE_COMPLETION_EVENTS) ?: descriptor_find(fd);

    if (has_bell(file))
        return call(fd, file, LIVE_READ, (struct live_buffer){(uintptr_t)bytes, size});
    if (file && (file->kind == LIVE_FILE_ASYNC_EVENTS || file->kind == LIVE_FILE_COMPLETION_EVENTS))
        return uverbs_read_event(fd, file, bytes, size);
    return LIBC(read)(fd, bytes, size);
}

INTERPOSED ssize_t __read_chk(int fd, void *bytes, size_t size, size_t room)
{
    return size <= room && descriptor_find(fd) ? read(fd, bytes, size)
                                               : LIBC(__read_chk)(fd, bytes, size, room);
}

INTERPOSED ssize_t write(int fd, const void *bytes, size_t size)
{
    struct descriptor *file = descriptor_expect(fd, LIVE_FILE_UVERBS) ?: descriptor_find(fd);

    if (has_bell(file))
        return call(fd, file, LIVE_WRITE, (struct live_buffer){(uintptr_t)bytes, size});
    if (file && file->kind == LIVE_FILE_UVERBS)
        return is_inherited(file) ? fail(EACCES) : uverbs_write(file, bytes, size);
    return LIBC(write)(fd, bytes, size);
}

/* On uverbs the file's own ENOTTY is right: it makes libibverbs use write() instead. */
INTERPOSED int ioctl(int fd, unsigned long request, ...)
{
    const struct descriptor *file = descriptor_find(fd);
    void *argument = EXTRA_ARGUMENT(request);

    if (file && file->kind == LIVE_FILE_UMAD && request != FIONBIO)
        return (int)call(fd, file, LIVE_IOCTL, (struct live_buffer){(uintptr_t)argument, request});
    return LIBC(ioctl)(fd, request, argument);
}

INTERPOSED int close(int fd)
{
    descriptor_remove(fd);
    return LIBC(close)(fd);
}

/* With flags, it does not close them, or not for this process's other threads. */
INTERPOSED int close_range(unsigned first, unsigned last, int flags)
{
    if (!flags)
        descriptors_remove_range(first, last);
    return LIBC(close_range)(first, last, flags);
}

INTERPOSED void closefrom(int first)
{
    descriptors_remove_range(first < 0 ? 0 : (unsigned)first, UINT_MAX);
    LIBC(closefrom)(first);
}

static int copied(int fd, int copy)
{
    descriptor_copy(fd, copy);
    return copy;
}

INTERPOSED int dup(int fd)
{
    return copied(fd, LIBC(dup)(fd));
}

INTERPOSED int dup2(int fd, int copy)
{
    return copied(fd, LIBC(dup2)(fd, copy));
}

INTERPOSED int dup3(int fd, int copy, int flags)
{
    return copied(fd, LIBC(dup3)(fd, copy, flags));
}

static int controlled(int result, int fd, int command)
{
    return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? copied(fd, result) : result;
}

INTERPOSED int fcntl(int fd, int command, ...)
{
    return controlled(LIBC(fcntl)(fd, command, EXTRA_ARGUMENT(command)), fd, command);
}

INTERPOSED int fcntl64(int fd, int command, ...)
{
    return controlled(LIBC(fcntl64)(fd, command, EXTRA_ARGUMENT(command)), fd, command);
}

static void after_fork(void)
{
    link_forget();
    descriptors_after_fork();
    mappings_after_fork();
}

__attribute__((constructor)) static void follow_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork);
}
