/* Calls are made one at a time, and none of them waits in the server. */
#include "sim/live/preload/link.h"

#include "sim/live/preload/libc.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/un.h>

#define RETRY_US 100
#define CANARY_TRIES 64

const struct tables *link_tables;
uint32_t link_process;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int socket_fd = -1;
static ino_t socket_inode;

void complain(const char *format, ...)
{
    char text[LIVE_NAME_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "ibway live fabric: %s\n", text);
}

/* Returns the reply's error. Whatever happens, `fd` is set. */
static int exchange(struct live_message request, const void *payload, struct live_result *result,
                    int *fd)
{
    struct {
        struct live_message header;
        struct live_result result;
    } reply;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr in = {.msg_iov = &(struct iovec){&reply, sizeof(reply)},
                        .msg_iovlen = 1,
                        .msg_control = control,
                        .msg_controllen = sizeof(control)};
    ssize_t got = 0;

    *fd = -1;
    *result = (struct live_result){0};
    if (libc_inode(socket_fd) == socket_inode && live_write(socket_fd, request, payload))
        got = TEMP_FAILURE_RETRY(LIBC(recvmsg)(socket_fd, &in, MSG_CMSG_CLOEXEC));
    if (got <= 0 || !live_read(socket_fd, (char *)&reply + got, sizeof(reply) - (size_t)got))
        return EIO;
    if (CMSG_FIRSTHDR(&in))
        memcpy(fd, CMSG_DATA((struct cmsghdr *)control), sizeof(*fd));
    *result = reply.result;
    return in.msg_flags & MSG_CTRUNC ? EMFILE : reply.header.error;
}

/* A thread that was cancelled while waiting for a reply would keep the lock for ever. */
static int lock_link(void)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&lock);
    return cancel_state;
}

static void unlock_link(int cancel_state)
{
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
}

int link_call(enum live_type type, uint32_t id, const void *payload, size_t size,
              struct live_result *result, int *fd)
{
    struct live_message request = {.type = type, .id = id, .size = (uint32_t)size};
    struct live_result unwanted;
    int error, no_fd;

    result = result ? result : &unwanted;
    do {
        int cancel_state = lock_link();

        error = exchange(request, payload, result, fd ? fd : &no_fd);
        /* The file was made, but this process has no room for its descriptor. */
        if (error == EMFILE && result->file)
            exchange((struct live_message){.type = LIVE_CLOSE, .id = result->file}, NULL, result,
                     &no_fd);
        unlock_link(cancel_state);
    } while (error == LIVE_TRY_AGAIN && (usleep(RETRY_US), true));

    if (result->said[0])
        complain("%s", result->said);
    if (result->aborts)
        abort();
    return error;
}

/* See struct address_space. The places tried are below the stack, where the kernel maps things. */
static void *place_canary(void)
{
    uintptr_t page = (uintptr_t)getpagesize(), top = (uintptr_t)__builtin_frame_address(0);
    void *canary = MAP_FAILED;

    for (int tries = 0; canary == MAP_FAILED && tries < CANARY_TRIES; tries++) {
        uintptr_t random = 0;

        if (getrandom(&random, sizeof(random), 0) == sizeof(random))
            canary = mmap((void *)((top - random % (top / 16)) / page * page), page,
                          PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
                          -1, 0);
    }
    if (canary != MAP_FAILED)
        madvise(canary, page, MADV_DONTFORK);
    return canary;
}

static int greet(const char *host)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "/run/" LIVE_SOCKET};
    struct live_message request = {
        .type = LIVE_HELLO, .value = LIVE_VERSION, .size = sizeof(struct live_hello)};
    struct live_hello hello = {.canary = (uintptr_t)place_canary()};
    struct live_result result;
    int tables_fd;

    snprintf(hello.host, sizeof(hello.host), "%s", host);
    socket_fd = LIBC(socket)(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (socket_fd < 0 || connect(socket_fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return errno;
    socket_inode = libc_inode(socket_fd);

    int error = exchange(request, &hello, &result, &tables_fd);

    if (error)
        return error;

    void *tables = mmap(NULL, sizeof(struct tables), PROT_READ, MAP_SHARED, tables_fd, 0);

    LIBC(close)(tables_fd);
    if (tables == MAP_FAILED)
        return ENOMEM;
    link_tables = tables;
    link_process = (uint32_t)result.value;
    return 0;
}

int link_connect(void)
{
    const char *host = getenv(LIVE_HOST_VARIABLE);
    int cancel_state = lock_link(), error = 0;

    /* A program that closes every descriptor, as daemons do, has closed this one too. */
    if (socket_fd < 0 || libc_inode(socket_fd) != socket_inode)
        error = host ? greet(host) : ENXIO;
    if (error) {
        if (host && socket_fd >= 0)
            LIBC(close)(socket_fd);
        socket_fd = -1;
    }
    unlock_link(cancel_state);
    return error;
}

void link_forget(void)
{
    pthread_mutex_init(&lock, NULL);
    if (socket_fd >= 0 && libc_inode(socket_fd) == socket_inode)
        LIBC(close)(socket_fd);
    socket_fd = -1;
}
