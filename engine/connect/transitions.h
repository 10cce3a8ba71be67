/*
 * The state machine of a connection that has a local QP. These functions call the CM, and leave its
 * actions queued: the public call that they serve ends with connector_finish_call().
 */
#ifndef IBWAY_CONNECT_TRANSITIONS_H
#define IBWAY_CONNECT_TRANSITIONS_H

#include "engine/connect/connection.h"

/* Asks the driver for a path to the target in the connection's arguments. */
void connection_ask_for_path(struct connection *connection);
/* Sends the REQ or the SIDR_REQ on `remote.path`. Nothing changes if that fails. */
enum ibway_cm_error connection_send_request(struct connection *connection);
/* Asks the driver to start the queue pair, or to load its alternate path. */
void connection_modify_qp(struct connection *connection, enum driver_wait wait);
/* Ends the connection from this side, now. Does nothing if it has ended. */
void connection_abort(struct connection *connection, enum ibway_ending ending, unsigned reason);

/* The driver's answers. The connection must be waiting for that answer. */
/* For TIMER_SILENCE, and for the answer to the question that it asks. */
void connection_on_silence(struct connection *connection);
void connection_on_fresh_path(struct connection *connection,
                              const struct ibway_connector_input *input);
void connection_on_resolved(struct connection *connection,
                            const struct ibway_connector_input *input);
void connection_on_qp_modified(struct connection *connection, bool ok);
/* An event from the CM, whose record this takes over. */
void connection_on_record(struct connection *connection, struct ibway_cm_record *record);

#endif
