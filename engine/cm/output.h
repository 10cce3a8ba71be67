/*
 * What leaves the connection manager: messages for peers, and records for the consumer. Both are
 * queued for ibway_cm_take(), so nothing here calls back.
 */
#ifndef IBWAY_CM_OUTPUT_H
#define IBWAY_CM_OUTPUT_H

#include "engine/cm/arrival.h"
#include "engine/cm/connection.h"

#define NO_DATA ((struct ibway_data){0})

/* Queues an encoded message, or drops it if the route's port is down. */
void cm_transmit(struct ibway_cm *cm, const struct ibway_cm_route *route, const uint8_t *bytes);
/* A message with the connection's IDs. The caller has checked that the data fits. */
struct ibway_cm_message cm_compose(const struct cm_connection *connection, enum ibway_cm_kind kind,
                                   struct ibway_data data);
/* Sends a message that needs an answer, and enters the state that resends it. */
void cm_ask(struct cm_connection *connection, enum ibway_cm_state state,
            const struct ibway_cm_message *message);
/* Sends a message once, and keeps it for cm_answer_again(). */
void cm_answer(struct cm_connection *connection, const struct ibway_cm_message *message);
/* Repeats our last answer if it is of this kind. It goes to where the duplicate came from. */
bool cm_answer_again(const struct cm_connection *connection, const struct cm_arrival *arrival,
                     enum ibway_cm_kind kind);
/* Answers a message without a connection, so that refusing costs no memory. */
void cm_reply(const struct cm_arrival *arrival, enum ibway_cm_kind kind, unsigned reason);
/* Which message an MRA or a REJ from this connection is about. */
enum ibway_cm_subject cm_subject_of(const struct cm_connection *connection);
/* Tells the consumer, unless it has let go. `arrival` is NULL for an event without a message. */
void cm_report(const struct cm_connection *connection, enum ibway_cm_event event,
               const struct cm_arrival *arrival);

#endif
