/* The ways in which a connection ends: through time-wait to CLOSED, telling the peer on the way. */
#ifndef IBWAY_CM_TEARDOWN_H
#define IBWAY_CM_TEARDOWN_H

#include "engine/cm/connection.h"

/* Both send their message and end the connection. */
void cm_send_rej(struct cm_connection *connection, enum ibway_cm_reason reason,
                 struct ibway_data data);
void cm_send_drep(struct cm_connection *connection, struct ibway_data data);
/* The connection ends when the DREP comes, or the retries run out. */
void cm_send_dreq(struct cm_connection *connection, struct ibway_data data);
/*
 * Ends it without a message. Time-wait lets packets drain, so it is skipped for a queue pair whose
 * number the peer never learned.
 */
void cm_end(struct cm_connection *connection, bool qp_was_exposed);
/* Closes it, and frees its queue pair for reuse. */
void cm_leave_timewait(struct cm_connection *connection);
/* Ends a connection in any state, with whichever message tells the peer. */
void cm_abandon(struct cm_connection *connection, enum ibway_cm_reason reason);
/* The consumer has destroyed its handle. This may free the connection. */
void cm_release(struct cm_connection *connection);

#endif
