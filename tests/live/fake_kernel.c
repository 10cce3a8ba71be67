/*
 * Preloaded into ibwayd, this stands in for the two things that only a kernel with InfiniBand has.
 *
 * IPoIB. In what routing netlink says, an Ethernet interface or neighbour with the MAC address
 * 02:1b:PP:PP:00:NN becomes an IPoIB one, of partition PPPP and with the Nth GID, from 0, of those
 * in $FAKE_KERNEL_GIDS. Addresses, routes and neighbour discovery stay the real kernel's.
 *
 * Path queries. The live fabric's NETLINK_RDMA socket is connected to the unix socket
 * $FAKE_KERNEL_SOCKET, on which each message follows the four bytes of its sender's, or its
 * receiver's, netlink port.
 */
#undef _FORTIFY_SOURCE

#include <arpa/inet.h>
#include <linux/if_arp.h>
#include <linux/rtnetlink.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

#define MAC_SIZE 6
#define IPOIB_SIZE 20
#define MAX_DATAGRAM 32768

static int rdma_socket = -1;

/* libibverbs opens such a socket too, but only the daemon joins a group. */
int setsockopt(int fd, int level, int name, const void *value, socklen_t size)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *path = getenv("FAKE_KERNEL_SOCKET");
    int domain = 0;

    getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof(domain)});
    if (level != SOL_NETLINK || domain != AF_UNIX || !path)
        return (int)syscall(SYS_setsockopt, fd, level, name, value, size);
    /* Leaving the group and joining it again change nothing here. */
    if (fd == rdma_socket)
        return 0;
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        abort();
    rdma_socket = fd;
    return 0;
}

/* With _GNU_SOURCE, glibc declares these two with a union of every kind of address. */
ssize_t recvfrom(int fd, void *bytes, size_t size, int flags, __SOCKADDR_ARG from,
                 socklen_t *from_size)
{
    struct sockaddr_nl sender = {.nl_family = AF_NETLINK};
    struct iovec parts[] = {{&sender.nl_pid, sizeof(sender.nl_pid)}, {bytes, size}};
    ssize_t received;

    if (fd != rdma_socket)
        return syscall(SYS_recvfrom, fd, bytes, size, flags, from.__sockaddr__, from_size);
    received = syscall(SYS_recvmsg, fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, flags);
    memcpy(from.__sockaddr__, &sender, sizeof(sender));
    return received < 0 ? -1 : received - (ssize_t)sizeof(sender.nl_pid);
}

ssize_t sendto(int fd, const void *bytes, size_t size, int flags, __CONST_SOCKADDR_ARG to,
               socklen_t to_size)
{
    struct sockaddr_nl receiver;
    struct iovec parts[] = {{&receiver.nl_pid, sizeof(receiver.nl_pid)}, {(void *)bytes, size}};

    if (fd != rdma_socket)
        return syscall(SYS_sendto, fd, bytes, size, flags, to.__sockaddr__, to_size);
    memcpy(&receiver, to.__sockaddr__, sizeof(receiver));
    return writev(fd, parts, 2) < 0 ? -1 : (ssize_t)size;
}

static void find_gid(unsigned number, uint8_t *gid)
{
    const char *list = getenv("FAKE_KERNEL_GIDS");
    char text[INET6_ADDRSTRLEN];
    int length;

    for (unsigned i = 0; i <= number; i++, list += length) {
        if (!list || sscanf(list, "%45s%n", text, &length) != 1)
            abort();
    }
    if (inet_pton(AF_INET6, text, gid) != 1)
        abort();
}

/* The first attribute of a type, if it holds a MAC address. */
static struct rtattr *find_mac(struct nlmsghdr *message, size_t header_size, int type)
{
    struct rtattr *attribute = (struct rtattr *)((char *)NLMSG_DATA(message) + header_size);
    int left = (int)NLMSG_PAYLOAD(message, header_size);

    for (; RTA_OK(attribute, left); attribute = RTA_NEXT(attribute, left)) {
        if (attribute->rta_type == type && RTA_PAYLOAD(attribute) == MAC_SIZE)
            return attribute;
    }
    return NULL;
}

/* Hides an attribute, and puts another of its type at the message's end. */
static void replace(struct nlmsghdr *message, struct rtattr *old, const uint8_t value[IPOIB_SIZE])
{
    struct rtattr *new = (struct rtattr *)((char *)message + NLMSG_ALIGN(message->nlmsg_len));

    *new = (struct rtattr){RTA_LENGTH(IPOIB_SIZE), old->rta_type};
    memcpy(RTA_DATA(new), value, IPOIB_SIZE);
    message->nlmsg_len = NLMSG_ALIGN(message->nlmsg_len) + new->rta_len;
    old->rta_type = 0;
}

static void disguise(struct nlmsghdr *message)
{
    bool link = message->nlmsg_type == RTM_NEWLINK || message->nlmsg_type == RTM_DELLINK;
    uint8_t hardware[IPOIB_SIZE] = {0x00, 0x00, 0x01, 0x08};
    uint8_t broadcast[IPOIB_SIZE] = {0x00, 0xff, 0xff, 0xff, 0xff, 0x12, 0x40, 0x1b};
    struct rtattr *address = NULL;
    const uint8_t *mac;

    if (link)
        address = find_mac(message, sizeof(struct ifinfomsg), IFLA_ADDRESS);
    else if (message->nlmsg_type == RTM_NEWNEIGH || message->nlmsg_type == RTM_DELNEIGH)
        address = find_mac(message, sizeof(struct ndmsg), NDA_LLADDR);
    if (!address || memcmp(RTA_DATA(address), "\x02\x1b", 2) != 0)
        return;
    mac = RTA_DATA(address);
    find_gid(mac[5], hardware + 4);
    replace(message, address, hardware);
    if (link) {
        memcpy(broadcast + 8, mac + 2, 2);
        replace(message, find_mac(message, sizeof(struct ifinfomsg), IFLA_BROADCAST), broadcast);
        ((struct ifinfomsg *)NLMSG_DATA(message))->ifi_type = ARPHRD_INFINIBAND;
    }
}

static bool is_routing_socket(int fd)
{
    int domain = 0, protocol = -1;
    socklen_t size = sizeof(int);

    getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size);
    getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &size);
    return domain == AF_NETLINK && protocol == NETLINK_ROUTE;
}

ssize_t recvmsg(int fd, struct msghdr *header, int flags)
{
    static _Alignas(struct nlmsghdr) char real[MAX_DATAGRAM], shown[2 * MAX_DATAGRAM];
    struct iovec *wanted = header->msg_iov;
    size_t size = 0, copied;
    long left;

    if (!is_routing_socket(fd))
        return syscall(SYS_recvmsg, fd, header, flags);
    header->msg_iov = &(struct iovec){real, sizeof(real)};
    left = syscall(SYS_recvmsg, fd, header, flags);
    header->msg_iov = wanted;
    if (left < 0)
        return -1;
    for (struct nlmsghdr *message = (struct nlmsghdr *)real; NLMSG_OK(message, left);
         message = NLMSG_NEXT(message, left)) {
        struct nlmsghdr *copy = memcpy(shown + size, message, message->nlmsg_len);

        disguise(copy);
        size += NLMSG_ALIGN(copy->nlmsg_len);
    }
    copied = size < wanted->iov_len ? size : wanted->iov_len;
    memcpy(wanted->iov_base, shown, copied);
    if (copied < size)
        header->msg_flags |= MSG_TRUNC;
    return (ssize_t)(flags & MSG_TRUNC ? size : copied);
}
