/*
 * The hosts' IP network, which stands where a cluster's management Ethernet would: an eth0 on each
 * host, all on one bridge. It carries set-up traffic, and no fault of the fabric touches it.
 */

#include "sim/live/network.h"

#include "engine/base/bytes.h"
#include "sim/live/system.h"

#include <linux/if.h>
#include <linux/neighbour.h>
#include <netlink/route/addr.h>
#include <netlink/route/link/bridge.h>
#include <netlink/route/link/veth.h>
#include <netlink/route/neighbour.h>
#include <netlink/route/route.h>
#include <sched.h>
#include <stdio.h>

#define LOOPBACK_INDEX 1

static const struct range {
    const char *first;
    int bits;
} own_ranges[] = {{"198.18.0.0", 15}, {"2001:db8::", 32}};

static bool check(int result, const char *what, GError **error)
{
    if (result < 0)
        g_set_error(error, LIVE_ERROR, 0, "cannot %s: %s", what, nl_geterror(result));
    return result >= 0;
}

static struct nl_sock *connect_here(GError **error)
{
    struct nl_sock *socket = nl_socket_alloc();

    if (!check(nl_connect(socket, NETLINK_ROUTE), "open a netlink socket", error))
        g_clear_pointer(&socket, nl_socket_free);
    return socket;
}

/* A socket stays in the namespace where it was made. */
static struct nl_sock *connect_on(const struct live_host *host, GError **error)
{
    if (setns(host->namespaces[LIVE_NS_NET], CLONE_NEWNET) < 0) {
        system_fail(error, "cannot enter the network of %s", host->model->name);
        return NULL;
    }

    struct nl_sock *socket = connect_here(error);

    if (setns(host->live->namespaces[LIVE_NS_NET], CLONE_NEWNET) < 0)
        g_error("cannot return from a host's network: %s", g_strerror(errno));
    return socket;
}

/* Returns the interface's index, or a libnl error. */
static int bring_up(struct nl_sock *socket, const char *name)
{
    struct rtnl_link *link = NULL, *change = rtnl_link_alloc();
    int result = rtnl_link_get_kernel(socket, 0, name, &link);

    rtnl_link_set_flags(change, IFF_UP);
    if (result >= 0)
        result = rtnl_link_change(socket, link, change, 0);
    if (result >= 0)
        result = rtnl_link_get_ifindex(link);
    rtnl_link_put(link);
    rtnl_link_put(change);
    return result;
}

bool network_begin(struct live *live, GError **error)
{
    live->hub = connect_here(error);
    if (!live->hub)
        return false;

    int index = rtnl_link_bridge_add(live->hub, "hub") < 0 ? 0 : bring_up(live->hub, "hub");

    live->bridge_index = MAX(index, 0);
    return true;
}

void network_end(struct live *live)
{
    g_clear_pointer(&live->hub, nl_socket_free);
}

static struct nl_addr *mac_of(const struct fabric_host *host)
{
    uint8_t mac[6] = LIVE_MAC_PREFIX;

    ibway_put32(mac + 2, host->index + 1);
    return nl_addr_build(AF_LLC, mac, sizeof(mac));
}

static bool lay_cable(const struct live_host *host)
{
    struct rtnl_link *near = rtnl_link_veth_alloc(), *far = rtnl_link_veth_get_peer(near);
    g_autofree char *name = g_strdup_printf("host%u", host->model->index + 1);
    struct nl_addr *mac = mac_of(host->model);

    rtnl_link_set_addr(far, mac);
    nl_addr_put(mac);
    rtnl_link_set_name(near, name);
    rtnl_link_set_master(near, host->live->bridge_index);
    rtnl_link_set_flags(near, IFF_UP);
    rtnl_link_set_name(far, "eth0");
    rtnl_link_set_ns_fd(far, host->namespaces[LIVE_NS_NET]);

    bool laid = host->live->bridge_index > 0 &&
                rtnl_link_add(host->live->hub, near, NLM_F_CREATE | NLM_F_EXCL) >= 0;

    rtnl_link_put(far);
    rtnl_link_veth_release(near);
    return laid;
}

static struct nl_addr *prefix_of(const struct ibway_addr *ip, int bits)
{
    int family = ip->type == IBWAY_ADDR_IPV4 ? AF_INET : AF_INET6;
    struct nl_addr *addr = nl_addr_build(family, ip->bytes, ip->length);

    nl_addr_set_prefixlen(addr, bits);
    return addr;
}

/* A kernel without IPv6 is no reason to go without a host. */
static bool check_ip(int result, const struct ibway_addr *ip, const char *what, GError **error)
{
    return (ip->type == IBWAY_ADDR_IPV6 && (result == -NLE_OPNOTSUPP || result == -NLE_NOACCESS)) ||
           check(result, what, error);
}

static bool change_address(struct nl_sock *socket, int interface, const struct ibway_addr *ip,
                           bool added, GError **error)
{
    struct rtnl_addr *address = rtnl_addr_alloc();
    struct nl_addr *local = prefix_of(ip, ip->length * 8);

    rtnl_addr_set_ifindex(address, interface);
    rtnl_addr_set_local(address, local);
    rtnl_addr_set_flags(address, IFA_F_NODAD);

    int result = added ? rtnl_addr_add(socket, address, NLM_F_REPLACE)
                       : rtnl_addr_delete(socket, address, 0);

    nl_addr_put(local);
    rtnl_addr_put(address);
    return result == -NLE_NOADDR || check_ip(result, ip, "change a host's IP addresses", error);
}

/* The route names no source, so the kernel picks among whatever addresses the host has by then. */
static bool add_route(struct nl_sock *socket, int interface, const struct ibway_addr *ip, int bits,
                      GError **error)
{
    struct rtnl_route *route = rtnl_route_alloc();
    struct rtnl_nexthop *hop = rtnl_route_nh_alloc();
    struct nl_addr *destination = prefix_of(ip, bits);

    rtnl_route_set_dst(route, destination);
    rtnl_route_nh_set_ifindex(hop, interface);
    rtnl_route_add_nexthop(route, hop);

    int result = rtnl_route_add(socket, route, NLM_F_REPLACE);

    nl_addr_put(destination);
    rtnl_route_put(route);
    return check_ip(result, ip, "add a route on a host", error);
}

static bool add_routes(struct nl_sock *socket, const struct live_host *host, GError **error)
{
    const GArray *far_ips = host->live->far_ips;
    struct ibway_addr ip;

    for (size_t i = 0; i < G_N_ELEMENTS(own_ranges); i++) {
        ibway_addr_parse(&ip, own_ranges[i].first);
        if (!add_route(socket, host->interface_index, &ip, own_ranges[i].bits, error))
            return false;
    }
    for (unsigned i = 0; i < far_ips->len; i++) {
        ip = g_array_index(far_ips, struct ibway_addr, i);
        if (!add_route(socket, host->interface_index, &ip, ip.length * 8, error))
            return false;
    }
    return true;
}

static bool configure(struct nl_sock *socket, struct live_host *host, GError **error)
{
    const struct fabric_host *model = host->model;

    if (!check(bring_up(socket, "lo"), "bring up a host's loopback", error))
        return false;
    /* A kernel may lack veth or bridges, and a bridge takes 1,023 cables. */
    host->interface_index = lay_cable(host) ? bring_up(socket, "eth0") : LOOPBACK_INDEX;
    if (host->interface_index == LOOPBACK_INDEX)
        fprintf(stderr, "ibway-sim live: %s has its IP addresses, but no IP link to other hosts\n",
                model->name);
    if (!check(host->interface_index, "bring up a host's interface", error))
        return false;

    for (uint32_t i = 0; i < model->address_count; i++)
        if (ibway_addr_is_ip(&model->addresses[i].addr) &&
            !change_address(socket, host->interface_index, &model->addresses[i].addr, true, error))
            return false;
    return add_routes(socket, host, error);
}

bool network_connect(struct live_host *host, GError **error)
{
    struct nl_sock *socket = connect_on(host, error);
    bool connected = socket && configure(socket, host, error);

    nl_socket_free(socket);
    return connected;
}

static bool is_routed(const struct live *live, const struct ibway_addr *ip)
{
    struct nl_addr *whole = prefix_of(ip, ip->length * 8);
    bool routed = false;

    for (size_t i = 0; i < G_N_ELEMENTS(own_ranges); i++) {
        struct ibway_addr first;

        ibway_addr_parse(&first, own_ranges[i].first);

        struct nl_addr *range = prefix_of(&first, own_ranges[i].bits);

        routed |= nl_addr_cmp_prefix(range, whole) == 0;
        nl_addr_put(range);
    }
    for (unsigned i = 0; i < live->far_ips->len; i++)
        routed |= ibway_addr_equal(ip, &g_array_index(live->far_ips, struct ibway_addr, i));
    nl_addr_put(whole);
    return routed;
}

/* As a gratuitous ARP would, this updates the host's entry for the address, if it has one. */
static void announce(struct nl_sock *socket, const struct live_host *to,
                     const struct fabric_address *address)
{
    struct rtnl_neigh *entry = rtnl_neigh_alloc();
    struct nl_addr *ip = prefix_of(&address->addr, address->addr.length * 8);
    struct nl_addr *mac = mac_of(address->port->host);

    rtnl_neigh_set_ifindex(entry, to->interface_index);
    rtnl_neigh_set_dst(entry, ip);
    rtnl_neigh_set_lladdr(entry, mac);
    rtnl_neigh_set_state(entry, NUD_STALE);
    rtnl_neigh_add(socket, entry, NLM_F_REPLACE);
    nl_addr_put(ip);
    nl_addr_put(mac);
    rtnl_neigh_put(entry);
}

bool network_change_address(struct live *live, const struct fabric_address *address, bool added,
                            GError **error)
{
    const struct ibway_addr *ip = &address->addr;
    bool new_route = added && !is_routed(live, ip), done = true;

    if (new_route)
        g_array_append_val(live->far_ips, *ip);
    for (unsigned i = 0; done && i < live->hosts->len; i++) {
        const struct live_host *host = live->hosts->pdata[i];
        bool is_owner = host->model == address->port->host;

        if (!host->has_namespaces || !(is_owner || added))
            continue;

        struct nl_sock *socket = connect_on(host, error);

        /* An interface loses its IPv4 routes with its last address, so the owner's are renewed. */
        done = socket &&
               (!is_owner || change_address(socket, host->interface_index, ip, added, error)) &&
               (!added || !(is_owner || new_route) || add_routes(socket, host, error));
        if (done && added && !is_owner)
            announce(socket, host, address);
        nl_socket_free(socket);
    }
    return done;
}
