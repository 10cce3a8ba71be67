/* Everything that can be done to a fabric. Calls that can fail then change nothing. */
#ifndef IBWAY_SIM_FAULTS_H
#define IBWAY_SIM_FAULTS_H

#include "sim/fabric/datagram.h"
#include "sim/policy/policy.h"

IBWAY_BEGIN_DECLS

/* Chances are in parts per million. */
#define FABRIC_CERTAIN 1000000U
#define FABRIC_ALWAYS UINT64_MAX
/* From a change to its port event, unless `events delay=` adds to it. */
#define FABRIC_EVENT_NS (10 * IBWAY_US)
/* From a change of a switch or a cable until the SM has new routes. */
#define FABRIC_SWEEP_NS (100 * IBWAY_MS)
#define FABRIC_RETRAIN_NS (10 * IBWAY_MS)

struct delay_range {
    uint64_t min_ns;
    uint64_t max_ns;
};

/* For whatever is sent, or raised, from now on. Delays add to the usual latency. */
struct fabric_impairments {
    uint32_t loss_ppm;
    uint32_t duplicate_ppm;
    struct delay_range delay;
    uint32_t event_duplicate_ppm;
    struct delay_range event_delay;
};

struct fabric_impairments *fabric_impairments(struct fabric *fabric);

/*
 * Drops the next `count` packets whose kind is a bit of `kinds`: all of them for FABRIC_ALWAYS.
 * With `to`, only those hosts miss them; a request to the SA counts as its sender's. It replaces
 * the rule for the same kinds and hosts, and a count of 0 without `to` ends all for those kinds.
 */
void fabric_drop_next(struct fabric *fabric, uint64_t count, uint32_t kinds,
                      const struct host_set *to);
/* Whether no loss, delay, `drop next` or `send fail` awaits the host's packets of those kinds. */
bool fabric_is_reliable(const struct fabric *fabric, const struct fabric_host *host,
                        uint32_t kinds);
/* The next tables lose their second half, and end in the middle of a record. */
void fabric_truncate_tables(struct fabric *fabric, uint64_t count);
void fabric_fail_sends(struct fabric_host *host, uint64_t count);
void fabric_fail_handles(struct fabric_host *host, uint64_t count);
void fabric_fail_mads(struct fabric_host *host, uint64_t count);
void fabric_fail_queue_pairs(struct fabric *fabric, struct fabric_host *host);

/* A port that goes down leaves its groups, and takes along those that share its link. */
void fabric_set_port_active(struct fabric *fabric, struct fabric_port *port, bool active);
/* The link is down for FABRIC_RETRAIN_NS, and comes back so. 0 lanes keeps its width. */
void fabric_retrain(struct fabric *fabric, struct fabric_port *port, const struct link_speed *speed,
                    uint8_t lanes);
/* An event with no change behind it. */
void fabric_raise(struct fabric *fabric, struct fabric_port *port, enum ibway_port_prompt prompt);
/* A port that shares a LID stands for the physical one, and all that share it change. */
bool fabric_set_lid(struct fabric *fabric, struct fabric_port *port, uint16_t lid, GError **error);
bool fabric_swap_lids(struct fabric *fabric, struct fabric_port *a, struct fabric_port *b,
                      GError **error);
/* The port leaves its groups, since the SA knows members by GID. */
bool fabric_set_guid(struct fabric *fabric, struct fabric_port *port, uint64_t guid,
                     GError **error);

void fabric_set_pkeys(struct fabric *fabric, struct fabric_port *port, const uint16_t *pkeys,
                      size_t count);
/* Sets the port's entry for that partition, or takes the first hole. False if the table is full. */
bool fabric_add_pkey(struct fabric *fabric, struct fabric_port *port, uint16_t pkey);
/* Leaves a hole. */
void fabric_remove_pkey(struct fabric *fabric, struct fabric_port *port, uint16_t partition);

/* An IP address that is in use elsewhere moves here. A pkey of 0 is the entry at index 0. */
bool fabric_add_address(struct fabric *fabric, struct fabric_port *port,
                        const struct ibway_addr *addr, uint16_t pkey, GError **error);
bool fabric_remove_address(struct fabric *fabric, struct fabric_host *host,
                           const struct ibway_addr *addr, GError **error);
/* The host's address file lists the address from now on, though its interface does not have it. */
bool fabric_claim_address(struct fabric *fabric, struct fabric_port *port,
                          const struct ibway_addr *addr, uint16_t pkey, GError **error);

/*
 * What goes down does so at once, and unicasts that are routed through it are lost. What comes up,
 * or has retrained, is used after the SM's sweep, which a silent SA puts off. A NULL speed or 0
 * lanes keeps what the cable has.
 */
void fabric_set_switch_up(struct fabric *fabric, const struct topology_node *node, bool up);
void fabric_set_cable_up(struct fabric *fabric, const struct topology_port *end, bool up);
void fabric_retrain_cable(struct fabric *fabric, const struct topology_port *end,
                          const struct link_speed *speed, uint8_t lanes);

/* A silent SA forgets its queue, and keeps its groups. */
void fabric_set_sa_down(struct fabric_subnet *subnet, bool down);
/* Both forget the queue and the groups, and tell hosts to reregister. A silent SA stays silent. */
void fabric_restart_sm(struct fabric_subnet *subnet, bool new_lids);
void fabric_fail_over_sm(struct fabric_subnet *subnet);

/* The first rule that matches a query gives its SL. */
struct qos_rule {
    bool by_service;
    uint64_t value; /* a service ID or a QoS class */
    uint8_t sl;
};

/* Both turn QoS on. The second replaces the rule for that class or service, and raises no event. */
void fabric_add_qos_rule(struct fabric *fabric, const struct qos_rule *rule);
void fabric_replace_qos_rule(struct fabric *fabric, const struct qos_rule *rule);
/* Where no rule matches, each pair of hosts has an SL of its own below `count`, as under LASH. */
void fabric_spread_service_levels(struct fabric *fabric, uint8_t count);

/* Setting up, before any driver is attached. */

/* Has the SA say that it has a QoS policy, even while that has no rule. */
void fabric_enable_qos(struct fabric *fabric);
void fabric_set_prefix(struct fabric_subnet *subnet, uint64_t prefix);
bool fabric_add_alias(struct fabric *fabric, struct fabric_port *port, uint64_t guid,
                      GError **error);
/* With both, the port gives up its own LID and link for the other's, and keeps its GUID. */
bool fabric_make_virtual(struct fabric *fabric, struct fabric_port *port,
                         struct fabric_port *physical, GError **error);
bool fabric_make_remote(struct fabric *fabric, struct fabric_port *port, struct fabric_port *router,
                        uint64_t prefix, GError **error);
bool fabric_make_ethernet(struct fabric *fabric, struct fabric_port *port, GError **error);
/* Borrows a policy of the fabric's topology. Its partitions, if it has any, replace all tables. */
void fabric_set_policy(struct fabric_subnet *subnet, const struct policy *policy);
/* Makes each of the host's ports a device of its own, all with one node GUID. */
void fabric_share_guid(struct fabric *fabric, struct fabric_host *host);
/* Puts each host's IP addresses on the partition that is now first in its first port's table. */
void fabric_finish_setup(struct fabric *fabric);

IBWAY_END_DECLS

#endif
