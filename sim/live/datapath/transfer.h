/* What a request does at its peer: sends, RDMA writes and reads, and the receives that they use. */
#ifndef SIM_LIVE_DATAPATH_TRANSFER_H
#define SIM_LIVE_DATAPATH_TRANSFER_H

#include "sim/live/datapath/work.h"

#include <rdma/ib_user_verbs.h>

/* A queue pair as the target of a transfer. */
struct receiver {
    struct record qp;
    struct context_record context;
};

bool receiver_open(const struct engine *engine, uint32_t qp, struct receiver *receiver);
/* Opens the peer, and is false unless the route still holds. */
bool route_open(const struct engine *engine, const struct route *route, struct receiver *receiver);
struct destination destination_of(const struct sender *sender, const struct work *work);

/* A message on its way into a receive. */
struct arrival {
    const struct buffers *data;
    const struct buffers *target; /* for an RDMA write with immediate data; otherwise NULL */
    struct ib_uverbs_wc wc;       /* all that the receiver cannot know by itself */
    bool solicited;
};

enum attempt receive_deliver(const struct engine *engine, const struct receiver *receiver,
                             const struct arrival *arrival);
/* The same for a datagram, which gets the 40 bytes of its GRH in front. `data` is used up. */
enum attempt receive_datagram(const struct engine *engine, const struct receiver *receiver,
                              const struct datagram_route *route, struct buffers *data,
                              struct arrival arrival);
/* Completes every receive that is posted as flushed. False if that must be tried again. */
bool receives_flush(const struct engine *engine, const struct receiver *receiver);

/* Carries out a send, an RDMA write or an RDMA read of a connected queue pair. */
enum attempt transfer_connected(const struct sender *sender, const struct work *work,
                                const struct route *route, const struct receiver *peer);
/* Carries out a send of a UD queue pair. The work's buffers are used up. */
enum attempt transfer_datagram(const struct sender *sender, struct work *work,
                               const struct datagram_route *route, const struct receiver *peer);
/* Counts a message that did not pass through the model. */
void transfer_count(const struct sender *sender, const struct route *route, uint64_t size,
                    bool comes_back);

#endif
