/*
 * Keeps servers busy with lookups, taking them in turn for a slice of time each, so that whatever
 * else the machine does falls on all alike. Each busy client has one request outstanding. For each
 * slice it prints: the server's position, the replies, the nanoseconds, and the server's CPU time.
 */
#include <err.h>
#include <glib.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

#define HEADER_SIZE 16
#define STATUS_AT 2
#define LENGTH_AT 6
#define PATIENCE_MS 60000

struct server {
    clockid_t cpu_clock;
    int epoll_fd;
    int *clients;
};

static struct {
    char *bytes; /* requests of one size, used in rotation */
    size_t size, each, next;
} requests;

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;

    if (clock_gettime(clock, &now) < 0)
        err(1, "a server has gone");
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static size_t length_of(const char *message)
{
    uint16_t length;

    memcpy(&length, message + LENGTH_AT, sizeof(length));
    return length;
}

static void ask(int fd)
{
    if (send(fd, requests.bytes + requests.next, requests.each, 0) != (ssize_t)requests.each)
        err(1, "cannot send a request");
    requests.next = (requests.next + requests.each) % requests.size;
}

static void take_reply(int fd)
{
    char reply[1024];
    ssize_t size = recv(fd, reply, sizeof(reply), 0);

    if (size <= HEADER_SIZE || length_of(reply) != (size_t)size || reply[STATUS_AT] != 0)
        errx(1, "a lookup failed");
}

/* One lookup on each connection shows that the server has accepted it. */
static void open_server(struct server *server, const char *path, pid_t pid, int clients)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    g_strlcpy(address.sun_path, path, sizeof(address.sun_path));
    if (clock_getcpuclockid(pid, &server->cpu_clock) != 0)
        errx(1, "there is no process %d", pid);
    server->epoll_fd = epoll_create1(0);
    server->clients = g_new(int, clients);
    for (int i = 0; i < clients; i++) {
        int fd = server->clients[i] = socket(AF_UNIX, SOCK_STREAM, 0);

        if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
            epoll_ctl(server->epoll_fd, EPOLL_CTL_ADD, fd,
                      &(struct epoll_event){.events = EPOLLIN, .data.fd = fd}) < 0)
            err(1, "cannot connect to %s", path);
        ask(fd);
        take_reply(fd);
    }
}

static void run_slice(const struct server *server, int position, int busy, uint64_t slice_ns)
{
    uint64_t cpu_ns = read_clock(server->cpu_clock), began_ns = read_clock(CLOCK_MONOTONIC);
    uint64_t replies = 0;

    for (int i = 0; i < busy; i++)
        ask(server->clients[i]);
    for (int waiting = busy; waiting > 0;) {
        struct epoll_event events[256];
        int count = epoll_wait(server->epoll_fd, events, G_N_ELEMENTS(events), PATIENCE_MS);
        gboolean over = read_clock(CLOCK_MONOTONIC) - began_ns >= slice_ns;

        if (count <= 0)
            errx(1, "a server does not answer");
        for (int i = 0; i < count; i++) {
            take_reply(events[i].data.fd);
            if (!over)
                ask(events[i].data.fd);
        }
        replies += (uint64_t)count;
        waiting -= over ? count : 0;
    }

    uint64_t took_ns = read_clock(CLOCK_MONOTONIC) - began_ns;

    /* A process's CPU clock is exact only while it sleeps. */
    g_usleep(1000);
    printf("%d %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT "\n", position,
           replies, took_ns, read_clock(server->cpu_clock) - cpu_ns);
}

static int number(const char *text)
{
    guint64 value;

    if (!g_ascii_string_to_unsigned(text, 10, 1, G_MAXINT, &value, NULL))
        errx(2, "'%s' is not a count", text);
    return (int)value;
}

int main(int argc, char **argv)
{
    if (argc < 8 || argc % 2 != 0)
        errx(2, "usage: bench-load REQUEST_FILE CLIENTS BUSY ROUNDS SLICE_MS {SOCKET PID}...");
    if (!g_file_get_contents(argv[1], &requests.bytes, &requests.size, NULL) ||
        requests.size < HEADER_SIZE)
        errx(2, "%s holds no requests", argv[1]);
    requests.each = length_of(requests.bytes);

    int clients = number(argv[2]), busy = MIN(number(argv[3]), clients), rounds = number(argv[4]);
    int count = (argc - 6) / 2;
    struct server *servers = g_new(struct server, count);

    for (int i = 0; i < count; i++)
        open_server(&servers[i], argv[6 + 2 * i], number(argv[7 + 2 * i]), clients);
    /* Each round starts with another server, so that none always follows the same one. */
    for (int round = 0; round < rounds; round++)
        for (int i = round; i < round + count; i++)
            run_slice(&servers[i % count], i % count, busy, (uint64_t)number(argv[5]) * 1000000);
    for (int i = 0; i < count; i++)
        g_free(servers[i].clients);
    g_free(servers);
    return 0;
}
