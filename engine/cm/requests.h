/* The two messages that may open a connection, REQ and SIDR_REQ, and what a REP shares with them.
 */
#ifndef IBWAY_CM_REQUESTS_H
#define IBWAY_CM_REQUESTS_H

#include "engine/cm/arrival.h"
#include "engine/cm/connection.h"

/* Each opens a connection and reports it, answers a duplicate, or refuses. */
void cm_on_req(struct cm_arrival *arrival);
void cm_on_sidr_req(struct cm_arrival *arrival);
/*
 * Whether a REQ or a REP offers a queue pair that we are already connected to. One side has then
 * missed the end of a connection, and nobody can tell which is current. This ends the old one, and
 * the caller must reject the new.
 */
bool cm_detect_stale(const struct cm_arrival *arrival);
/* Takes in what both a REQ and a REP say of their sender. */
void cm_learn_peer(struct cm_connection *connection, const struct cm_arrival *arrival);

#endif
