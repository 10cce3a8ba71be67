/* A packet as the model holds it: reference-counted, and never changed once it has left. */
#ifndef IBWAY_SIM_FABRIC_PACKET_H
#define IBWAY_SIM_FABRIC_PACKET_H

#include "sim/fabric/model.h"

/* A packet with what decides its fate, fixed as it leaves. */
struct packet {
    struct fabric_packet visible;
    unsigned references;
    uint64_t draw; /* the random number from which its loss and delay follow */
    uint32_t loss_ppm;
    uint32_t duplicate_ppm;
    struct delay_range delay;
    uint32_t *parts;   /* a reference to the fabric's, for a multicast; or NULL */
    GSList *missed_by; /* of struct host_set, which the fabric owns */
    uint8_t bytes[];
};

enum packet_kind packet_kind_of(const uint8_t *bytes, size_t size);

#endif
