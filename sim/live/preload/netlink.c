/*
 * RDMA netlink, as far as the kernel's path queries go. The socket is a unix one, so libnl refuses
 * it, and libibverbs and librdmacm read sysfs. A program that joins the local service's group gets
 * a connection to the server in its place.
 */
#include "sim/live/preload/descriptors.h"
#include "sim/live/preload/libc.h"
#include "sim/live/preload/link.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <string.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier)
ssize_t __recvfrom_chk(int fd, void *bytes, size_t size, size_t room, int flags,
                       __SOCKADDR_ARG from, socklen_t *from_size);

static bool is_netlink(int fd)
{
    const struct descriptor *file = descriptor_find(fd);

    return file && file->kind == LIVE_FILE_NETLINK;
}

INTERPOSED int socket(int domain, int type, int protocol)
{
    bool is_rdma = domain == AF_NETLINK && protocol == NETLINK_RDMA;
    bool shows_ipoib =
        domain == AF_NETLINK && protocol == NETLINK_ROUTE && access(LIVE_IPOIB_MARK, F_OK) == 0;
    int fd =
        is_rdma ? LIBC(socket)(AF_UNIX, SOCK_SEQPACKET | (type & (SOCK_CLOEXEC | SOCK_NONBLOCK)), 0)
                : LIBC(socket)(domain, type, protocol);
    struct live_result made = {.kind = is_rdma ? LIVE_FILE_NETLINK : LIVE_FILE_ROUTING};

    return fd >= 0 && (is_rdma || shows_ipoib) && !descriptor_add(fd, &made) ? -1 : fd;
}

static int join_local_service(int fd)
{
    struct live_result result;
    int joined, error = link_connect();

    if (!error)
        error =
            link_call(LIVE_OPEN, 0, LIVE_NETLINK_NAME, strlen(LIVE_NETLINK_NAME), &result, &joined);
    if (error)
        return errno = error, -1;
    LIBC(fcntl)(joined, F_SETFL, LIBC(fcntl)(fd, F_GETFL));
    LIBC(dup3)(joined, fd, O_CLOEXEC);
    LIBC(close)(joined);
    return descriptor_add(fd, &result) ? 0 : -1;
}

/* With _GNU_SOURCE, glibc declares addresses as a union of every kind. */
INTERPOSED int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t size)
{
    struct sockaddr_nl own = {0};

    if (!is_netlink(fd))
        return LIBC(bind)(fd, address, size);
    memcpy(&own, address.__sockaddr__, size < sizeof(own) ? size : sizeof(own));
    return own.nl_groups & 1U << (RDMA_NL_GROUP_LS - 1) ? join_local_service(fd) : 0;
}

INTERPOSED int setsockopt(int fd, int level, int name, const void *value, socklen_t size)
{
    if (level != SOL_NETLINK || !is_netlink(fd))
        return LIBC(setsockopt)(fd, level, name, value, size);
    if (name == NETLINK_ADD_MEMBERSHIP && size >= sizeof(int) &&
        *(const int *)value == RDMA_NL_GROUP_LS)
        return join_local_service(fd);
    return 0;
}

INTERPOSED ssize_t sendto(int fd, const void *bytes, size_t size, int flags,
                          __CONST_SOCKADDR_ARG to, socklen_t to_size)
{
    return is_netlink(fd) ? send(fd, bytes, size, flags | MSG_NOSIGNAL)
                          : LIBC(sendto)(fd, bytes, size, flags, to, to_size);
}

INTERPOSED ssize_t recvfrom(int fd, void *bytes, size_t size, int flags, __SOCKADDR_ARG from,
                            socklen_t *from_size)
{
    struct sockaddr_nl kernel = {.nl_family = AF_NETLINK};

    if (!is_netlink(fd) || !from.__sockaddr__)
        return LIBC(recvfrom)(fd, bytes, size, flags, from, from_size);

    ssize_t got = recv(fd, bytes, size, flags);

    memcpy(from.__sockaddr__, &kernel, *from_size < sizeof(kernel) ? *from_size : sizeof(kernel));
    *from_size = sizeof(kernel);
    return got;
}

INTERPOSED ssize_t __recvfrom_chk(int fd, void *bytes, size_t size, size_t room, int flags,
                                  __SOCKADDR_ARG from, socklen_t *from_size)
{
    return size <= room && is_netlink(fd)
               ? recvfrom(fd, bytes, size, flags, from, from_size)
               : LIBC(__recvfrom_chk)(fd, bytes, size, room, flags, from, from_size);
}
