/* `live --sa SOCKET`: hands the SA's requests to another program, such as a relay to OpenSM. */
#include "sim/live/outside_sa.h"

#include "engine/base/bytes.h"
#include "sim/live/system.h"

#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

/* A request is a ticket, its port's GUID and the MAD. A reply is the ticket and the MAD, if any. */
#define TICKET_SIZE 8
#define REQUEST_HEADER_SIZE 16

struct outside_sa {
    struct watch watch;
    struct fabric *fabric;
};

/* What the other program is too slow to take is dropped, as by an SA that is overloaded. */
static void pass_request(void *data, uint64_t ticket, const struct fabric_packet *request)
{
    const struct outside_sa *sa = data;
    uint8_t message[REQUEST_HEADER_SIZE + IBWAY_MAD_SIZE] = {0};

    ibway_put64(message, ticket);
    ibway_put64(message + TICKET_SIZE, ibway_gid_guid(&request->sgid));
    memcpy(message + REQUEST_HEADER_SIZE, request->bytes, MIN(request->size, IBWAY_MAD_SIZE));
    if (send(sa->watch.fd, message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        fabric_sa_reply(sa->fabric, ticket, NULL, 0);
}

static void take_reply(struct watch *watch, G_GNUC_UNUSED uint32_t events)
{
    const struct outside_sa *sa = IBWAY_OWNER(watch, struct outside_sa, watch);
    ssize_t size = recv(watch->fd, NULL, 0, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC);

    if (size < 0 && errno == EAGAIN)
        return;

    uint8_t *message = g_malloc((size_t)MAX(size, TICKET_SIZE));
    bool whole =
        size >= TICKET_SIZE && recv(watch->fd, message, (size_t)size, MSG_DONTWAIT) == size;

    if (whole)
        fabric_sa_reply(sa->fabric, ibway_get64(message), message + TICKET_SIZE,
                        (size_t)size - TICKET_SIZE);
    g_free(message);
    if (whole)
        return;
    fputs("ibway-sim live: the program behind --sa has gone, so the SA is silent\n", stderr);
    close(watch->fd);
    watch->fd = -1;
}

bool outside_sa_begin(struct live *live, const char *path, GError **error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct outside_sa *sa = live->outside_sa = g_new(struct outside_sa, 1);

    *sa = (struct outside_sa){{socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), take_reply},
                              live->fabric};
    if (g_strlcpy(address.sun_path, path, sizeof address.sun_path) >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
    } else if (sa->watch.fd >= 0 &&
               connect(sa->watch.fd, (struct sockaddr *)&address, sizeof address) == 0) {
        loop_watch(live, &sa->watch, EPOLLIN);
        fabric_sa_redirect(live->fabric, pass_request, sa);
        return true;
    }
    return system_fail(error, "cannot reach an SA at %s", path);
}

void outside_sa_end(struct live *live)
{
    if (live->outside_sa && live->outside_sa->watch.fd >= 0)
        close(live->outside_sa->watch.fd);
    g_clear_pointer(&live->outside_sa, g_free);
}
