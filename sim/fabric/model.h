/* The inside of the fabric model, for the files of this folder alone. */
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

struct port_state {
    const struct topology_node *node;
    const struct topology_port *cable; /* NULL for a switch */
    uint64_t guid;
    uint64_t packets_sent;
    uint64_t events_raised;
    GSList *qps;
    GArray *memberships; /* of struct span; NULL before the first */
};

struct host_state {
    struct fabric_port *main_port; /* the first that is not Ethernet */
    GSList *watches;
    uint64_t failing_sends;
    uint64_t failing_handles;
    uint32_t qps_opened;
    char *device_names; /* under `share-guid` */
};

/* A packet with what decides its fate, fixed as it leaves. */
struct packet {
    struct fabric_packet visible;
    unsigned references;
    uint64_t luck;
    uint32_t loss_ppm;
    uint32_t duplicate_ppm;
    struct delay_range delay;
    GSList *missed_by; /* of struct host_set, which the fabric owns */
    uint8_t bytes[];
};

/* Something that the fabric will do, with a reference to a packet and to one other object. */
struct event {
    struct fabric_timer timer;
    GList link;
    struct fabric *fabric;
    void (*happen)(struct event *event);
    struct packet *packet;
    void *object; /* a GRcBox */
    struct fabric_port *port;
    uint64_t value;
    uint32_t detail;
};

struct group {
    struct ibway_member record;
    uint32_t members;
    uint32_t full_members;
};

struct sa {
    struct sa_costs costs;
    struct sa_stats stats;
    GArray *qos_rules;
    GPtrArray *groups;
    GQueue clients;
    GQueue queue;               /* of struct exchange */
    struct exchange *serving;   /* NULL while idle */
    struct fabric_timer served; /* when that one's response leaves */
    GByteArray *response;
    uint64_t truncations;
    fabric_sa_relay *relay;
    void *relay_data;
    GHashTable *relayed; /* of struct exchange, by ticket */
    uint64_t tickets;
};

struct routes {
    uint32_t speeds[64]; /* scale_value() of each rate code */
    uint8_t slowest;     /* of the links between switches; 0 if there are none */
    bool alike;          /* all of them have that rate */
    uint8_t **from;      /* for each switch that was asked about, the rate to every other */
    size_t cached_size;  /* in bytes */
};

struct fabric {
    const struct topology *topology;
    uint64_t seed;
    uint64_t now_ns;
    struct ibway_timers timers;
    GQueue events;

    struct fabric_host *hosts;
    struct host_state *host_states;
    struct fabric_port *ports; /* the switches' come last */
    struct port_state *port_states;
    uint32_t port_count;
    GPtrArray *by_lid;
    GHashTable *by_guid;
    GHashTable *by_cable;
    GPtrArray *in_guid_order; /* empty when it must be sorted again */
    GHashTable *ip_owners;
    uint16_t sm_lid;
    uint32_t failovers;

    struct fabric_weather weather;
    GPtrArray *drop_rules;
    GHashTable *listeners; /* a GQueue of queue pairs for each MLID */
    fabric_fan_out *fan_out;
    void *fan_out_data;
    GArray *taps;
    GArray *observers;
    struct fabric_traffic traffic;
    struct routes routes;
    struct sa sa;
};

/* fabric.c */

/* The caller fills in the rest. Takes a reference to the packet and the object, if not NULL. */
struct event *event_add(struct fabric *fabric, uint64_t at_ns, void (*happen)(struct event *event),
                        struct packet *packet, void *object);
void tell_observers(struct fabric *fabric, const struct fabric_change *change);
void tell_watches_of_address(struct fabric_host *host, const struct fabric_address *address,
                             bool added);
/* Points the port's range of LIDs at `owner`, which may be NULL. */
void index_lids(struct fabric *fabric, const struct fabric_port *port, struct fabric_port *owner);
/* The lowest free range of LIDs, or 0. */
uint16_t free_lid(const struct fabric *fabric, uint8_t lmc);
struct fabric_port *port_by_guid(const struct fabric *fabric, uint64_t guid);
struct fabric_port *port_of_switch(const struct fabric *fabric, uint32_t index);

/* addresses.c */

void addresses_init(struct fabric *fabric);
/* Gives the port's names to the partitions that it is in, and takes them from the rest. */
void addresses_follow_pkeys(struct fabric *fabric, struct fabric_port *port);

/* wire.c */

/* Numbers the packet and tells the taps. NULL if it cannot leave. The SA's name their client. */
struct packet *packet_launch(struct fabric *fabric, const struct fabric_packet *header,
                             const struct fabric_port *client_port);
void packet_trace(struct fabric *fabric, const struct packet *packet, enum fabric_fate fate,
                  const struct fabric_port *at);

struct journey {
    enum fabric_fate fate; /* FABRIC_DELIVERED, FABRIC_LOST or FABRIC_DROP_NEXT */
    uint64_t arrival_ns;
    uint64_t duplicate_ns; /* IBWAY_NEVER for none */
};

/* `to` is NULL for the SA. */
struct journey packet_journey(const struct packet *packet, const struct fabric_port *to);
/* Adds an event for each arrival of the packet, or traces its loss. */
void packet_travel(struct fabric *fabric, struct packet *packet, struct fabric_port *to,
                   void (*arrive)(struct event *event), void *object);
bool chance(uint64_t luck, uint32_t ppm);
uint64_t delay_within(uint64_t luck, const struct delay_range *range);
void drop_rule_free(void *rule);

/* datagram.c */

void close_queue_pairs(struct fabric_port *port);

/* groups.c */

struct span *span_begin(GArray **spans, const struct ibway_gid *mgid, uint16_t mlid,
                        uint64_t now_ns);
/* The span that still lasts. An MLID of 0 stands for any. */
struct span *span_find(GArray *spans, const struct ibway_gid *mgid, uint16_t mlid);
void span_end(struct fabric *fabric, GArray *spans, struct span *span);

struct group *group_find(const struct fabric *fabric, const struct ibway_gid *mgid);
/* Creates the group from the record if there is none. Returns the port's whole join state. */
uint8_t group_join(struct fabric *fabric, struct fabric_port *port,
                   const struct ibway_member *record, bool by_proxy);
/* Returns the join state that is left. The group goes with its last full member. */
uint8_t group_leave(struct fabric *fabric, struct fabric_port *port, const struct ibway_gid *mgid,
                    uint8_t join_state);
void groups_leave_all(struct fabric *fabric, struct fabric_port *port);

/* routes.c */

void routes_init(struct fabric *fabric);
void routes_clear(struct fabric *fabric);
/* The rate code of the slowest link on the best of the shortest routes. */
uint8_t route_rate(struct fabric *fabric, const struct fabric_port *from,
                   const struct fabric_port *to);

/* sa_service.c */

void sa_init(struct fabric *fabric);
void sa_clear(struct fabric *fabric);
void sa_forget_queue(struct fabric *fabric);

/* sa_answer.c, and the files for each kind of record */

struct query {
    struct fabric *fabric;
    const struct fabric_port *requester;
    struct ibway_sa_header header;
    const uint8_t *record; /* IBWAY_SA_SEGMENT_SIZE bytes */
    GByteArray *response;
    size_t records;
    size_t record_size;
};

/* Makes room for one more record in the response, and returns it zeroed. */
uint8_t *query_add_record(struct query *query);
bool query_has(const struct query *query, uint64_t components);
/* A port that is down is unknown to the SA. */
struct fabric_port *known_port(struct fabric_port *port);
/* The entry of `a` for the partition that OpenSM would choose for the two, or 0. */
uint16_t common_pkey(const struct fabric_port *a, const struct fabric_port *b);
bool ports_see_each_other(const struct fabric_port *a, const struct fabric_port *b);

/* How the codes of an MTU, a rate or a lifetime are ordered. */
enum scale { SCALE_MTU, SCALE_RATE, SCALE_LIFE };

/* Above 0 for a valid MTU or rate. */
uint32_t scale_value(enum scale scale, uint8_t code);
/* The next code down, or 0. */
uint8_t scale_below(enum scale scale, uint8_t code);

/* Each returns the SA's status. */
uint16_t answer_paths(struct query *query);
uint16_t answer_members(struct query *query);

#endif
