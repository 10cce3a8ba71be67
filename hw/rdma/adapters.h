/*
 * All of a host's adapters, as a resolver sees them.
 *
 * This turns what the adapters do into the resolver's events, and performs the resolver's actions.
 * `deliver` may step the resolver and perform what results. It is never called from inside
 * adapters_perform(), so draining the resolver's actions does not nest.
 */
#ifndef IBWAY_HW_RDMA_ADAPTERS_H
#define IBWAY_HW_RDMA_ADAPTERS_H

#include "hw/loop/loop.h"

#include <ibway/resolver.h>

struct adapters;

struct adapter_counters {
    uint64_t devices; /* the first four are how many there are now */
    uint64_t ports;
    uint64_t queue_pairs;
    uint64_t address_handles;
    uint64_t packets_sent;
    uint64_t packets_received;
    uint64_t failed_sends;
    uint64_t failed_handles;
    uint64_t failed_queue_pairs;
    uint64_t failed_sa_sends;
};

/*
 * Opens nothing yet. The events are PORT, PORT_REMOVED, QP_OPENED, QP_FAILED, SENT, PACKET,
 * SA_RESPONSE and SA_FAILED. A port's id is never used again, and its PORT event is delivered for
 * every reading.
 */
struct adapters *adapters_new(struct loop *loop,
                              void (*deliver)(void *context, const struct ibway_event *event),
                              void *context);
/* Closes everything, and delivers nothing. Not from inside `deliver`. */
void adapters_free(struct adapters *adapters);

/*
 * Call it at start and after each reload, but not from inside `deliver`. It heeds `ethernet_ports`,
 * `exclude_ports` and `umad_debug_level`. The first call has delivered every port, in order of
 * device name and port number, when it returns. From then on devices are followed as they come and
 * go; having none is no error.
 */
void adapters_configure(struct adapters *adapters, const struct ibway_options *options);

/* Performs OPEN_QP, CLOSE_QP, ATTACH, SEND or SEND_SA. Returns false for any other action. */
bool adapters_perform(struct adapters *adapters, const struct ibway_action *action);

/* The port's last reading, or NULL if it is gone. It is good until the next event. */
const struct ibway_port_info *adapters_port(const struct adapters *adapters, uint32_t port);
/* Why queries could not leave that port, or NULL if the SA has answered one since. */
const char *adapters_sa_fault(const struct adapters *adapters, uint32_t port);
struct adapter_counters adapters_counters(const struct adapters *adapters);

#endif
