/* The log of multicasts, and their delivery on demand. */
#include "sim/run/lazy.h"

#include "engine/wire/acm.h"
#include "sim/run/neighbours.h"
#include "sim/run/queue_pairs.h"

#include <string.h>

/* Under loss, the newest may not have reached a host while an earlier one did. */
enum { KEPT = 4 };

/* The latest multicasts that bear on one name, IP address, GID or LID, in one partition. */
struct topic {
    struct ibway_addr addr;
    uint16_t partition;
    bool port_returned; /* a GID's second topic: the announcements that say so */
    const struct fabric_subnet *subnet;
    const struct fabric_packet *packets[KEPT]; /* newest first */
};

struct follower {
    struct daemon *daemon;
    const uint8_t *outcome;
    uint32_t last_news; /* a hash of what it was last sent, so that it is spared repeats */
};

struct sender {
    GArray *followers;
    GArray *old_lids;
    uint32_t prune_at;
    bool has_flapped;
};

struct lazy {
    struct run *run;
    GHashTable *topics;
    struct sender *senders; /* by port index */
    uint64_t *last_sent;    /* by host index: the multicast that it was last sent */
    uint64_t multicasts;
};

static guint topic_hash(gconstpointer entry)
{
    const struct topic *topic = entry;

    return ibway_addr_hash(&topic->addr) + topic->partition;
}

static gboolean topic_equal(gconstpointer first, gconstpointer second)
{
    const struct topic *a = first, *b = second;

    return a->subnet == b->subnet && a->partition == b->partition &&
           a->port_returned == b->port_returned && ibway_addr_equal(&a->addr, &b->addr);
}

static void topic_free(void *entry)
{
    struct topic *topic = entry;

    for (int i = 0; i < KEPT && topic->packets[i]; i++)
        fabric_packet_release(topic->packets[i]);
    g_free(topic);
}

/* The oldest stays until the next has arrived, or a burst would leave only packets in flight. */
static int slot_to_free(const struct lazy *lazy, const struct topic *topic)
{
    struct fabric *fabric = lazy->run->fabric;
    uint64_t journey_ns = FABRIC_LATENCY_NS + fabric_impairments(fabric)->delay.max_ns;
    const struct fabric_packet *next = topic->packets[KEPT - 2];

    return topic->packets[KEPT - 1] && next->sent_ns + journey_ns >= fabric_now(fabric) ? KEPT - 2
                                                                                        : KEPT - 1;
}

static void log_under(struct lazy *lazy, const struct ibway_addr *addr, bool port_returned,
                      const struct fabric_packet *packet)
{
    struct topic wanted = {*addr, packet->pkey | IBWAY_PKEY_FULL, port_returned, packet->subnet};
    struct topic *topic = g_hash_table_lookup(lazy->topics, &wanted);

    if (!topic) {
        topic = g_memdup2(&wanted, sizeof(wanted));
        g_hash_table_add(lazy->topics, topic);
    }

    int slot = slot_to_free(lazy, topic);

    if (topic->packets[slot])
        fabric_packet_release(topic->packets[slot]);
    memmove(&topic->packets[1], &topic->packets[0], (size_t)slot * sizeof(topic->packets[0]));
    topic->packets[0] = fabric_packet_keep(packet);
}

/* True if it will arrive. */
static bool forward(struct lazy *lazy, const struct fabric_packet *packet, struct daemon *daemon)
{
    bool arrives = false;

    if (!daemon->resolver || lazy->last_sent[daemon->host->index] == lazy->multicasts)
        return false;
    lazy->last_sent[daemon->host->index] = lazy->multicasts;
    for (uint32_t p = 0; p < daemon->host->port_count; p++) {
        for (unsigned i = 0; i < daemon->ports[p].qps->len; i++) {
            struct daemon_qp *qp = daemon->ports[p].qps->pdata[i];

            if (qp->mlid != packet->to.dlid || qp->port->port->subnet != packet->subnet)
                continue;
            arrives |= fabric_arrival(packet, qp->qp) != IBWAY_NEVER;
            fabric_forward(packet, qp->qp);
        }
    }
    return arrives;
}

static void prune(struct sender *sender)
{
    struct follower *followers = (struct follower *)(void *)sender->followers->data;
    unsigned kept = 0;

    for (unsigned i = 0; i < sender->followers->len; i++)
        if (*followers[i].outcome == OUTCOME_PENDING)
            followers[kept++] = followers[i];
    g_array_set_size(sender->followers, kept);
    sender->prune_at = 2 * kept + 8;
}

static void tell_followers(struct lazy *lazy, const struct fabric_packet *packet,
                           const struct ibway_addr *source)
{
    struct sender *sender = &lazy->senders[packet->from->index];
    uint32_t news = (ibway_addr_hash(source) + packet->source_qpn) * 65599 + packet->slid;

    if (!sender->followers)
        return;
    prune(sender);
    for (unsigned i = 0; i < sender->followers->len; i++) {
        struct follower *follower = &g_array_index(sender->followers, struct follower, i);

        if (follower->last_news != news && forward(lazy, packet, follower->daemon))
            follower->last_news = news;
    }
}

static bool on_multicast(void *data, const struct fabric_packet *packet)
{
    struct lazy *lazy = data;
    struct ibway_acm_message request;

    if (!ibway_acm_decode(&request, packet->bytes, packet->size) || request.response)
        return false;

    struct ibway_addr gid = ibway_addr_of_gid(&packet->sgid), lid = ibway_addr_of_lid(packet->slid);
    const struct fabric_port *owner = fabric_owner_in(packet->subnet, &request.target);
    const struct fabric_address *claim;

    lazy->multicasts++;
    if (request.source.type != IBWAY_ADDR_GID)
        log_under(lazy, &request.source, false, packet);
    log_under(lazy, &gid, false, packet);
    log_under(lazy, &lid, false, packet);
    if (request.port.just_changed && lazy->senders[packet->from->index].has_flapped)
        log_under(lazy, &gid, true, packet);
    /* A host learns that two of its ports share a subnet when one hears the other. */
    if (packet->from->host && packet->from->host->port_count > 1)
        forward(lazy, packet, &lazy->run->daemons[packet->from->host->index]);
    if (owner && owner->host && owner != packet->from)
        forward(lazy, packet, &lazy->run->daemons[owner->host->index]);
    for (uint32_t i = 0; (claim = fabric_claim(lazy->run->fabric, i)); i++)
        if (claim->port != packet->from && ibway_addr_equal(&claim->addr, &request.target))
            forward(lazy, packet, &lazy->run->daemons[claim->port->host->index]);
    tell_followers(lazy, packet, &request.source);
    return true;
}

/* A new SM knows no groups, so nobody hears anything until they have joined again. */
static void deafen_all(const struct run *run, const struct fabric_subnet *subnet)
{
    for (uint32_t h = 0; h < fabric_host_count(run->fabric); h++) {
        const struct daemon *daemon = &run->daemons[h];

        for (uint32_t p = 0; daemon->resolver && p < daemon->host->port_count; p++)
            for (unsigned i = 0; i < daemon->ports[p].qps->len; i++)
                if (daemon->host->ports[p].subnet == subnet)
                    daemon_qp_set_listening(daemon->ports[p].qps->pdata[i], false);
    }
}

static void on_change(void *data, const struct fabric_change *change)
{
    struct lazy *lazy = data;

    if (change->type == FABRIC_CHANGE_SM_RESTART || change->type == FABRIC_CHANGE_SM_FAILOVER)
        deafen_all(lazy->run, change->subnet);
    if (change->type == FABRIC_CHANGE_STATE)
        lazy->senders[change->port->index].has_flapped = true;
    if (change->type != FABRIC_CHANGE_LID)
        return;

    struct sender *sender = &lazy->senders[change->port->index];

    if (!sender->old_lids)
        sender->old_lids = g_array_new(FALSE, FALSE, sizeof(uint16_t));
    g_array_append_val(sender->old_lids, change->old_lid);
}

/* The newest multicast on a topic that would have been heard by now, back to `already`. */
static const struct fabric_packet *newest_heard(struct lazy *lazy, struct daemon_qp *qp,
                                                const struct ibway_addr *addr, bool port_returned,
                                                const struct fabric_packet *already)
{
    const struct topic *topic =
        g_hash_table_lookup(lazy->topics, &(struct topic){*addr, qp->pkey | IBWAY_PKEY_FULL,
                                                          port_returned, qp->port->port->subnet});
    uint64_t now_ns = fabric_now(lazy->run->fabric);
    uint16_t pkey = fabric_port_pkey(qp->port->port, qp->pkey);

    for (int i = 0; topic && i < KEPT && topic->packets[i]; i++) {
        const struct fabric_packet *packet = topic->packets[i];

        if (packet == already)
            return packet;

        uint64_t arrival_ns = fabric_arrival_at(packet, qp->port->port);

        if (arrival_ns == IBWAY_NEVER || !daemon_qp_was_listening(qp, arrival_ns) ||
            !((packet->pkey | pkey) & IBWAY_PKEY_FULL) ||
            !ibway_gid_equal(&packet->to.dgid, &qp->mgid))
            continue;
        /* Had it come on time, a later gratuitous ARP would have cancelled it. */
        if (neighbour_has_moved_from(qp->port, addr, qp->pkey, &packet->sgid, arrival_ns))
            return NULL;
        if (arrival_ns >= now_ns) {
            fabric_forward(packet, qp->qp);
            continue;
        }
        return packet;
    }
    return NULL;
}

static void deliver_late(const struct lazy *lazy, struct daemon_qp *qp,
                         const struct fabric_packet *packet)
{
    if (qp->qp)
        daemon_qp_deliver(
            qp, packet, fabric_now(lazy->run->fabric) - fabric_arrival_at(packet, qp->port->port));
}

/* A host compares a port's packets with the first that it hears, so news of a return goes first. */
static void replay_return(struct lazy *lazy, struct daemon_qp *qp, const struct fabric_packet *next)
{
    if (!lazy->senders[next->from->index].has_flapped)
        return;

    struct ibway_addr gid = ibway_addr_of_gid(&next->sgid);
    const struct fabric_packet *packet = newest_heard(lazy, qp, &gid, true, next);

    if (packet && packet != next)
        deliver_late(lazy, qp, packet);
}

/* Delivers that multicast, and returns it. */
static const struct fabric_packet *replay(struct lazy *lazy, struct daemon_qp *qp,
                                          const struct ibway_addr *addr,
                                          const struct fabric_packet *already)
{
    const struct fabric_packet *packet = newest_heard(lazy, qp, addr, false, already);

    if (packet && packet != already) {
        replay_return(lazy, qp, packet);
        deliver_late(lazy, qp, packet);
    }
    return packet;
}

/* The port's own last word, and that of whoever has taken a LID that it had. */
static void replay_port(struct lazy *lazy, struct daemon_qp *qp, const struct fabric_port *port,
                        const struct fabric_packet *already)
{
    struct ibway_addr gid = ibway_addr_of_gid(&port->gid);
    const GArray *old_lids = lazy->senders[port->index].old_lids;

    already = replay(lazy, qp, &gid, already);
    for (unsigned i = 0; old_lids && i < old_lids->len; i++) {
        struct ibway_addr lid = ibway_addr_of_lid(g_array_index(old_lids, uint16_t, i));

        replay(lazy, qp, &lid, already);
    }
}

static void before_packet(struct daemon_qp *qp, const struct fabric_packet *packet)
{
    replay_return(qp->port->daemon->run->lazy, qp, packet);
}

struct lazy *lazy_new(struct run *run)
{
    struct lazy *lazy = g_new0(struct lazy, 1);

    lazy->run = run;
    lazy->topics = g_hash_table_new_full(topic_hash, topic_equal, topic_free, NULL);
    lazy->senders = g_new0(struct sender, fabric_port_count(run->fabric));
    lazy->last_sent = g_new0(uint64_t, fabric_host_count(run->fabric));
    run->before_packet = before_packet;
    fabric_set_fan_out(run->fabric, on_multicast, lazy);
    fabric_observe(run->fabric, on_change, lazy);
    return lazy;
}

void lazy_free(struct lazy *lazy)
{
    if (!lazy)
        return;
    for (uint32_t i = 0; i < fabric_port_count(lazy->run->fabric); i++) {
        g_clear_pointer(&lazy->senders[i].followers, g_array_unref);
        g_clear_pointer(&lazy->senders[i].old_lids, g_array_unref);
    }
    g_hash_table_destroy(lazy->topics);
    g_free(lazy->senders);
    g_free(lazy->last_sent);
    g_free(lazy);
}

void lazy_catch_up(struct lazy *lazy, struct daemon *daemon, const struct ibway_addr *target)
{
    if (!lazy || daemon_is_paused(daemon))
        return;

    for (uint32_t p = 0; p < daemon->host->port_count; p++) {
        const struct fabric_port *owner = fabric_owner_in(daemon->host->ports[p].subnet, target);

        for (unsigned i = 0; i < daemon->ports[p].qps->len; i++) {
            struct daemon_qp *qp = daemon->ports[p].qps->pdata[i];
            const struct fabric_packet *heard = qp->qp ? replay(lazy, qp, target, NULL) : NULL;

            if (heard && heard->from != owner && qp->qp)
                replay_port(lazy, qp, heard->from, heard);
            if (owner && qp->qp)
                replay_port(lazy, qp, owner, heard);
        }
    }
}

void lazy_follow(struct lazy *lazy, struct daemon *daemon, const struct ibway_addr *target,
                 const uint8_t *outcome)
{
    const struct fabric_port *owner = lazy ? fabric_owner(lazy->run->fabric, target) : NULL;

    if (!owner)
        return;

    struct sender *sender = &lazy->senders[owner->index];
    struct follower follower = {daemon, outcome};

    if (!sender->followers)
        sender->followers = g_array_new(FALSE, FALSE, sizeof(struct follower));
    if (sender->followers->len >= sender->prune_at)
        prune(sender);
    g_array_append_val(sender->followers, follower);
}
