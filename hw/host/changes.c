/* Follows the kernel's news of links, addresses, routes and neighbours, and passes each on. */
#include "hw/host/internal.h"

#include <linux/if_arp.h>
#include <netlink/msg.h>

#define DATAGRAMS_PER_TURN 64

/* A host that runs containers has many interfaces, and they change all the time. */
static bool concerns_ipoib(const struct host *host, struct nlmsghdr *message)
{
    const struct ifinfomsg *link = nlmsg_data(message);
    const struct ifaddrmsg *address = nlmsg_data(message);

    switch (message->nlmsg_type) {
    case RTM_NEWLINK:
    case RTM_DELLINK:
        return nlmsg_valid_hdr(message, sizeof(*link)) &&
               (link->ifi_type == ARPHRD_INFINIBAND || addresses_interface(host, link->ifi_index));
    case RTM_NEWADDR:
    case RTM_DELADDR:
        return nlmsg_valid_hdr(message, sizeof(*address)) &&
               addresses_interface(host, (int)address->ifa_index);
    default:
        return false;
    }
}

static int on_change(struct nl_msg *change, void *context)
{
    struct nlmsghdr *message = nlmsg_hdr(change);
    struct host *host = context;

    if (message->nlmsg_type == RTM_NEWNEIGH || message->nlmsg_type == RTM_DELNEIGH) {
        probes_observe(host, message);
        return NL_OK;
    }
    /* IPv4 routes vanish unannounced with their link or address, so all other news counts. */
    routes_forget(host);
    if (concerns_ipoib(host, message))
        addresses_reread_soon(host);
    return NL_OK;
}

/*
 * After an overflow the kernel drops news, without a further word, until the socket is empty. So
 * everything is read again only then.
 */
static void read_changes(struct loop_timer *timer)
{
    struct host *host = IBWAY_OWNER(timer, struct host, more_changes);
    int result = 0;

    for (unsigned i = 0; result != -NLE_AGAIN && i < DATAGRAMS_PER_TURN; i++) {
        result = nl_recvmsgs_default(host->changes);
        host->missed_changes |= result < 0 && result != -NLE_AGAIN;
    }
    if (!host->missed_changes)
        return;
    if (result != -NLE_AGAIN) {
        loop_timer_set(host->loop, timer, loop_now(host->loop) + IBWAY_MS);
        return;
    }
    log_info("some changes to the host's network were missed; reading it again");
    host->missed_changes = false;
    host->counters.resynchronisations++;
    routes_forget(host);
    addresses_reread_soon(host);
    probes_recheck(host);
}

static void on_changes(struct loop_watch *watch, uint32_t events G_GNUC_UNUSED)
{
    read_changes(&IBWAY_OWNER(watch, struct host, changed)->more_changes);
}

static int subscribe(struct host *host)
{
    static const int optional_groups[] = {RTNLGRP_IPV6_IFADDR, RTNLGRP_IPV6_ROUTE,
                                          RTNLGRP_IPV4_RULE, RTNLGRP_IPV6_RULE, RTNLGRP_NEXTHOP};
    int result = nl_socket_add_memberships(host->changes, RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR,
                                           RTNLGRP_IPV4_ROUTE, RTNLGRP_NEIGH, 0);

    if (result < 0)
        return result;
    for (size_t i = 0; i < G_N_ELEMENTS(optional_groups); i++)
        nl_socket_add_membership(host->changes, optional_groups[i]);
    nl_socket_disable_seq_check(host->changes);
    nl_socket_modify_cb(host->changes, NL_CB_VALID, NL_CB_CUSTOM, on_change, host);
    host->changed.ready = on_changes;
    host->more_changes.fire = read_changes;
    if (!loop_watch_add(host->loop, &host->changed, nl_socket_get_fd(host->changes), EPOLLIN))
        return -NLE_BAD_SOCK;
    return nl_socket_set_nonblocking(host->changes);
}

bool changes_open(struct host *host, GError **error)
{
    int result = rtnetlink_connect(&host->queries);

    if (result >= 0)
        result = rtnetlink_connect(&host->changes);
    if (result >= 0)
        result = subscribe(host);
    if (result < 0)
        g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_FAILED,
                    "cannot follow the host's network over netlink: %s", nl_geterror(result));
    return result >= 0;
}

void changes_close(struct host *host)
{
    loop_watch_remove(host->loop, &host->changed);
    loop_timer_set(host->loop, &host->more_changes, IBWAY_NEVER);
    nl_socket_free(host->changes);
    nl_socket_free(host->queries);
}
