/*
 * The model of a fabric: its clock, hosts, ports and addresses. See also datagram.h for queue
 * pairs, sa.h for the SA, and faults.h for what can be changed.
 *
 * It is passive and deterministic. A driver gives it the time, virtual or real:
 *
 *     while ((at = fabric_deadline(fabric)) <= until)
 *         fabric_run_one(fabric, at);
 *     fabric_set_time(fabric, until);
 *
 * Callbacks may call anything here but fabric_run_one() and fabric_free(). Drivers read the
 * structures below, and write only the fields named `driver`.
 */
#ifndef IBWAY_SIM_FABRIC_H
#define IBWAY_SIM_FABRIC_H

#include "engine/base/timers.h"
#include "sim/topology/host_set.h"

#include <ibway/resolver.h>

IBWAY_BEGIN_DECLS

#define FABRIC_GID_PREFIX UINT64_C(0xfe80000000000000) /* the default, and the link-local one */
#define FABRIC_SUBNET_TIMEOUT 18
#define FABRIC_MAX_PKEYS 128
#define FABRIC_MAX_GIDS 128

/* Each has its own SM, LIDs and groups. Hosts may have ports in several, but no packet crosses. */
struct fabric_subnet {
    struct fabric *fabric;
    const char *name; /* NULL unless the scenario gives one */
    uint32_t index;
    uint64_t prefix;
    uint16_t sm_lid;
    bool sa_down;
    struct subnet_state *state; /* private */
};

/* Whatever has a LID: an adapter's cabled port, or a switch's management port. */
struct fabric_port {
    struct fabric_host *host; /* NULL for a switch or an aggregation node */
    struct fabric_subnet *subnet;
    uint32_t index;   /* in the fabric; hosts' ports come first, in order */
    uint32_t ordinal; /* in its host, from 1: the N of HOST-N */
    const char *device;
    uint64_t device_guid;
    uint8_t number; /* in its device, from 1 */
    uint8_t device_port_count;
    bool active;
    bool cut_off;  /* the SM's last sweep did not reach it, so the SA does not know it */
    bool ethernet; /* it has no LID and no address, and carries nothing */
    uint16_t lid;  /* kept while the port is down */
    uint8_t lmc;
    uint8_t mtu_code;
    uint8_t rate_code;
    uint8_t lanes;
    const struct link_speed *speed;
    struct ibway_gid gid; /* the first of its table; see fabric_port_gid() for aliases */
    /* The port whose LID and link it has: itself, unless it is virtual or behind a router. */
    struct fabric_port *physical;
    bool requires_grh; /* it is a virtual function */
    bool remote;       /* it is in another subnet, so it has paths but carries no packet here */
    uint16_t *pkeys;
    uint16_t pkey_count;
    void *driver;
    struct port_state *state; /* private */
};

struct fabric_address {
    struct ibway_addr addr;
    struct fabric_port *port;
    uint16_t pkey; /* with the top bit set */
};

struct fabric_host {
    const char *name;
    uint32_t index; /* its number less one */
    uint32_t port_count;
    struct fabric_port *ports;
    /* NAME on the first port and NAME-N on the Nth, in each partition that it is in; and IPs. */
    struct fabric_address *addresses;
    uint32_t address_count;
    void *driver;
    struct host_state *state; /* private */
};

struct fabric;

/* Borrows the topology. Every port starts active, and a full member of the default partition. */
struct fabric *fabric_new(const struct topology *topology, uint64_t seed);
/* Frees queue pairs, SA clients and watches too, and calls nothing back. */
void fabric_free(struct fabric *fabric);
const struct topology *fabric_topology(const struct fabric *fabric);

/* Time. It starts at 0. */

/* All zero but for `fire` is a stopped timer. Find its owner with IBWAY_OWNER. */
struct fabric_timer {
    struct ibway_timer timer;
    void (*fire)(struct fabric_timer *timer);
};

uint64_t fabric_now(const struct fabric *fabric);
/* Moves the clock forward, never back, and runs nothing. */
void fabric_set_time(struct fabric *fabric, uint64_t now_ns);
/* When the next event is due, or IBWAY_NEVER. */
uint64_t fabric_deadline(const struct fabric *fabric);
/* Runs the first event if it is due by `until_ns`, having moved the clock forward to its time. */
bool fabric_run_one(struct fabric *fabric, uint64_t until_ns);
/* Starts or moves a driver's timer; IBWAY_NEVER stops it. Stop it before fabric_free(). */
void fabric_timer_set(struct fabric *fabric, struct fabric_timer *timer, uint64_t at_ns);

/* Hosts and ports. Pointers to them hold for the fabric's life. Lookups return NULL for none. */

struct fabric_subnet *fabric_subnet(const struct fabric *fabric, uint32_t index);
uint32_t fabric_host_count(const struct fabric *fabric);
struct fabric_host *fabric_host(const struct fabric *fabric, uint32_t index);
struct fabric_host *fabric_find_host(const struct fabric *fabric, const char *name);
uint32_t fabric_port_count(const struct fabric *fabric);
struct fabric_port *fabric_port(const struct fabric *fabric, uint32_t index);
/* The port that has this name, IP address, GID or LID now, whether it is up or down. */
struct fabric_port *fabric_owner(const struct fabric *fabric, const struct ibway_addr *addr);
/* The same within one subnet. fabric_owner() takes a LID for one of the first. */
struct fabric_port *fabric_owner_in(const struct fabric_subnet *subnet,
                                    const struct ibway_addr *addr);
/* The addresses that hosts claim beside their own, in order; NULL past the last. */
const struct fabric_address *fabric_claim(const struct fabric *fabric, uint32_t index);
/* Whether that port claims the address, or for NULL any port. */
bool fabric_is_claimed(const struct fabric *fabric, const struct ibway_addr *addr,
                       const struct fabric_port *by);
/* An alias finds its port, and the link-local prefix stands for the subnet's. */
struct fabric_port *fabric_port_by_gid(const struct fabric *fabric, const struct ibway_gid *gid);
/* Any LID of its LMC range finds a physical port. */
struct fabric_port *fabric_port_by_lid(const struct fabric_subnet *subnet, uint16_t lid);
/* The port that gets a unicast. `dgid` is NULL without a GRH, and chooses among virtual ports. */
struct fabric_port *fabric_addressee(const struct fabric_subnet *subnet, uint16_t dlid,
                                     const struct ibway_gid *dgid);
/* An entry of the port's GID table, or NULL past its end. */
const struct ibway_gid *fabric_port_gid(const struct fabric_port *port, uint32_t index);
/* The IBWAY_ADDR_NAME, IBWAY_ADDR_IPV4 or IBWAY_ADDR_IPV6 address that a host is born with. */
struct ibway_addr fabric_birth_address(const struct fabric_host *host, enum ibway_addr_type type);
/* The port's entry for a partition, with its own membership bit, or 0. */
uint16_t fabric_port_pkey(const struct fabric_port *port, uint16_t partition);
/* The tables in `info` are the port's own, and hold until the fabric next changes. */
void fabric_read_port(const struct fabric *fabric, const struct fabric_port *port,
                      struct ibway_port_info *info);

/* What the programs on a host are told. Either may be NULL. */
struct fabric_watch_calls {
    /* A little after the change; perhaps twice, or out of order. */
    void (*port_event)(void *data, struct fabric_port *port, enum ibway_port_prompt prompt);
    /* At once, when the host's list has just changed. */
    void (*address)(void *data, const struct fabric_address *address, bool added);
};

/* `calls` is borrowed. A watch hears only of changes made after it began. */
struct fabric_watch *fabric_watch(struct fabric *fabric, struct fabric_host *host,
                                  const struct fabric_watch_calls *calls, void *data);
void fabric_unwatch(struct fabric_watch *watch);

/* The truth, for checkers. */

/* Whether cables and switches that are up join the two, whatever the state of the ports themselves.
 */
bool fabric_reachable(const struct fabric_port *a, const struct fabric_port *b);
/* Whether the port's SA is there, knows it and can be reached, with no sweep outstanding. */
bool fabric_reaches_sa(const struct fabric_port *port);

enum fabric_change_type {
    FABRIC_CHANGE_STATE,           /* port */
    FABRIC_CHANGE_LID,             /* port, old_lid */
    FABRIC_CHANGE_GID,             /* port, old_gid */
    FABRIC_CHANGE_PKEYS,           /* port */
    FABRIC_CHANGE_ADDRESS_ADDED,   /* port, address */
    FABRIC_CHANGE_ADDRESS_REMOVED, /* port, address */
    FABRIC_CHANGE_ADDRESS_CLAIMED, /* port, address */
    FABRIC_CHANGE_LINK,            /* port, or NULL: the rate of some paths may have changed */
    FABRIC_CHANGE_CABLING, /* subnet: a switch or a cable has changed, or the SM has swept */
    FABRIC_CHANGE_QOS,     /* the SL of some paths may have changed */
    FABRIC_CHANGE_SA_DOWN,
    FABRIC_CHANGE_SA_UP,
    FABRIC_CHANGE_SM_RESTART, /* after the changes of LID that came with it */
    FABRIC_CHANGE_SM_FAILOVER,
};

struct fabric_change {
    enum fabric_change_type type;
    struct fabric_port *port; /* as it is now */
    const struct fabric_address *address;
    uint16_t old_lid;
    struct ibway_gid old_gid;
    const struct fabric_subnet *subnet; /* for the changes of an SA or an SM */
};

typedef void fabric_observer(void *data, const struct fabric_change *change);

/* Adds an observer, which is called at once on every change, and must make none itself. */
void fabric_observe(struct fabric *fabric, fabric_observer *observer, void *data);

IBWAY_END_DECLS

#endif
