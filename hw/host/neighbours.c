/* A copy of the IPoIB neighbour table, which shows which of the kernel's messages are news. */
#include "hw/host/neighbours.h"

#include <netlink/attr.h>
#include <netlink/msg.h>
#include <string.h>

#define MAX_COPIED 262144

/* An entry as the kernel last showed it. */
struct copy {
    struct neighbour_key key;
    bool given; /* the resolver has had it, so it is followed even after it is collected */
    struct ibway_gid gid; /* zero after a failure */
};

struct neighbour_key neighbour_key(int interface_index, const struct ibway_addr *addr)
{
    struct neighbour_key key = {interface_index, addr->type};

    memcpy(key.bytes, addr->bytes, sizeof(key.bytes));
    return key;
}

/* Users and peers choose the addresses, so these are trees: no choice of keys makes one slow. */
int neighbour_compare_keys(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    return memcmp(a, b,
                  offsetof(struct neighbour_key, bytes) +
                      sizeof(((struct neighbour_key *)NULL)->bytes));
}

static struct copy *copy_of(struct host *host, const struct neighbour_key *key)
{
    struct copy *copy = g_tree_lookup(host->neighbours, key);

    if (!copy && g_tree_nnodes(host->neighbours) < MAX_COPIED) {
        copy = g_new0(struct copy, 1);
        copy->key = *key;
        g_tree_insert(host->neighbours, &copy->key, copy);
    }
    return copy;
}

void neighbour_read(struct nlmsghdr *reply, void *context)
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

/*
 * The kernel also sends a message when an entry merely ages, and its GID then proves nothing. So
 * only a GID that differs from the last one is news. Collecting an unused entry is none either.
 */
void neighbours_pass_news(struct host *host, struct nlmsghdr *message,
                          const struct neighbour_key *key, const struct ibway_addr *addr)
{
    const struct interface *interface = addresses_interface(host, key->interface_index);
    const struct host_port *port = interface ? addresses_port_of(host, interface) : NULL;
    struct copy *copy = g_tree_lookup(host->neighbours, key);
    struct neighbour now = {0};

    neighbour_read(message, &now);
    if (message->nlmsg_type == RTM_DELNEIGH) {
        if (copy && !copy->given)
            g_tree_remove(host->neighbours, key);
    } else if (!copy) {
        if (port && now.has_gid && (copy = copy_of(host, key)))
            copy->gid = now.gid;
    } else if (port && (now.has_gid || now.state & NUD_FAILED) &&
               !ibway_gid_equal(&copy->gid, &now.gid)) {
        copy->gid = now.gid;
        host->counters.neighbour_changes++;
        host->deliver(host->context,
                      &(struct ibway_event){IBWAY_EVENT_NEIGHBOUR, port->id,
                                            .neighbour = {*addr, interface->pkey, now.gid}});
    }
}

void neighbours_give(struct host *host, const struct neighbour_key *key,
                     const struct ibway_event *event)
{
    struct copy *copy = copy_of(host, key);

    if (copy)
        *copy = (struct copy){*key, true, event->neighbour.gid};
    host->deliver(host->context, event);
}

/* The table comes back as messages like any others. */
void neighbours_reread(struct host *host)
{
    if (g_tree_nnodes(host->neighbours))
        nl_send_simple(host->changes, RTM_GETNEIGH, NLM_F_DUMP, &(struct ndmsg){0},
                       sizeof(struct ndmsg));
}
