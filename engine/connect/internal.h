/* What the parts of the endpoint layer share. */
#ifndef IBWAY_ENDPOINT_INTERNAL_H
#define IBWAY_ENDPOINT_INTERNAL_H

#include "engine/base/timers.h"
#include "engine/cm/containers.h"

#include <ibway/endpoint.h>

enum { EP_SERVICE_POINT, EP_REQUEST, EP_ENDPOINT, EP_CONNECTION };

struct ep_service_point {
    struct object object;
    struct ibway_service service;
    ibway_handle listener;
};

struct ep_request {
    struct object object;
    struct ep_connection *connection;
};

struct ep_endpoint {
    struct object object;
    enum ibway_endpoint_state state;
    struct ibway_cm_qp qp;
    uint64_t context;
    struct ep_connection *connection; /* NULL only while it is unconnected */
};

/* What a connect or an accept was given, kept for as long as the handshake may need it. */
struct ep_plan {
    struct ibway_connect connect; /* its pointers lead here */
    struct ibway_path alternate;
    uint8_t data[IBWAY_CM_MAX_DATA];
};

/* What the driver has been asked and has yet to answer. */
enum ep_wait { EP_WAIT_NONE, EP_WAIT_PATH, EP_WAIT_START, EP_WAIT_LOAD };

/*
 * One attempt to connect, and what comes of it. Its request or endpoint holds one reference, and
 * each undelivered event another. Its handle is the CM's context and the driver's token.
 */
struct ep_connection {
    struct object object;
    struct ibway_connector *connector;
    unsigned references;
    struct ep_endpoint *endpoint;
    ibway_handle cm_connection;
    uint64_t service_id;
    struct ibway_remote remote;
    struct ep_plan *plan;
    struct ibway_cm_record *greeting; /* the peer's REQ or REP, until ESTABLISHED is delivered */
    enum ep_wait wait;
    bool path_event_queued;
    struct ibway_timer timeout;
    GList link; /* in `resolving`, while it waits for a path */
};

struct ep_event {
    enum ibway_connection_event_type type;
    struct ep_connection *connection;
    struct ibway_cm_record *record; /* its own, if it brings private data other than the greeting */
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

/* connection.c */
struct ep_connection *ep_connection_new(struct ibway_connector *connector);
void ep_plan(struct ep_connection *connection, const struct ibway_connect *connect);
void ep_set_wait(struct ep_connection *connection, enum ep_wait wait);
void ep_end_handshake(struct ep_connection *connection);
void ep_let_go(struct ep_connection *connection);
struct ep_event *ep_notify(struct ep_connection *connection, enum ibway_connection_event_type type);
struct ibway_connector_action *ep_act(struct ep_connection *connection,
                                      enum ibway_connector_action_type type);

/* connector.c */
enum ibway_cm_error ep_finish_call(struct ibway_connector *connector, enum ibway_cm_error error);

/* endpoint.c */
void ep_modify_qp(struct ep_connection *connection, enum ep_wait wait);
void ep_abort(struct ep_connection *connection, enum ibway_ending ending, unsigned reason);
void ep_on_resolved(struct ep_connection *connection, const struct ibway_connector_input *input);
void ep_on_qp_modified(struct ep_connection *connection, bool ok);
void ep_on_record(struct ep_connection *connection, struct ibway_cm_record *record);

/* service.c */
void ep_greet(struct ep_connection *connection, struct ibway_cm_record *record);
void ep_on_request(struct ibway_connector *connector, struct ibway_cm_record *record);

#endif
