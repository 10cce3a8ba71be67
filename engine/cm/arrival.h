/* A message that has arrived, and what is known of its sender, while it is being handled. */
#ifndef IBWAY_CM_ARRIVAL_H
#define IBWAY_CM_ARRIVAL_H

#include "engine/cm/tables.h"

struct cm_arrival {
    struct ibway_cm *cm;
    const struct ibway_port_info *port;
    const struct ibway_packet *packet;
    struct ibway_cm_route sender; /* where a reply goes */
    struct ibway_cm_message message;
    struct ibway_path primary; /* the paths that a REQ or a LAP offers, once they are checked */
    struct ibway_path alternate;
};

static inline bool cm_has_alternate(const struct ibway_cm_message *message)
{
    return message->alternate.local_lid != 0;
}

/* The sender's communication ID, on the adapter with this GUID. */
static inline struct cm_key cm_sender_key(const struct cm_arrival *arrival, uint64_t guid)
{
    return (struct cm_key){guid, arrival->message.local_id, arrival->packet->qpn};
}

#endif
