/*
 * Management datagrams, as Linux's MAD layer handles them for umad and for its own clients: agents,
 * transaction ids, retries and timeouts.
 */
#ifndef SIM_LIVE_KERNEL_MAD_H
#define SIM_LIVE_KERNEL_MAD_H

#include "sim/live/kernel/adapter.h"

#include <rdma/ib_user_mad.h>

#define MAD_HEADER_SIZE 24

/* A request that got no response comes back as its own header, with ETIMEDOUT as the status. */
typedef void mad_receiver(void *data, const struct ib_user_mad_hdr *header, const uint8_t *bytes,
                          size_t size);

struct mad_registration {
    mad_receiver *receive;
    void *data;
    uint8_t class;
    uint64_t methods[2]; /* of the requests that it serves */
    bool reassembles;    /* without it, a table is cut at its first segment */
    bool keeps_tid;      /* the top half of its transaction ids is not overwritten */
    /* While this returns true, another agent may take its methods over. May be NULL. */
    bool (*is_idle)(void *data);
};

/* Opens and closes QP 1 of each of the adapter's ports. All agents must be gone before the end. */
void mad_ports_open(struct adapter *adapter);
void mad_ports_close(struct adapter *adapter);

/* NULL if another agent serves one of those methods. */
struct mad_agent *mad_register(struct adapter *adapter, unsigned port,
                               const struct mad_registration *registration);
void mad_unregister(struct mad_agent *agent);
/* Whether a later agent has taken its methods over. */
bool mad_is_displaced(const struct mad_agent *agent);
/* `bytes` is a whole MAD. The receiver is never called from within. Returns 0 or an errno. */
int mad_send(struct mad_agent *agent, const struct ib_user_mad_hdr *header,
             const uint8_t bytes[IBWAY_MAD_SIZE]);

/* The header that takes a MAD along a route. It has a GRH unless the DGID is zero. */
struct ib_user_mad_hdr mad_header_to(const struct ibway_route *to, uint16_t pkey_index);

#endif
