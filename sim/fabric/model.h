/* The state of the fabric model, for the files of this folder alone. */
#ifndef IBWAY_SIM_MODEL_H
#define IBWAY_SIM_MODEL_H

#include "sim/fabric/faults.h"
#include "sim/fabric/sa.h"

#define GENERAL_SERVICES_QPN 1
#define FULL_JOIN_STATES 0x9 /* a full member, or a full one that only sends */

/* A time in which a port was in a group, or a queue pair was attached to one. */
struct span {
    struct ibway_gid mgid;
    uint16_t mlid;
    uint8_t join_state;
    bool by_proxy;
    uint64_t from_ns;
    uint64_t until_ns; /* IBWAY_NEVER while it lasts */
    GList *listener;   /* a queue pair's place among the listeners to the MLID */
};

/* Why a port is down. It is active while there is no reason. */
enum down_reason {
    DOWN_DISABLED = 1 << 0,
    DOWN_RETRAINING = 1 << 1,
    DOWN_WITH_PHYSICAL = 1 << 2, /* the port whose link it shares is down */
    DOWN_CABLE = 1 << 3,         /* its cable or switch is down, or no SM has reached it since */
};

struct port_state {
    const struct topology_node *node;
    const struct topology_port *cable; /* NULL for a switch */
    uint64_t guid;
    GArray *gids;          /* its whole GID table; NULL unless it has aliases */
    GSList *sharers;       /* the virtual and remote ports that have its LID */
    unsigned down;         /* of enum down_reason */
    uint64_t retrained_ns; /* when its last retraining ends */
    uint64_t packets_sent;
    uint64_t events_raised;
    struct cable_state *cables; /* a switch's, by port number; NULL until a fault touches one */
    GSList *qps;
    GArray *memberships; /* of struct span; NULL before the first */
};

struct host_state {
    struct fabric_port *main_port; /* the first that is not Ethernet */
    GSList *watches;
    uint64_t failing_sends;
    uint64_t failing_handles;
    uint64_t failing_mads;
    uint32_t qps_opened;
    char *device_names; /* under `share-guid` */
};

struct group {
    struct ibway_member record;
    uint32_t members;
    uint32_t full_members;
};

struct subnet_state {
    struct fabric_subnet visible;
    const struct topology_subnet *cabled;
    const struct policy *policy; /* NULL without the site's files */
    GPtrArray *by_lid;
    GPtrArray *groups;
    uint32_t sm_switch; /* counted from the subnet's first */
    bool needs_sweep;
    struct fabric_timer sweep;

    GQueue queue;               /* the SA's, of struct exchange */
    struct exchange *serving;   /* NULL while idle */
    struct fabric_timer served; /* when that one's response leaves */
    GByteArray *response;
};

/* What the SAs of all subnets have in common. */
struct sa {
    struct sa_costs costs;
    struct sa_stats stats;
    bool qos_on;
    GArray *qos_rules;
    uint8_t pair_levels; /* how many SLs the pairs of hosts are spread over; 0 without QoS */
    GQueue clients;
    uint64_t truncations;
    fabric_sa_relay *relay;
    void *relay_data;
    GHashTable *relayed; /* of struct exchange, by ticket */
    uint64_t tickets;
};

struct routes {
    uint32_t speeds[64];  /* scale_value() of each rate code */
    uint8_t slowest;      /* of the links between switches; 0 if there are none */
    bool alike;           /* all of them have that rate */
    struct route **to;    /* for each switch that was asked about, the route from every other */
    size_t cached_size;   /* in bytes */
    GArray *hops;         /* the cables that routes may take, by switch; made with `to` */
    uint32_t *first_hops; /* where each switch's start, and where the last one's end */
};

struct fabric {
    const struct topology *topology;
    uint64_t seed;
    uint64_t now_ns;
    struct ibway_timers timers;
    GQueue events;

    struct subnet_state subnets[TOPOLOGY_MAX_SUBNETS];
    struct fabric_host *hosts;
    struct host_state *host_states;
    struct fabric_port *ports; /* the switches' come last */
    struct port_state *port_states;
    uint32_t port_count;
    GHashTable *by_guid;
    GHashTable *by_alias; /* owns its keys */
    GHashTable *by_cable;
    GPtrArray *in_guid_order; /* empty when it must be sorted again */
    GHashTable *ip_owners;
    GArray *claims; /* of struct fabric_address */

    struct fabric_impairments impairments;
    GPtrArray *drop_rules;
    GHashTable *listeners; /* a GQueue of queue pairs for each subnet and MLID */
    fabric_fan_out *fan_out;
    void *fan_out_data;
    GArray *taps;
    GArray *observers;
    struct fabric_traffic traffic;
    struct routes routes;
    /* For each switch, the first that working cables join it to. A GRcBox; NULL before any fault.
     */
    uint32_t *parts;
    struct sa sa;
};

#endif
