/* Questions to the kernel over routing netlink. */
#include "hw/host/internal.h"

#include <netlink/msg.h>

struct question {
    void (*on_reply)(struct nlmsghdr *reply, void *context);
    void *context;
};

int rtnetlink_family(const struct ibway_addr *addr)
{
    return addr->type == IBWAY_ADDR_IPV4 ? AF_INET : AF_INET6;
}

bool rtnetlink_address(struct ibway_addr *addr, int family, const void *bytes, size_t size)
{
    *addr = (struct ibway_addr){0};
    if (family == AF_INET && size == 4)
        return ibway_addr_set(addr, IBWAY_ADDR_IPV4, bytes);
    return family == AF_INET6 && size == 16 && ibway_addr_set(addr, IBWAY_ADDR_IPV6, bytes);
}

struct nl_msg *rtnetlink_request(int type, int flags, const void *header, size_t size)
{
    struct nl_msg *request = nlmsg_alloc_simple(type, flags);

    if (!request || nlmsg_append(request, (void *)header, size, NLMSG_ALIGNTO) < 0)
        g_error("out of memory");
    return request;
}

static int pass_reply(struct nl_msg *reply, void *context)
{
    const struct question *question = context;

    if (question->on_reply)
        question->on_reply(nlmsg_hdr(reply), question->context);
    return NL_OK;
}

int rtnetlink_ask(struct host *host, struct nl_msg *request,
                  void (*on_reply)(struct nlmsghdr *reply, void *context), void *context)
{
    struct question question = {on_reply, context};
    int result = nl_send_auto(host->queries, request);

    nlmsg_free(request);
    if (result < 0)
        return result;
    nl_socket_modify_cb(host->queries, NL_CB_VALID, NL_CB_CUSTOM, pass_reply, &question);
    result = nl_recvmsgs_default(host->queries);
    nl_socket_modify_cb(host->queries, NL_CB_VALID, NL_CB_DEFAULT, NULL, NULL);
    return result;
}

int rtnetlink_connect(struct nl_sock **socket)
{
    *socket = nl_socket_alloc();
    if (!*socket)
        return -NLE_NOMEM;
    /* With no acknowledgements, each question has exactly one reply. */
    nl_socket_disable_auto_ack(*socket);
    return nl_connect(*socket, NETLINK_ROUTE);
}
