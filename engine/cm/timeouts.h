/* A connection's one timer, which resends, sends an MRA or ends a wait, as its state says. */
#ifndef IBWAY_CM_TIMEOUTS_H
#define IBWAY_CM_TIMEOUTS_H

#include "engine/cm/connection.h"

/* The consumer has a message to answer. If it is slow, an MRA goes out before the peer resends. */
void cm_await_decision(struct cm_connection *connection, enum ibway_cm_state state,
                       uint8_t peer_timeout);
/* Sends that MRA now. */
void cm_send_mra(struct cm_connection *connection, struct ibway_data data);
/* Sets the timer for the next resend, after a longer wait than the last. */
void cm_back_off(struct cm_connection *connection);
/* The timer is due. This may free the connection. */
void cm_on_timer(struct cm_connection *connection);

#endif
