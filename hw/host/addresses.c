/*
 * Which IP address belongs to which port. Ports and interfaces are each read whole, and the
 * resolver is told the difference that this makes, so the order in which things change does not
 * matter.
 */
#include "engine/base/bytes.h"
#include "hw/host/internal.h"

#include <linux/if_arp.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <string.h>

#define BROADCAST_PKEY_AT 8 /* unlike sysfs, this has the partition of a bond too */
#define SETTLE_NS (10 * IBWAY_MS)

static const uint8_t *ipoib_bytes(struct nl_addr *address)
{
    if (!address || nl_addr_get_len(address) != IPOIB_ADDRESS_SIZE)
        return NULL;
    return nl_addr_get_binary_addr(address);
}

static void add_interface(struct nl_object *object, void *context)
{
    struct rtnl_link *link = (struct rtnl_link *)object;
    const uint8_t *hardware = ipoib_bytes(rtnl_link_get_addr(link));
    const uint8_t *broadcast = ipoib_bytes(rtnl_link_get_broadcast(link));
    struct interface interface = {.index = rtnl_link_get_ifindex(link)};
    struct host *host = context;

    if (rtnl_link_get_arptype(link) != ARPHRD_INFINIBAND || !hardware || !broadcast ||
        !(rtnl_link_get_flags(link) & IFF_UP))
        return;
    /* Not the prefix, which the interface may learn later than the port. */
    interface.guid = ibway_get64(hardware + IPOIB_GID_AT + 8);
    interface.pkey = ibway_get16(broadcast + BROADCAST_PKEY_AT);
    g_array_append_val(host->interfaces, interface);
}

const struct interface *addresses_interface(const struct host *host, int index)
{
    foreach(struct interface, interface, host->interfaces) {
        if (interface->index == index)
            return interface;
    }
    return NULL;
}

static void add_interface_address(struct nl_object *object, void *context)
{
    struct rtnl_addr *address = (struct rtnl_addr *)object;
    struct host *host = context;
    const struct interface *interface = addresses_interface(host, rtnl_addr_get_ifindex(address));
    struct nl_addr *local = rtnl_addr_get_local(address);
    struct interface_address found;

    if (!interface || !local || rtnl_addr_get_flags(address) & (IFA_F_TENTATIVE | IFA_F_DADFAILED))
        return;
    found.interface = *interface;
    if (rtnetlink_address(&found.addr, rtnl_addr_get_family(address),
                          nl_addr_get_binary_addr(local), nl_addr_get_len(local)))
        g_array_append_val(host->interface_addresses, found);
}

static void reread(struct loop_timer *timer)
{
    struct host *host = IBWAY_OWNER(timer, struct host, reread);
    struct nl_cache *links = NULL, *addresses = NULL;
    int result = rtnl_link_alloc_cache(host->queries, AF_UNSPEC, &links);

    if (result >= 0)
        result = rtnl_addr_alloc_cache(host->queries, &addresses);
    if (result >= 0) {
        g_array_set_size(host->interfaces, 0);
        g_array_set_size(host->interface_addresses, 0);
        nl_cache_foreach(links, add_interface, host);
        nl_cache_foreach(addresses, add_interface_address, host);
        loop_defer(host->loop, &host->reconcile);
    } else {
        log_warning("cannot read the host's interfaces: %s", nl_geterror(result));
        loop_timer_set(host->loop, timer, loop_now(host->loop) + IBWAY_SECOND);
    }
    nl_cache_free(addresses);
    nl_cache_free(links);
}

void addresses_reread_soon(struct host *host)
{
    if (!ibway_timer_running(&host->reread.queued))
        loop_timer_set(host->loop, &host->reread, loop_now(host->loop) + SETTLE_NS);
}

const struct host_port *addresses_port_of(const struct host *host,
                                          const struct interface *interface)
{
    foreach(struct host_port, port, host->ports) {
        foreach(struct ibway_gid, gid, port->gids) {
            if (!port->ethernet && ibway_gid_guid(gid) == interface->guid)
                return port;
        }
    }
    return NULL;
}

static bool contains(const GArray *addresses, const struct served_address *wanted)
{
    foreach(struct served_address, address, addresses) {
        if (address->port == wanted->port && address->pkey == wanted->pkey &&
            ibway_addr_equal(&address->addr, &wanted->addr))
            return true;
    }
    return false;
}

static void add_once(GArray *addresses, struct served_address address)
{
    if (!contains(addresses, &address))
        g_array_append_val(addresses, address);
}

/* A RoCE GID is an IPv6 address, or an IPv4 one mapped into that. */
static void add_ethernet_addresses(GArray *addresses, const struct host_port *port)
{
    static const uint8_t mapped[12] = {[10] = 0xff, [11] = 0xff};

    foreach(struct ibway_gid, gid, port->gids) {
        struct served_address address = {.port = port->id, .ethernet = true};

        if (memcmp(gid->raw, mapped, sizeof(mapped)) == 0)
            ibway_addr_set(&address.addr, IBWAY_ADDR_IPV4, gid->raw + sizeof(mapped));
        else
            ibway_addr_set(&address.addr, IBWAY_ADDR_IPV6, gid->raw);
        add_once(addresses, address);
    }
}

static GArray *addresses_to_serve(const struct host *host)
{
    GArray *addresses = g_array_new(FALSE, FALSE, sizeof(struct served_address));

    foreach(struct interface_address, found, host->interface_addresses) {
        const struct host_port *port = addresses_port_of(host, &found->interface);

        if (port)
            add_once(addresses, (struct served_address){.port = port->id,
                                                        .pkey = found->interface.pkey,
                                                        .addr = found->addr});
    }
    foreach(struct host_port, port, host->ports) {
        if (port->ethernet)
            add_ethernet_addresses(addresses, port);
    }
    return addresses;
}

static struct host_port *find_port(const struct host *host, uint32_t id)
{
    foreach(struct host_port, port, host->ports) {
        if (port->id == id)
            return (struct host_port *)port;
    }
    return NULL;
}

static void report_those_missing(struct host *host, const GArray *addresses, const GArray *from,
                                 enum ibway_event_type type)
{
    foreach(struct served_address, address, addresses) {
        const struct host_port *port = find_port(host, address->port);
        struct ibway_event event = {.type = type, .port = address->port};
        char text[IBWAY_ADDR_TEXT_SIZE];

        if (contains(from, address))
            continue;
        routes_forget(host);
        if (!port)
            continue;
        log_info("%s port %u: %s %s", port->device, port->number,
                 type == IBWAY_EVENT_ADDRESS_ADDED ? "gained" : "lost",
                 ibway_addr_format(&address->addr, text));
        event.address.addr = address->addr;
        event.address.pkey = address->pkey;
        host->deliver(host->context, &event);
    }
}

static void reconcile(struct loop_task *task)
{
    struct host *host = IBWAY_OWNER(task, struct host, reconcile);
    g_autoptr(GArray) before = host->served;

    host->served = addresses_to_serve(host);
    report_those_missing(host, before, host->served, IBWAY_EVENT_ADDRESS_REMOVED);
    report_those_missing(host, host->served, before, IBWAY_EVENT_ADDRESS_ADDED);
}

static struct host_port *add_port(struct host *host, uint32_t id,
                                  const struct ibway_port_info *info)
{
    struct host_port port = {
        .id = id,
        .number = info->number,
        .ethernet = info->ethernet,
        .gids = g_array_new(FALSE, FALSE, sizeof(struct ibway_gid)),
    };

    g_strlcpy(port.device, info->device, sizeof(port.device));
    g_array_append_val(host->ports, port);
    host->ethernet_port_count += port.ethernet;
    return &g_array_index(host->ports, struct host_port, host->ports->len - 1);
}

static void clear_port(void *port)
{
    g_array_unref(((struct host_port *)port)->gids);
}

void addresses_observe(struct host *host, const struct ibway_event *event)
{
    struct host_port *port = find_port(host, event->port);

    if (event->type == IBWAY_EVENT_PORT) {
        const struct ibway_port_info *info = event->reading.info;

        port = port ? port : add_port(host, event->port, info);
        if (info->active) {
            g_array_set_size(port->gids, 0);
            g_array_append_vals(port->gids, info->gids, (unsigned)info->gid_count);
        }
    } else if (port) {
        host->ethernet_port_count -= port->ethernet;
        g_array_remove_index(host->ports,
                             (unsigned)(port - &g_array_index(host->ports, struct host_port, 0)));
    }
    loop_defer(host->loop, &host->reconcile);
}

void addresses_init(struct host *host)
{
    host->ports = g_array_new(FALSE, FALSE, sizeof(struct host_port));
    g_array_set_clear_func(host->ports, clear_port);
    host->interfaces = g_array_new(FALSE, FALSE, sizeof(struct interface));
    host->interface_addresses = g_array_new(FALSE, FALSE, sizeof(struct interface_address));
    host->served = g_array_new(FALSE, FALSE, sizeof(struct served_address));
    host->reread.fire = reread;
    host->reconcile.run = reconcile;
    reread(&host->reread);
}

void addresses_clear(struct host *host)
{
    loop_timer_set(host->loop, &host->reread, IBWAY_NEVER);
    loop_cancel(&host->reconcile);
    g_array_unref(host->ports);
    g_array_unref(host->interfaces);
    g_array_unref(host->interface_addresses);
    g_array_unref(host->served);
}
