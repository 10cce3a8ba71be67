/* How an agent's CM messages travel: on UD queue pairs of its own, or through QP 1. */
#ifndef IBWAY_HW_CONNECT_TRANSPORT_H
#define IBWAY_HW_CONNECT_TRANSPORT_H

#include "hw/connect/port.h"

struct transport;

/* `received` may send. */
struct transport *transport_open(struct agent_port *port, enum ibway_transport kind,
                                 void (*received)(void *owner, const struct ibway_packet *packet,
                                                  uint16_t pkey_index),
                                 void *owner, GError **error);
/* Waits briefly for the last messages to leave. */
void transport_close(struct transport *transport);

/* The queue pair that peers send requests to. */
uint32_t transport_qpn(const struct transport *transport);
/* A message that cannot be sent is a loss, which the CM's retries make good. */
void transport_send(struct transport *transport, const struct ibway_cm_send *send);
/* Call it after each reading of the port, since a partition can move within the table. */
void transport_follow_partitions(struct transport *transport);

#endif
