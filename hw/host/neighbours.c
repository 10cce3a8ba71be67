/* Finding the GID of a peer that runs no daemon, in the IPoIB neighbour table. */
#include "hw/host/internal.h"

#include <netlink/attr.h>
#include <netlink/msg.h>
#include <string.h>

#define MAX_PROBES 4096
#define PROBE_LIFE_NS (10 * IBWAY_SECOND)
#define UNCONFIRMED (NUD_STALE | NUD_DELAY)

struct probe {
    int interface_index; /* these two are the key */
    struct ibway_addr addr;
    uint32_t port;
    uint16_t pkey;
    bool asked_everyone; /* and not just the address's last owner */
    uint64_t expires_ns;
    GList link; /* its data is set while it is in `due_probes` */
};

struct neighbour {
    uint16_t state;
    bool has_gid;
    struct ibway_gid gid;
};

static guint hash_probe(const void *key)
{
    const struct probe *probe = key;

    return ibway_addr_hash(&probe->addr) ^ (guint)probe->interface_index;
}

static gboolean same_probe(const void *a, const void *b)
{
    const struct probe *one = a, *other = b;

    return one->interface_index == other->interface_index &&
           ibway_addr_equal(&one->addr, &other->addr);
}

static void make_due(struct host *host, struct probe *probe)
{
    if (probe->link.data)
        return;
    probe->link.data = probe;
    g_queue_push_tail_link(&host->due_probes, &probe->link);
    loop_defer(host->loop, &host->probe);
}

static struct nl_msg *request_about(const struct probe *probe, int type, int flags,
                                    struct ndmsg header)
{
    struct nl_msg *request;

    header.ndm_family = (uint8_t)rtnetlink_family(&probe->addr);
    header.ndm_ifindex = probe->interface_index;
    request = rtnetlink_request(type, flags, &header, sizeof(header));
    nla_put(request, NDA_DST, probe->addr.length, probe->addr.bytes);
    return request;
}

static void read_neighbour(struct nlmsghdr *reply, void *context)
{
    const struct ndmsg *header = nlmsg_data(reply);
    struct neighbour *neighbour = context;
    const struct nlattr *hardware;

    if (!nlmsg_valid_hdr(reply, sizeof(*header)))
        return;
    neighbour->state = header->ndm_state;
    hardware = nlmsg_find_attr(reply, sizeof(*header), NDA_LLADDR);
    neighbour->has_gid = hardware && nla_len(hardware) == IPOIB_ADDRESS_SIZE;
    if (neighbour->has_gid)
        memcpy(neighbour->gid.raw, (const uint8_t *)nla_data(hardware) + IPOIB_GID_AT,
               sizeof(neighbour->gid.raw));
}

static void solicit(struct host *host, const struct probe *probe, int flags, struct ndmsg header)
{
    struct nl_msg *request = request_about(probe, RTM_NEWNEIGH, NLM_F_ACK | flags, header);
    int result = rtnetlink_ask(host, request, NULL, NULL);

    host->counters.neighbour_probes++;
    if (result < 0)
        log_warning("cannot probe for a neighbour: %s%s", nl_geterror(result),
                    result == -NLE_PERM ? "; that needs CAP_NET_ADMIN" : "");
}

/* True once there is nothing more to wait for. */
static bool advance(struct host *host, struct probe *probe)
{
    struct ibway_event event = {.type = IBWAY_EVENT_NEIGHBOUR, .port = probe->port};
    struct neighbour neighbour = {.state = NUD_NONE};

    rtnetlink_ask(host, request_about(probe, RTM_GETNEIGH, 0, (struct ndmsg){0}), read_neighbour,
                  &neighbour);
    if (neighbour.state & (NUD_REACHABLE | NUD_PERMANENT)) {
        event.neighbour.addr = probe->addr;
        event.neighbour.pkey = probe->pkey;
        event.neighbour.gid = neighbour.gid;
        if (neighbour.has_gid)
            host->deliver(host->context, &event);
        return true;
    }
    if (neighbour.state & UNCONFIRMED) {
        /* Merely using the entry would have the kernel wait five seconds before it checks. */
        solicit(host, probe, NLM_F_REPLACE, (struct ndmsg){.ndm_state = NUD_PROBE});
    } else if (neighbour.state == NUD_NONE || neighbour.state == NUD_FAILED) {
        if (probe->asked_everyone)
            return true;
        probe->asked_everyone = true;
        solicit(host, probe, NLM_F_CREATE, (struct ndmsg){.ndm_flags = NTF_USE});
    }
    return false;
}

static void advance_due(struct loop_task *task)
{
    struct host *host = IBWAY_OWNER(task, struct host, probe);
    GList *link;

    while ((link = g_queue_pop_head_link(&host->due_probes))) {
        struct probe *probe = link->data;
        bool over = advance(host, probe);

        link->data = NULL;
        if (over)
            g_hash_table_remove(host->probes, probe);
    }
}

static gboolean has_expired(void *key, void *value G_GNUC_UNUSED, void *now_ns)
{
    const struct probe *probe = key;

    return !probe->link.data && probe->expires_ns <= *(const uint64_t *)now_ns;
}

/* The neighbour table is busy, so it is followed only while there are probes. */
static void expire(struct loop_timer *timer)
{
    struct host *host = IBWAY_OWNER(timer, struct host, expire_probes);
    uint64_t now_ns = loop_now(host->loop);

    g_hash_table_foreach_remove(host->probes, has_expired, &now_ns);
    if (g_hash_table_size(host->probes))
        loop_timer_set(host->loop, timer, now_ns + IBWAY_SECOND);
    else
        nl_socket_drop_membership(host->changes, RTNLGRP_NEIGH);
}

static void start_probe(struct host *host, const struct probe *wanted)
{
    struct probe *probe = g_hash_table_lookup(host->probes, wanted);

    if (!probe) {
        if (g_hash_table_size(host->probes) >= MAX_PROBES ||
            !routes_on_link(host, &wanted->addr, wanted->interface_index))
            return;
        probe = g_memdup2(wanted, sizeof(*wanted));
        g_hash_table_add(host->probes, probe);
    }
    probe->port = wanted->port;
    probe->pkey = wanted->pkey;
    probe->asked_everyone = false;
    probe->expires_ns = loop_now(host->loop) + PROBE_LIFE_NS;
    if (!ibway_timer_running(&host->expire_probes.queued)) {
        nl_socket_add_membership(host->changes, RTNLGRP_NEIGH);
        loop_timer_set(host->loop, &host->expire_probes, probe->expires_ns);
    }
    make_due(host, probe);
}

void neighbours_find(struct host *host, const struct ibway_action *action)
{
    if (!ibway_addr_is_ip(&action->neighbour.addr))
        return;
    foreach(struct interface, interface, host->interfaces) {
        const struct host_port *port = addresses_port_of(host, interface);

        if (port && port->id == action->port &&
            ibway_same_partition(interface->pkey, action->neighbour.pkey))
            start_probe(host, &(struct probe){.interface_index = interface->index,
                                              .addr = action->neighbour.addr,
                                              .port = action->port,
                                              .pkey = action->neighbour.pkey});
    }
}

void neighbours_changed(struct host *host, struct nlmsghdr *message)
{
    const struct ndmsg *header = nlmsg_data(message);
    const struct nlattr *address;
    struct probe key, *probe;

    if (!nlmsg_valid_hdr(message, sizeof(*header)))
        return;
    address = nlmsg_find_attr(message, sizeof(*header), NDA_DST);
    key.interface_index = header->ndm_ifindex;
    if (!address || !rtnetlink_address(&key.addr, header->ndm_family, nla_data(address),
                                       (size_t)nla_len(address)))
        return;
    probe = g_hash_table_lookup(host->probes, &key);
    if (probe)
        make_due(host, probe);
}

void neighbours_recheck(struct host *host)
{
    GHashTableIter each;
    void *probe;

    g_hash_table_iter_init(&each, host->probes);
    while (g_hash_table_iter_next(&each, &probe, NULL))
        make_due(host, probe);
}

void neighbours_init(struct host *host)
{
    host->probes = g_hash_table_new_full(hash_probe, same_probe, g_free, NULL);
    host->probe.run = advance_due;
    host->expire_probes.fire = expire;
}

void neighbours_clear(struct host *host)
{
    loop_cancel(&host->probe);
    loop_timer_set(host->loop, &host->expire_probes, IBWAY_NEVER);
    g_hash_table_unref(host->probes);
}
