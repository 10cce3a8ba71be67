/* The process's one connection to the fabric, and the thread that plays its adapters. */
#include "sim/live/preload/preload.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#define ACK_PATIENCE_SECONDS 10

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static struct {
    int fd;
    bool tried;
    bool calling;
    bool answered;
    int error;
    struct reply reply;
} fabric = {.fd = -1};

/* A thread that was cancelled while waiting for a reply would keep the lock for ever. */
int link_lock(void)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&lock);
    return cancel_state;
}

void link_unlock(const int *cancel_state)
{
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(*cancel_state, NULL);
}

void link_wake(void)
{
    pthread_cond_broadcast(&changed);
}

bool link_await_zero(const unsigned *count)
{
    struct timespec limit;

    clock_gettime(CLOCK_MONOTONIC, &limit);
    limit.tv_sec += ACK_PATIENCE_SECONDS;
    while (*count > 0)
        if (pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &limit) == ETIMEDOUT)
            return false;
    return true;
}

IBWAY_PRINTF(1, 0) static void say(const char *format, va_list arguments)
{
    char text[256];

    vsnprintf(text, sizeof(text), format, arguments);
    fprintf(stderr, "ibway live fabric: %s\n", text);
}

void complain(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void misuse(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    abort();
}

int refuse(const char *what)
{
    complain("%s is not emulated", what);
    return errno = EOPNOTSUPP;
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size ? size : 1);

    if (!memory)
        misuse("out of memory");
    return memory;
}

static void on_sync(const struct live_message *message, const void *payload)
{
    (void)payload;
    link_tell((struct live_message){.type = LIVE_SYNCED, .value = message->value}, NULL);
}

static void on_reply(const struct live_message *message, const void *payload)
{
    fabric.error = message->error;
    fabric.reply = (struct reply){message->value, message->size, allocate(message->size)};
    memcpy(fabric.reply.payload, payload, message->size);
    fabric.answered = true;
    link_wake();
}

static void (*const handlers[LIVE_TYPES])(const struct live_message *, const void *) = {
    [LIVE_REPLY] = on_reply,         [LIVE_SENT] = on_sent,   [LIVE_PACKET] = on_packet,
    [LIVE_QP_FATAL] = on_pair_fatal, [LIVE_EVENT] = on_event, [LIVE_MAD] = on_mad,
    [LIVE_SYNC] = on_sync,
};

static bool take_message(int fd)
{
    struct live_message message;

    if (!live_read(fd, &message, sizeof(message)))
        return false;

    void *payload = allocate(message.size);
    bool whole = live_read(fd, payload, message.size);

    if (whole && message.type < LIVE_TYPES && handlers[message.type]) {
        LOCKED;
        handlers[message.type](&message, payload);
    }
    free(payload);
    return whole;
}

static void *play_adapters(void *descriptor)
{
    while (take_message((int)(intptr_t)descriptor))
        continue;

    LOCKED;
    close(fabric.fd);
    fabric.fd = -1;
    on_fabric_gone();
    link_wake();
    return NULL;
}

/* The thread blocks every signal, so that those which the program waits for still reach it. */
static int start_thread(void)
{
    sigset_t all, before;
    pthread_t thread;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, NULL, play_adapters, (void *)(intptr_t)fabric.fd);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error)
        pthread_detach(thread);
    return error;
}

static int greet(const char *host)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "/run/" LIVE_SOCKET};
    struct live_message message = {
        .type = LIVE_HELLO, .size = (uint32_t)strlen(host), .value = LIVE_VERSION};

    fabric.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fabric.fd < 0 || connect(fabric.fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return errno;
    if (!live_write(fabric.fd, message, host) || !live_read(fabric.fd, &message, sizeof(message)))
        return ECONNRESET;
    return message.error ? message.error : start_thread();
}

static void connect_once(void)
{
    if (fabric.tried)
        return;
    fabric.tried = true;

    const char *host = getenv(LIVE_HOST_VARIABLE);
    int error = host ? greet(host) : ENXIO;

    if (!error)
        return;
    complain("no fabric (%s); programs reach it through `ibway-sim exec`", strerror(error));
    if (fabric.fd >= 0)
        close(fabric.fd);
    fabric.fd = -1;
}

void link_tell(struct live_message message, const void *payload)
{
    /* If the fabric has gone, the thread finds that out and tells the program. */
    if (fabric.fd >= 0)
        live_write(fabric.fd, message, payload);
}

int link_call(struct live_message message, const void *payload, struct reply *reply)
{
    connect_once();
    while (fabric.calling)
        pthread_cond_wait(&changed, &lock);

    fabric.calling = true;
    fabric.answered = false;
    link_tell(message, payload);
    while (!fabric.answered && fabric.fd >= 0)
        pthread_cond_wait(&changed, &lock);
    fabric.calling = false;
    link_wake();

    if (!fabric.answered)
        return EIO;
    if (reply && !fabric.error)
        *reply = fabric.reply;
    else
        free(fabric.reply.payload);
    return fabric.error;
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

/* What is open stays the parent's. The child connects afresh when it asks for a device. */
static void in_child(void)
{
    if (fabric.fd >= 0)
        close(fabric.fd);
    fabric.fd = -1;
    fabric.tried = fabric.calling = false;
    pthread_cond_init(&changed, NULL);
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void follow_forks(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}
