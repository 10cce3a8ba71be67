/* What the parts of the host's side share. */
#ifndef IBWAY_HW_HOST_INTERNAL_H
#define IBWAY_HW_HOST_INTERNAL_H

#include "hw/host/host.h"
#include "hw/loop/log.h"

#include <netlink/netlink.h>

#define IPOIB_ADDRESS_SIZE 20 /* flags and a QPN, then the GID */
#define IPOIB_GID_AT 4

struct host_port {
    uint32_t id;
    char device[IBWAY_DEVICE_NAME_SIZE];
    uint8_t number;
    bool ethernet;
    GArray *gids; /* as when it was last active */
};

/* An IPoIB interface that is up. */
struct interface {
    int index;
    uint64_t guid;
    uint16_t pkey;
};

struct interface_address {
    struct interface interface;
    struct ibway_addr addr;
};

/* An address that the resolver has been told of. */
struct served_address {
    uint32_t port;
    uint16_t pkey;
    bool ethernet;
    struct ibway_addr addr;
};

struct source_cache {
    struct source_entry *entries;
    size_t capacity;
    size_t count;
    uint64_t seed;
    GArray *sources; /* struct ibway_addr; "no route" is one of them */
};

struct host {
    struct loop *loop;
    void (*deliver)(void *context, const struct ibway_event *event);
    void *context;
    struct host_counters counters;

    struct nl_sock *queries;
    struct nl_sock *changes;
    struct loop_watch changed;
    struct loop_timer more_changes;
    bool missed_changes;

    GArray *ports; /* of the structures above */
    GArray *interfaces;
    GArray *interface_addresses;
    GArray *served;
    unsigned ethernet_port_count;
    struct loop_timer reread;
    struct loop_task reconcile;

    struct source_cache source_cache;

    GTree *neighbours;
    GTree *probes;
    GQueue probes_by_age;
    GQueue due_probes;
    struct loop_timer advance_probes;
    struct loop_timer expire_probes;
    GQueue off_link; /* events that wait for the end of the turn */
    struct loop_task report_off_link;

    struct loop_watch kernel;
    struct loop_task started;
    bool starting;
    bool kernel_unwanted;
};

#define foreach(type, item, array) \
    for (const type *(item) = (const void *)(array)->data, \
                    *item##_end = (array)->len ? (item) + (array)->len : (item); \
         (item) < item##_end; (item)++)

/* changes.c. It opens the socket for questions too. */
bool changes_open(struct host *host, GError **error);
void changes_close(struct host *host);

/* rtnetlink.c */
int rtnetlink_connect(struct nl_sock **socket);
/* Sends and frees a request, and passes on its one reply. Returns 0, or libnl's negative error. */
int rtnetlink_ask(struct host *host, struct nl_msg *request,
                  void (*on_reply)(struct nlmsghdr *reply, void *context), void *context);
struct nl_msg *rtnetlink_request(int type, int flags, const void *header, size_t size);
int rtnetlink_family(const struct ibway_addr *addr);
/* False, leaving IBWAY_ADDR_NONE, unless it is a whole IPv4 or IPv6 address. */
bool rtnetlink_address(struct ibway_addr *addr, int family, const void *bytes, size_t size);

/* addresses.c */
void addresses_init(struct host *host);
void addresses_clear(struct host *host);
void addresses_reread_soon(struct host *host);
void addresses_observe(struct host *host, const struct ibway_event *event);
/* NULL unless it is an IPoIB interface that is up. */
const struct interface *addresses_interface(const struct host *host, int index);
const struct host_port *addresses_port_of(const struct host *host,
                                          const struct interface *interface);

/* routes.c */
void routes_forget(struct host *host);
enum reach { REACH_NONE, REACH_ON_LINK, REACH_BY_GATEWAY };
enum reach routes_reach(struct host *host, const struct ibway_addr *target, int interface_index);

/* probes.c */
void probes_init(struct host *host);
void probes_clear(struct host *host);
void probes_start(struct host *host, const struct ibway_action *action);
void probes_observe(struct host *host, struct nlmsghdr *message);
void probes_recheck(struct host *host);

/* kernel.c */
void kernel_read(struct host *host);
void kernel_answer(struct host *host, const struct ibway_answer *answer);
void kernel_close(struct host *host);

#endif
