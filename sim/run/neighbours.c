/* The kernel's IPoIB neighbour table, through which an IP address resolves with no daemon. */
#include "sim/run/neighbours.h"

#include "engine/base/random.h"

#define ROUND_TRIP_NS (100 * IBWAY_US)

struct neighbour_probe {
    struct fabric_timer timer;
    struct daemon_port *port;
    struct ibway_addr addr;
    uint16_t pkey;
    uint64_t number;
};

static bool is_on_partition(const struct fabric_port *port, const struct neighbour_probe *probe)
{
    for (uint32_t i = 0; i < port->host->address_count; i++)
        if (ibway_addr_equal(&port->host->addresses[i].addr, &probe->addr))
            return ibway_same_partition(port->host->addresses[i].pkey, probe->pkey);
    return false;
}

/* The request and the reply are each a packet, and IPoIB needs the SA for the reply's path. */
static bool gets_through(const struct neighbour_probe *probe, const struct fabric_port *owner)
{
    const struct daemon *daemon = probe->port->daemon;
    struct fabric *fabric = daemon->run->fabric;
    struct ibway_random fate = {
        ibway_mix(ibway_mix(daemon->run->scenario->seed, ~daemon->host->index), probe->number)};
    struct path_question question = {.pkey = probe->pkey};
    struct ibway_path path;

    for (int packet = 0; packet < 2; packet++)
        if (ibway_random_below(&fate, FABRIC_CERTAIN) < fabric_impairments(fabric)->loss_ppm)
            return false;
    return owner->active && !owner->remote && probe->port->port->active &&
           !fabric_sa_stats(fabric)->down && is_on_partition(owner, probe) &&
           fabric_true_path(fabric, probe->port->port, owner, &question, &path);
}

static void on_round_trip(struct fabric_timer *timer)
{
    struct neighbour_probe *probe = IBWAY_OWNER(timer, struct neighbour_probe, timer);
    struct daemon *daemon = probe->port->daemon;
    const struct fabric_port *owner = fabric_owner(daemon->run->fabric, &probe->addr);
    char text[IBWAY_ADDR_TEXT_SIZE];

    g_queue_remove(&daemon->neighbour_probes, probe);
    if (owner && gets_through(probe, owner)) {
        journal_trace(&daemon->run->journal, daemon->host->name,
                      "the neighbour table finds %s on %s", ibway_addr_format(&probe->addr, text),
                      owner->host->name);
        daemon_step(daemon,
                    &(struct ibway_event){IBWAY_EVENT_NEIGHBOUR, probe->port->port->ordinal,
                                          .neighbour = {probe->addr, probe->pkey, owner->gid}});
    }
    g_free(probe);
}

void neighbour_probe(struct daemon_port *port, const struct ibway_addr *addr, uint16_t pkey)
{
    struct daemon *daemon = port->daemon;
    struct fabric *fabric = daemon->run->fabric;
    struct neighbour_probe *probe = g_new(struct neighbour_probe, 1);

    *probe = (struct neighbour_probe){
        {.fire = on_round_trip}, port, *addr, pkey, daemon->neighbour_probes_sent++};
    g_queue_push_tail(&daemon->neighbour_probes, probe);
    fabric_timer_set(fabric, &probe->timer, fabric_now(fabric) + ROUND_TRIP_NS);
}

void neighbour_cancel_all(struct daemon *daemon)
{
    for (struct neighbour_probe *probe; (probe = g_queue_pop_head(&daemon->neighbour_probes));) {
        fabric_timer_set(daemon->run->fabric, &probe->timer, IBWAY_NEVER);
        g_free(probe);
    }
}
