/* Has the kernel find a neighbour on request, and follows the entry until there is an answer. */
#include "hw/host/neighbours.h"

#include <netlink/attr.h>
#include <netlink/msg.h>

#define MAX_PROBES 4096
#define PROBES_PER_TURN 64
#define PROBE_LIFE_NS (10 * IBWAY_SECOND)
#define UNCONFIRMED (NUD_STALE | NUD_DELAY)

struct probe {
    struct neighbour_key key;
    struct ibway_addr addr;
    uint32_t port;
    uint16_t pkey;
    bool asked_everyone; /* and not just the address's last owner */
    uint64_t expires_ns;
    GList by_age;
    GList due; /* its data is set while it is in `due_probes` */
};

static void make_due(struct host *host, struct probe *probe)
{
    if (probe->due.data)
        return;
    probe->due.data = probe;
    g_queue_push_tail_link(&host->due_probes, &probe->due);
    loop_timer_set(host->loop, &host->advance_probes, 0);
}

static void end_probe(struct host *host, struct probe *probe)
{
    if (probe->due.data)
        g_queue_unlink(&host->due_probes, &probe->due);
    g_queue_unlink(&host->probes_by_age, &probe->by_age);
    g_tree_remove(host->probes, &probe->key);
}

static struct nl_msg *request_about(const struct probe *probe, int type, int flags,
                                    struct ndmsg header)
{
    struct nl_msg *request;

    header.ndm_family = (uint8_t)rtnetlink_family(&probe->addr);
    header.ndm_ifindex = probe->key.interface_index;
    request = rtnetlink_request(type, flags, &header, sizeof(header));
    nla_put(request, NDA_DST, probe->addr.length, probe->addr.bytes);
    return request;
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

/* The resolver hears last, because it may then start or replace probes. */
static void take_answer(struct host *host, struct probe *probe, const struct neighbour *neighbour)
{
    const struct neighbour_key key = probe->key;
    const struct ibway_event event = {IBWAY_EVENT_NEIGHBOUR, probe->port,
                                      .neighbour = {probe->addr, probe->pkey, neighbour->gid}};

    end_probe(host, probe);
    if (neighbour->has_gid)
        neighbours_give(host, &key, &event);
}

static void advance(struct host *host, struct probe *probe)
{
    struct neighbour neighbour = {.state = NUD_NONE};

    rtnetlink_ask(host, request_about(probe, RTM_GETNEIGH, 0, (struct ndmsg){0}), neighbour_read,
                  &neighbour);
    if (neighbour.state & (NUD_REACHABLE | NUD_PERMANENT)) {
        take_answer(host, probe, &neighbour);
    } else if (neighbour.state & UNCONFIRMED) {
        /* Merely using the entry would have the kernel wait five seconds before it checks. */
        solicit(host, probe, NLM_F_REPLACE, (struct ndmsg){.ndm_state = NUD_PROBE});
    } else if (neighbour.state != NUD_NONE && neighbour.state != NUD_FAILED) {
        return;
    } else if (probe->asked_everyone) {
        end_probe(host, probe);
    } else {
        probe->asked_everyone = true;
        solicit(host, probe, NLM_F_CREATE, (struct ndmsg){.ndm_flags = NTF_USE});
    }
}

static void advance_due(struct loop_timer *timer)
{
    struct host *host = IBWAY_OWNER(timer, struct host, advance_probes);

    for (unsigned i = 0; host->due_probes.head && i < PROBES_PER_TURN; i++) {
        GList *link = g_queue_pop_head_link(&host->due_probes);

        advance(host, g_steal_pointer(&link->data));
    }
    if (host->due_probes.head)
        loop_timer_set(host->loop, timer, 0);
}

static struct probe *oldest_probe(const struct host *host)
{
    return host->probes_by_age.head ? host->probes_by_age.head->data : NULL;
}

static void expire(struct loop_timer *timer)
{
    struct host *host = IBWAY_OWNER(timer, struct host, expire_probes);
    uint64_t now_ns = loop_now(host->loop);
    struct probe *oldest;

    while ((oldest = oldest_probe(host)) && oldest->expires_ns <= now_ns)
        end_probe(host, oldest);
    if (oldest)
        loop_timer_set(host->loop, timer, now_ns + IBWAY_SECOND);
}

/* A live peer answers at once, so when there is no room it is the oldest probe that gives way. */
static void start_probe(struct host *host, int interface_index, const struct ibway_action *action)
{
    struct probe wanted = {neighbour_key(interface_index, &action->neighbour.addr),
                           action->neighbour.addr, action->port, action->neighbour.pkey,
                           .expires_ns = loop_now(host->loop) + PROBE_LIFE_NS};
    struct probe *probe = g_tree_lookup(host->probes, &wanted.key);

    if (probe || host->probes_by_age.length == MAX_PROBES)
        end_probe(host, probe ? probe : oldest_probe(host));
    probe = g_memdup2(&wanted, sizeof(wanted));
    probe->by_age.data = probe;
    g_tree_insert(host->probes, &probe->key, probe);
    g_queue_push_tail_link(&host->probes_by_age, &probe->by_age);
    if (!ibway_timer_running(&host->expire_probes.queued))
        loop_timer_set(host->loop, &host->expire_probes, probe->expires_ns);
    make_due(host, probe);
}

static void report_off_link(struct loop_task *task)
{
    struct host *host = IBWAY_OWNER(task, struct host, report_off_link);

    while (host->off_link.head) {
        g_autofree struct ibway_event *event = g_queue_pop_head(&host->off_link);

        host->deliver(host->context, event);
    }
}

void probes_start(struct host *host, const struct ibway_action *action)
{
    struct ibway_event off_link = {
        IBWAY_EVENT_NEIGHBOUR, action->port,
        .neighbour = {action->neighbour.addr, action->neighbour.pkey, .off_link = true}};
    bool on_link = false, by_gateway = false;

    if (!ibway_addr_is_ip(&action->neighbour.addr))
        return;
    foreach(struct interface, interface, host->interfaces) {
        const struct host_port *port = addresses_port_of(host, interface);

        if (!port || port->id != action->port ||
            !ibway_same_partition(interface->pkey, action->neighbour.pkey))
            continue;

        enum reach reach = routes_reach(host, &action->neighbour.addr, interface->index);

        on_link |= reach == REACH_ON_LINK;
        by_gateway |= reach == REACH_BY_GATEWAY;
        if (reach == REACH_ON_LINK && !action->neighbour.route_only)
            start_probe(host, interface->index, action);
    }
    if (by_gateway && !on_link) {
        g_queue_push_tail(&host->off_link, g_memdup2(&off_link, sizeof(off_link)));
        loop_defer(host->loop, &host->report_off_link);
    }
}

void probes_observe(struct host *host, struct nlmsghdr *message)
{
    const struct ndmsg *header = nlmsg_data(message);
    const struct nlattr *address;
    struct ibway_addr addr;

    if (!nlmsg_valid_hdr(message, sizeof(*header)))
        return;
    address = nlmsg_find_attr(message, sizeof(*header), NDA_DST);
    if (!address ||
        !rtnetlink_address(&addr, header->ndm_family, nla_data(address), (size_t)nla_len(address)))
        return;

    struct neighbour_key key = neighbour_key(header->ndm_ifindex, &addr);
    struct probe *probe = g_tree_lookup(host->probes, &key);

    if (probe)
        make_due(host, probe);
    neighbours_pass_news(host, message, &key, &addr);
}

void probes_recheck(struct host *host)
{
    for (const GList *link = host->probes_by_age.head; link; link = link->next)
        make_due(host, link->data);
    neighbours_reread(host);
}

void probes_init(struct host *host)
{
    host->probes = g_tree_new_full(neighbour_compare_keys, NULL, NULL, g_free);
    host->neighbours = g_tree_new_full(neighbour_compare_keys, NULL, NULL, g_free);
    host->advance_probes.fire = advance_due;
    host->expire_probes.fire = expire;
    host->report_off_link.run = report_off_link;
}

void probes_clear(struct host *host)
{
    loop_timer_set(host->loop, &host->advance_probes, IBWAY_NEVER);
    loop_timer_set(host->loop, &host->expire_probes, IBWAY_NEVER);
    loop_cancel(&host->report_off_link);
    g_queue_clear_full(&host->off_link, g_free);
    g_tree_unref(host->probes);
    g_tree_unref(host->neighbours);
}
