/*
 * Carries packets. A packet's fate is a hash of the seed, its sender, its number and its receiver,
 * so it does not depend on other hosts' traffic.
 */
#ifndef IBWAY_SIM_FABRIC_WIRE_H
#define IBWAY_SIM_FABRIC_WIRE_H

#include "sim/fabric/clock.h"
#include "sim/fabric/packet.h"

/* Numbers the packet and tells the taps. NULL if it cannot leave. The SA's name their client. */
struct packet *packet_launch(struct fabric *fabric, const struct fabric_packet *header,
                             const struct fabric_port *client_port);
/* The port that a unicast would reach now, or NULL. */
struct fabric_port *packet_addressee(const struct fabric_packet *packet);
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
/* `draw` is a random number. */
bool chance(uint64_t draw, uint32_t ppm);
uint64_t delay_within(uint64_t draw, const struct delay_range *range);
void drop_rule_free(void *rule);

#endif
