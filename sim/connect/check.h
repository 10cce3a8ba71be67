/*
 * The checkers for connections. Each is told of a message, a queue pair or an event as it happens.
 */
#ifndef IBWAY_SIM_CONNECT_CHECK_H
#define IBWAY_SIM_CONNECT_CHECK_H

#include "sim/connect/state.h"

void cm_check_fail(const struct station *station, const char *rule, const char *format, ...)
    IBWAY_PRINTF(3, 4);
void cm_check_sent(struct station *station, const struct ibway_cm_send *send, bool port_active);
void cm_check_received(struct station *station, const struct ibway_packet *packet);
void cm_check_start(struct station *station, struct pair *pair,
                    const struct ibway_qp_attributes *attributes);
void cm_check_request(struct station *station, struct end *asker);
bool cm_check_event(struct station *station, struct end *end,
                    const struct ibway_connection_event *event);

#endif
