/* Reads addresses, and asks the routing table for a source. */
#include "hw/connect/addresses.h"

#include "hw/rdma/port.h"

#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

bool gid_of_address(const struct ibway_addr *address, struct ibway_gid *gid)
{
    if (address->type == IBWAY_ADDR_IPV4)
        *gid = (struct ibway_gid){{[10] = 0xff, [11] = 0xff}};
    else if (address->type != IBWAY_ADDR_IPV6 && address->type != IBWAY_ADDR_GID)
        return false;
    memcpy(gid->raw + sizeof(gid->raw) - address->length, address->bytes, address->length);
    return true;
}

bool parse_address(const char *address, struct ibway_addr *target, uint32_t *qpn)
{
    const char *at = strrchr(address, '@');
    g_autofree char *host = at ? g_strndup(address, (gsize)(at - address)) : g_strdup(address);
    uint64_t number = IBWAY_GSI_QPN;
    struct ibway_gid gid;

    if (at && (!ibway_parse_number(at + 1, IBWAY_MULTICAST_QPN - 1, &number) || !number))
        return false;
    *qpn = (uint32_t)number;
    if (!g_str_has_prefix(host, GID_PREFIX))
        return ibway_addr_parse(target, host);
    if (!ibway_addr_parse(target, host + strlen(GID_PREFIX)) || !gid_of_address(target, &gid))
        return false;
    *target = ibway_addr_of_gid(&gid);
    return true;
}

/*
 * On InfiniBand a GID is no IP address, and the kernel's CM checks a request's source against its
 * routes. Connecting a UDP socket sends nothing, and shows what the routing table chooses.
 */
struct ibway_gid routed_source(const struct ibway_gid *peer)
{
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6};
    struct sockaddr_in v4 = {.sin_family = AF_INET};
    bool ipv4 = rdma_scope_of(peer) == RDMA_SCOPE_IPV4;
    struct sockaddr *end = ipv4 ? (struct sockaddr *)&v4 : (struct sockaddr *)&v6;
    socklen_t size = ipv4 ? sizeof(v4) : sizeof(v6);
    void *address = ipv4 ? (void *)&v4.sin_addr : (void *)&v6.sin6_addr;
    size_t length = ipv4 ? sizeof(v4.sin_addr) : sizeof(v6.sin6_addr);
    struct ibway_gid source = *peer;
    uint8_t *bytes = source.raw + sizeof(source.raw) - length;
    int fd = socket(end->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    memcpy(address, bytes, length);
    if (fd < 0 || connect(fd, end, size) < 0 || getsockname(fd, end, &size) < 0)
        memset(address, 0, length);
    if (fd >= 0)
        close(fd);
    memcpy(bytes, address, length);
    return source;
}
