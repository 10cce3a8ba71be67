/*
 * The host's side: its IP addresses, routes and neighbours, and its kernel as a client.
 *
 * The callbacks may step the resolver and perform what results. They are called only from the
 * loop, never from inside these functions.
 */
#ifndef IBWAY_HW_HOST_H
#define IBWAY_HW_HOST_H

#include "hw/loop/loop.h"

#include <glib.h>
#include <ibway/resolver.h>

IBWAY_BEGIN_DECLS

/* Set in the cookie of each of the kernel's lookups. Keep it clear in all others. */
#define HOST_KERNEL_COOKIE (UINT64_C(1) << 63)

struct host;

/*
 * The events are LOOKUP (from the kernel), NEIGHBOUR, and ADDRESS_ADDED and ADDRESS_REMOVED for the
 * addresses of IPoIB interfaces and of RoCE ports. Those two come in pairs, but that none follows
 * the removal of its port. The address file may name the same address: the caller counts that.
 */
struct host *host_new(struct loop *loop,
                      void (*deliver)(void *context, const struct ibway_event *event),
                      void *context, GError **error);
void host_free(struct host *host);

/*
 * Takes the kernel's path queries. `fd` is a NETLINK_RDMA socket from systemd, which the host then
 * owns, or -1 to make one. Call it before the adapters are opened: until the loop first turns,
 * queries are failed as they come. Where the kernel has no RDMA or privilege is lacking, it logs
 * why and returns false, and all else works.
 */
bool host_serve_kernel(struct host *host, int fd);

/* For `kernel_queries`, which may change at a reload. Lookups that wait are still answered. */
void host_want_kernel(struct host *host, bool wanted);

/*
 * For a daemon that will not serve: takes systemd's socket out of the kernel's group, so that the
 * kernel asks the SA without waiting, fails the queries that are in it, and closes it. The next
 * host_serve_kernel() joins the group again.
 */
void host_decline_kernel(int fd);

/* Pass it the adapters' PORT and PORT_REMOVED events. */
void host_observe(struct host *host, const struct ibway_event *event);

/* Performs FIND_NEIGHBOUR, or an ANSWER with HOST_KERNEL_COOKIE. Returns false for any other. */
bool host_perform(struct host *host, const struct ibway_action *action);

/*
 * The source address that the routing table gives for an IP target, or false if there is no route.
 * It makes no system call for a target that was asked for since the routes last changed.
 */
bool host_select_source(struct host *host, const struct ibway_addr *target,
                        struct ibway_addr *source);

/*
 * Whether to refuse a lookup from the client socket, with its source selected, at once. On a RoCE
 * port librdmacm connects only if it is given no path. So there, any request that librdmacm could
 * have sent is refused.
 */
bool host_must_fall_back(const struct host *host, const struct ibway_lookup *lookup);

struct host_counters {
    uint64_t kernel_requests;
    uint64_t kernel_failures; /* answered with an error */
    uint64_t kernel_ignored;  /* not sent by the kernel */
    uint64_t route_queries;
    uint64_t neighbour_probes;
    uint64_t neighbour_changes; /* entries that failed, or got another GID */
    uint64_t resynchronisations;
};

const struct host_counters *host_counters(const struct host *host);

IBWAY_END_DECLS

#endif
