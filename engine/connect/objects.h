/*
 * A connector, and the four kinds of object that have a handle in it. What <ibway/endpoint.h> calls
 * an endpoint is a `local_qp` here, so that it is not confused with a port in a partition.
 */
#ifndef IBWAY_CONNECT_OBJECTS_H
#define IBWAY_CONNECT_OBJECTS_H

#include "engine/base/timers.h"
#include "engine/cm/containers.h"

#include <ibway/endpoint.h>

enum { OBJECT_SERVICE_POINT, OBJECT_REQUEST, OBJECT_LOCAL_QP, OBJECT_CONNECTION };

struct service_point {
    struct object object;
    struct ibway_service service;
    ibway_handle listener;
};

/* A peer's REQ that waits for the consumer's decision. */
struct request {
    struct object object;
    struct connection *connection;
};

/* A queue pair of the consumer's, which takes part in one connection after another. */
struct local_qp {
    struct object object;
    enum ibway_endpoint_state state;
    struct ibway_cm_qp qp;
    uint64_t context;
    struct connection *connection; /* NULL only while it is unconnected */
};

/* What a connect or an accept was given, kept for as long as the handshake may need it. */
struct saved_arguments {
    struct ibway_connect connect; /* its pointers lead here */
    struct ibway_path alternate;
    uint8_t data[IBWAY_CM_MAX_DATA];
};

/* What the driver has been asked and has yet to answer. */
enum driver_wait { WAIT_NONE, WAIT_PATH, WAIT_FRESH_PATH, WAIT_START, WAIT_LOAD };

enum { TIMER_CONNECT_TIMEOUT, TIMER_SILENCE };

/*
 * One attempt to connect, and what comes of it. Its request or local QP holds one reference, and
 * each undelivered event another. Its handle is the CM's context and the driver's token.
 */
struct connection {
    struct object object;
    struct ibway_connector *connector;
    unsigned references;
    struct local_qp *local;
    ibway_handle cm_connection;
    uint64_t service_id;
    struct ibway_remote remote;
    struct saved_arguments *saved;
    struct ibway_cm_record
        *peer_message; /* the peer's REQ or REP, until ESTABLISHED is delivered */
    enum driver_wait wait;
    bool path_event_queued;
    struct ibway_timer timeout;
    struct ibway_timer silence; /* for a request on a path that the resolver gave */
    GList link;                 /* in `resolving`, while it waits for a path */
};

/* An event that the consumer has yet to read. */
struct queued_event {
    enum ibway_connection_event_type type;
    struct connection *connection;
    struct ibway_cm_record
        *record; /* its own, if it brings private data other than `peer_message` */
    ibway_handle request;
    uint64_t service_context;
    enum ibway_ending ending;
    unsigned reason;
};

struct ibway_connector {
    struct ibway_cm *cm;
    uint64_t now_ns;
    struct handles handles;
    GQueue resolving;
    struct ibway_timers timers;
    struct fifo actions;
    struct fifo events;
    struct ibway_connector_status status;
};

#endif
