/* The kernel's IPoIB neighbour table, and the ARP packets that fill it. */
#include "sim/run/neighbours.h"

#include "engine/base/random.h"

#define ROUND_TRIP_NS (100 * IBWAY_US)
#define RETRANSMIT_NS IBWAY_SECOND

enum { MOST_REQUESTS = 3 };

struct neighbour {
    struct ibway_addr addr; /* these three are the key */
    struct fabric_port *port;
    uint16_t pkey;
    struct daemon *daemon;
    struct ibway_gid gid; /* zero unless the entry is valid */
    unsigned requests;    /* sent by the probe that is under way */
    struct fabric_timer probe;
    struct fabric_timer announcement;
    struct ibway_gid announced; /* by the latest gratuitous ARP, which may be on its way */
    uint64_t announced_ns;      /* when one last changed the entry */
};

static guint neighbour_hash(gconstpointer entry)
{
    return ibway_addr_hash(&((const struct neighbour *)entry)->addr);
}

static gboolean neighbour_equal(gconstpointer first, gconstpointer second)
{
    const struct neighbour *a = first, *b = second;

    return a->port == b->port && ibway_same_partition(a->pkey, b->pkey) &&
           ibway_addr_equal(&a->addr, &b->addr);
}

static void neighbour_free(void *data)
{
    struct neighbour *entry = data;

    fabric_timer_set(entry->daemon->run->fabric, &entry->probe, IBWAY_NEVER);
    fabric_timer_set(entry->daemon->run->fabric, &entry->announcement, IBWAY_NEVER);
    g_free(entry);
}

static void report(const struct neighbour *entry, bool off_link)
{
    if (entry->daemon->resolver)
        daemon_step(
            entry->daemon,
            &(struct ibway_event){IBWAY_EVENT_NEIGHBOUR, entry->port->ordinal,
                                  .neighbour = {entry->addr, entry->pkey, entry->gid, off_link}});
}

static void set_owner(struct neighbour *entry, struct ibway_gid gid)
{
    const struct daemon *daemon = entry->daemon;
    char addr[IBWAY_ADDR_TEXT_SIZE], owner[IBWAY_ADDR_TEXT_SIZE];

    entry->gid = gid;
    journal_trace(&daemon->run->journal, daemon->host->name, "the neighbour table has %s at %s",
                  ibway_addr_format(&entry->addr, addr),
                  ibway_gid_is_zero(&gid) ? "no GID" : ibway_gid_format(&gid, owner));
    report(entry, false);
}

static bool is_on_partition(const struct fabric_port *port, const struct neighbour *entry)
{
    for (uint32_t i = 0; i < port->host->address_count; i++)
        if (ibway_addr_equal(&port->host->addresses[i].addr, &entry->addr))
            return ibway_same_partition(port->host->addresses[i].pkey, entry->pkey);
    return false;
}

/* Whether that many packets between the entry's port and the address's owner all arrive. */
static bool gets_through(const struct neighbour *entry, const struct fabric_port *owner,
                         int packets)
{
    struct daemon *daemon = entry->daemon;
    struct fabric *fabric = daemon->run->fabric;
    struct ibway_random fate = {ibway_mix(
        ibway_mix(daemon->run->scenario->seed, ~daemon->host->index), daemon->arp_exchanges++)};
    struct path_question question = {.pkey = entry->pkey};
    struct ibway_path path;

    while (packets--)
        if (ibway_random_below(&fate, FABRIC_CERTAIN) < fabric_impairments(fabric)->loss_ppm)
            return false;
    return owner->active && !owner->remote && entry->port->active &&
           fabric_reachable(entry->port, owner) && is_on_partition(owner, entry) &&
           fabric_true_path(fabric, entry->port, owner, &question, &path);
}

static void on_probe_due(struct fabric_timer *timer)
{
    struct neighbour *entry = IBWAY_OWNER(timer, struct neighbour, probe);
    struct fabric *fabric = entry->daemon->run->fabric;
    const struct fabric_port *owner = fabric_owner(fabric, &entry->addr);

    if (owner && owner->remote)
        report(entry, true);
    else if (entry->requests++ == MOST_REQUESTS)
        set_owner(entry, (struct ibway_gid){0});
    /* IPoIB needs the SA for the path of the reply. */
    else if (owner && gets_through(entry, owner, 2) && fabric_reaches_sa(entry->port))
        set_owner(entry, owner->gid);
    else
        fabric_timer_set(fabric, timer, fabric_now(fabric) + RETRANSMIT_NS);
}

static void on_announcement(struct fabric_timer *timer)
{
    struct neighbour *entry = IBWAY_OWNER(timer, struct neighbour, announcement);

    if (ibway_gid_equal(&entry->gid, &entry->announced))
        return;
    entry->announced_ns = fabric_now(entry->daemon->run->fabric);
    set_owner(entry, entry->announced);
}

void neighbour_probe(struct daemon_port *port, const struct ibway_addr *addr, uint16_t pkey,
                     bool route_only)
{
    struct daemon *daemon = port->daemon;
    struct fabric *fabric = daemon->run->fabric;
    const struct fabric_port *owner = fabric_owner(fabric, addr);
    struct neighbour wanted = {*addr,
                               port->port,
                               pkey,
                               daemon,
                               .probe.fire = on_probe_due,
                               .announcement.fire = on_announcement};

    if (route_only && !(owner && owner->remote))
        return;
    if (!daemon->neighbours)
        daemon->neighbours =
            g_hash_table_new_full(neighbour_hash, neighbour_equal, neighbour_free, NULL);

    struct neighbour *entry = g_hash_table_lookup(daemon->neighbours, &wanted);

    if (!entry) {
        entry = g_memdup2(&wanted, sizeof wanted);
        g_hash_table_add(daemon->neighbours, entry);
    }
    if (ibway_timer_running(&entry->probe.timer))
        return;
    entry->requests = 0;
    fabric_timer_set(fabric, &entry->probe, fabric_now(fabric) + ROUND_TRIP_NS);
}

bool neighbour_has_moved_from(const struct daemon_port *port, const struct ibway_addr *addr,
                              uint16_t pkey, const struct ibway_gid *gid, uint64_t since_ns)
{
    GHashTable *table = port->daemon->neighbours;
    const struct neighbour *entry =
        table ? g_hash_table_lookup(table, &(struct neighbour){*addr, port->port, pkey}) : NULL;

    return entry && entry->announced_ns > since_ns && !ibway_gid_equal(&entry->announced, gid);
}

/* Linux makes no entry for a gratuitous ARP, but updates one that it has. */
void neighbours_observe(void *data, const struct fabric_change *change)
{
    const struct run *run = data;

    if (change->type != FABRIC_CHANGE_ADDRESS_ADDED || !ibway_addr_is_ip(&change->address->addr))
        return;
    for (uint32_t i = 0; i < fabric_port_count(run->fabric); i++) {
        struct fabric_port *port = fabric_port(run->fabric, i);
        GHashTable *table = port->host ? run->daemons[port->host->index].neighbours : NULL;
        struct neighbour wanted = {change->address->addr, port, change->address->pkey};
        struct neighbour *entry = table ? g_hash_table_lookup(table, &wanted) : NULL;

        if (!entry || port == change->port || !gets_through(entry, change->port, 1))
            continue;
        entry->announced = change->port->gid;
        fabric_timer_set(run->fabric, &entry->announcement,
                         fabric_now(run->fabric) + ROUND_TRIP_NS / 2);
    }
}

void neighbours_free(struct daemon *daemon)
{
    g_clear_pointer(&daemon->neighbours, g_hash_table_destroy);
}
