/* The connection object, who holds it, and what it queues for the driver and the consumer. */
#ifndef IBWAY_CONNECT_CONNECTION_H
#define IBWAY_CONNECT_CONNECTION_H

#include "engine/connect/objects.h"

/* The caller holds the one reference, and passes it to a request or a local QP. */
struct connection *connection_new(struct ibway_connector *connector);
/* Frees it with its last reference. */
void connection_unref(struct connection *connection);
/* Its request or local QP is done with it. The CM tells the peer, and that reference is dropped. */
void connection_release(struct connection *connection);

/* Copies a connect's or an accept's arguments, until connection_end_handshake(). */
void connection_save_arguments(struct connection *connection, const struct ibway_connect *connect);
/* Keeps the peer's REQ or REP, which it now owns, and learns the peer's address from it. */
void connection_learn_peer(struct connection *connection, struct ibway_cm_record *record);
void connection_set_wait(struct connection *connection, enum driver_wait wait);
/* Stops every wait and timer. It may be called again. */
void connection_end_handshake(struct connection *connection);

/* Each queues an item for the caller to complete, which stays in place until the next is queued. */
struct queued_event *connection_notify(struct connection *connection,
                                       enum ibway_connection_event_type type);
struct ibway_connector_action *connection_queue_action(struct connection *connection,
                                                       enum ibway_connector_action_type type);

#endif
