/*
 * `live --ipoib`: what routing netlink says of a host's eth0, and of its neighbours there, is
 * rewritten as IPoIB would say it. Addresses, routes and ARP remain the real kernel's.
 */
#include "engine/base/bytes.h"
#include "sim/live/preload/descriptors.h"
#include "sim/live/preload/libc.h"
#include "sim/live/preload/link.h"

#include <linux/if_arp.h>
#include <linux/if_infiniband.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <string.h>

#define IPOIB_QPN 0x48
/* The most that rewriting adds to a message, which is itself longer than this. */
#define GROWTH (2 * (RTA_SPACE(INFINIBAND_ALEN) - RTA_SPACE(ETH_ALEN)))

_Static_assert(GROWTH <= NLMSG_SPACE(sizeof(struct ndmsg)), "a datagram at most doubles");

/* False unless the attribute is the Ethernet address of a host. */
static bool find_host(const struct rtattr *address, struct live_ipoib *host)
{
    const uint8_t *mac = RTA_DATA(address);
    struct live_buffer buffer = {(uintptr_t)host, sizeof(*host)};

    return RTA_PAYLOAD(address) == ETH_ALEN && memcmp(mac, LIVE_MAC_PREFIX, 2) == 0 &&
           link_connect() == 0 &&
           link_call(LIVE_IPOIB, ibway_get32(mac + 2), &buffer, sizeof(buffer), NULL, NULL) == 0;
}

/* A QPN and a GID. The broadcast address names the partition's group. */
static void write_address(struct rtattr *to, const struct live_ipoib *host, bool is_broadcast)
{
    uint8_t *bytes = memset(RTA_DATA(to), 0, INFINIBAND_ALEN);

    to->rta_len = RTA_LENGTH(INFINIBAND_ALEN);
    ibway_put32(bytes, is_broadcast ? IBWAY_MULTICAST_QPN : IPOIB_QPN);
    if (!is_broadcast) {
        memcpy(bytes + 4, host->gid.raw, sizeof(host->gid.raw));
        return;
    }
    ibway_put32(bytes + 4, 0xff12401b);
    ibway_put16(bytes + 8, host->pkey | IBWAY_PKEY_FULL);
    ibway_put32(bytes + 16, UINT32_MAX);
}

static void rewrite(const struct nlmsghdr *from, struct nlmsghdr *to)
{
    bool is_link = from->nlmsg_type == RTM_NEWLINK || from->nlmsg_type == RTM_DELLINK;
    bool is_neighbour = from->nlmsg_type == RTM_NEWNEIGH || from->nlmsg_type == RTM_DELNEIGH;
    size_t start = NLMSG_SPACE(is_link ? sizeof(struct ifinfomsg) : sizeof(struct ndmsg));
    unsigned own_type = is_link ? IFLA_ADDRESS : NDA_LLADDR;
    struct live_ipoib host;
    bool is_ours = false;
    const struct rtattr *first = (const void *)((const char *)from + start), *attribute = first;
    int size = is_link || is_neighbour ? (int)(from->nlmsg_len - start) : 0;

    for (int left = size; RTA_OK(attribute, left); attribute = RTA_NEXT(attribute, left))
        is_ours |= attribute->rta_type == own_type && find_host(attribute, &host);
    memcpy(to, from, is_ours ? start : from->nlmsg_len);
    if (!is_ours)
        return;
    if (is_link)
        ((struct ifinfomsg *)NLMSG_DATA(to))->ifi_type = ARPHRD_INFINIBAND;
    to->nlmsg_len = (uint32_t)start;
    for (attribute = first; RTA_OK(attribute, size); attribute = RTA_NEXT(attribute, size)) {
        struct rtattr *copy = memcpy((char *)to + to->nlmsg_len, attribute, attribute->rta_len);
        bool is_broadcast = is_link && attribute->rta_type == IFLA_BROADCAST;

        if (attribute->rta_type == own_type || is_broadcast)
            write_address(copy, &host, is_broadcast);
        to->nlmsg_len += RTA_ALIGN(copy->rta_len);
    }
}

static ssize_t receive_rewritten(int fd, struct msghdr *wanted, int flags, char *bytes, size_t size)
{
    struct iovec *target = wanted->msg_iov;
    char *rewritten = bytes + NLMSG_ALIGN(size), *end = rewritten;

    wanted->msg_iov = &(struct iovec){bytes, size};

    ssize_t left = LIBC(recvmsg)(fd, wanted, flags & ~MSG_TRUNC);

    wanted->msg_iov = target;
    if (left < 0)
        return -1;
    for (struct nlmsghdr *message = (void *)bytes; NLMSG_OK(message, left);
         message = NLMSG_NEXT(message, left)) {
        rewrite(message, (struct nlmsghdr *)end);
        end += NLMSG_ALIGN(((struct nlmsghdr *)end)->nlmsg_len);
    }

    size_t whole = (size_t)(end - rewritten),
           given = whole < target->iov_len ? whole : target->iov_len;

    if (given > 0)
        memcpy(target->iov_base, rewritten, given);
    wanted->msg_flags |= given < whole ? MSG_TRUNC : 0;
    return (ssize_t)(flags & MSG_TRUNC ? whole : given);
}

INTERPOSED ssize_t recvmsg(int fd, struct msghdr *wanted, int flags)
{
    const struct descriptor *file = descriptor_find(fd);

    if (!file || file->kind != LIVE_FILE_ROUTING || wanted->msg_iovlen != 1)
        return LIBC(recvmsg)(fd, wanted, flags);

    ssize_t size = recv(fd, NULL, 0, flags | MSG_PEEK | MSG_TRUNC);
    char *bytes = size < 0 ? NULL : calloc(3, NLMSG_ALIGN((size_t)size + 1));
    ssize_t result = bytes ? receive_rewritten(fd, wanted, flags, bytes, (size_t)size) : -1;

    free(bytes);
    return result;
}
