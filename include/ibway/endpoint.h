/*
 * Endpoints, service points and connection requests, in the manner of DAPL, over one adapter's
 * connection manager. A connector holds them all. <ibway/agent.h> runs one on real verbs.
 *
 * It touches nothing outside, and has two sides. The driver passes inputs, and after each of those
 * and each of the consumer's calls it performs the actions that result:
 *
 *     ibway_connector_step(connector, now, &input);
 *     while (ibway_connector_take(connector, &action))
 *         perform(&action);
 *     wake_at(ibway_connector_deadline(connector));
 *
 * The consumer makes calls, and reads events whenever it likes. Anything may be freed in any state
 * and any order. The rest of the contract is that of <ibway/cm.h>.
 */
#ifndef IBWAY_ENDPOINT_H
#define IBWAY_ENDPOINT_H

#include <ibway/cm.h>

IBWAY_BEGIN_DECLS

struct ibway_connector;

/* The driver's side. */

enum ibway_connector_input_type {
    /* cm: a tick, a port or a packet. */
    IBWAY_CONNECTOR_CM,
    /* token, status, path: the answer to IBWAY_CONNECTOR_RESOLVE. */
    IBWAY_CONNECTOR_RESOLVED,
    /* token, ok: the answer to IBWAY_CONNECTOR_START_QP or IBWAY_CONNECTOR_LOAD_PATH. */
    IBWAY_CONNECTOR_QP_MODIFIED,
    /* endpoint: its queue pair has received data, moved to its alternate path, or failed. */
    IBWAY_CONNECTOR_QP_DATA,
    IBWAY_CONNECTOR_QP_MIGRATED,
    IBWAY_CONNECTOR_QP_FAILED,
};

struct ibway_connector_input {
    enum ibway_connector_input_type type;
    struct ibway_cm_input cm;
    uint64_t token;
    ibway_handle endpoint;
    bool ok;
    enum ibway_status status;
    const struct ibway_path *path;
};

/* Each action with a token is answered once. An answer that is no longer wanted is dropped. */
enum ibway_connector_action_type {
    /* send. */
    IBWAY_CONNECTOR_SEND,
    /* token, resolve: find a path to the target. */
    IBWAY_CONNECTOR_RESOLVE,
    /* token, attributes: take the queue pair through INIT and RTR to RTS. */
    IBWAY_CONNECTOR_START_QP,
    /* token, attributes: give it the alternate route, and rearm migration. */
    IBWAY_CONNECTOR_LOAD_PATH,
    /* Move it to the error state, which flushes its work requests. */
    IBWAY_CONNECTOR_STOP_QP,
};

struct ibway_connector_action {
    enum ibway_connector_action_type type;
    ibway_handle endpoint; /* for all but a send, with the endpoint's context */
    uint64_t context;
    uint64_t token;
    union {
        struct ibway_cm_send send;
        struct {
            struct ibway_addr target;
            uint64_t service_id;
            uint16_t pkey;
            uint8_t port;
            /* The first path has brought no answer: ask the SA itself. The target is a GID. */
            bool afresh;
        } resolve;
        struct ibway_qp_attributes attributes;
    };
};

struct ibway_connector *ibway_connector_new(const struct ibway_cm_options *options,
                                            uint64_t ca_guid, uint64_t seed);
/* Frees all that it holds, and tells no peer. Free the endpoints first to have that. */
void ibway_connector_free(struct ibway_connector *connector);
void ibway_connector_step(struct ibway_connector *connector, uint64_t now_ns,
                          const struct ibway_connector_input *input);
bool ibway_connector_take(struct ibway_connector *connector, struct ibway_connector_action *action);
uint64_t ibway_connector_deadline(const struct ibway_connector *connector);

struct ibway_connector_status {
    const struct ibway_cm *cm; /* for its counters and probes */
    size_t service_points;
    size_t requests;
    size_t endpoints;
    size_t connections;
    size_t events; /* undelivered */
};

struct ibway_connector_status ibway_connector_inspect(const struct ibway_connector *connector);

/* The consumer's side. */

/*
 * A connect or an accept gives FAILED, or ESTABLISHED and later DISCONNECTED. A locate gives FAILED
 * or LOCATED. REUSABLE then follows, unless the endpoint has been reused or freed.
 */
enum ibway_connection_event_type {
    IBWAY_CONNECTION_REQUEST, /* accept it, reject it or hand it off */
    IBWAY_CONNECTION_ESTABLISHED,
    IBWAY_CONNECTION_FAILED,
    IBWAY_CONNECTION_DISCONNECTED,
    IBWAY_CONNECTION_REUSABLE,    /* time-wait is over */
    IBWAY_CONNECTION_PATH_LOADED, /* on both sides */
    IBWAY_CONNECTION_PATH_FAILED,
    IBWAY_CONNECTION_LOCATED,
};

/* Why something failed or ended. */
enum ibway_ending {
    IBWAY_END_NONE,     /* either side disconnected */
    IBWAY_END_REJECTED, /* by a REJ, whose `reason` it has */
    IBWAY_END_REFUSED,  /* by an APR or a SIDR_REP, whose status is in `reason` */
    IBWAY_END_TIMEOUT,
    IBWAY_END_UNRESOLVED, /* `reason` is an enum ibway_status */
    IBWAY_END_PORT_DOWN,
    IBWAY_END_LOCAL_ERROR, /* `reason` is an enum ibway_cm_error */
    IBWAY_END_QP_FAILED,
    IBWAY_END_STALE,
    IBWAY_END_CANCELLED,
};

/* The peer of a connection. */
struct ibway_remote {
    struct ibway_addr address; /* as it was given to a connect, or else the peer's GID */
    struct ibway_path path;    /* all zero until it is known */
    uint32_t cm_qpn;
    uint32_t qpn;  /* 0 until it is known */
    uint32_t qkey; /* of a located service */
};

struct ibway_connection_event {
    enum ibway_connection_event_type type;
    /* The request or the endpoint. 0 if that has since been freed, or reused, or decided on. */
    ibway_handle handle;
    uint64_t context; /* the service point's for a request; else the endpoint's, or 0 without one */
    uint64_t service_id;
    struct ibway_remote remote;
    enum ibway_ending ending;
    unsigned reason;
    /* What the peer gave to its connect, accept or reject, padded with zeros. */
    size_t data_size;
    uint8_t data[IBWAY_CM_MAX_DATA];
};

/* Takes the oldest event, or returns false if there is none. */
bool ibway_connector_event(struct ibway_connector *connector, struct ibway_connection_event *event);
/* "request", "established" and so on. */
const char *ibway_connection_event_name(enum ibway_connection_event_type type);
/* Its ending and reason as a phrase, such as "nothing listens on that service ID". */
const char *ibway_connection_event_cause(const struct ibway_connection_event *event);

struct ibway_service {
    struct ibway_cm_listen_params listen;
    /* A UD queue pair to tell those who locate the service about, or 0 to refuse them. */
    uint32_t datagram_qpn;
    uint32_t datagram_qkey;
};

enum ibway_cm_error ibway_service_point_new(struct ibway_connector *connector,
                                            const struct ibway_service *service,
                                            ibway_handle *service_point);
/* Its requests can still be decided on. */
enum ibway_cm_error ibway_service_point_free(struct ibway_connector *connector,
                                             ibway_handle service_point);

/* Each of these three uses the request up if it succeeds, or gives IBWAY_CM_WITHDRAWN. */
enum ibway_cm_error ibway_request_accept(struct ibway_connector *connector, uint64_t now_ns,
                                         ibway_handle request, ibway_handle endpoint,
                                         struct ibway_data data);
enum ibway_cm_error ibway_request_reject(struct ibway_connector *connector, uint64_t now_ns,
                                         ibway_handle request, struct ibway_data data);
/* The service point for `service_id` gets it as a new request. The peer does not notice. */
enum ibway_cm_error ibway_request_hand_off(struct ibway_connector *connector, uint64_t now_ns,
                                           ibway_handle request, uint64_t service_id);

enum ibway_endpoint_state {
    IBWAY_ENDPOINT_GONE, /* the handle is stale */
    IBWAY_ENDPOINT_UNCONNECTED,
    IBWAY_ENDPOINT_RESOLVING,
    IBWAY_ENDPOINT_CONNECTING,
    IBWAY_ENDPOINT_ACCEPTING,
    IBWAY_ENDPOINT_CONNECTED,
    IBWAY_ENDPOINT_DISCONNECTING,
    IBWAY_ENDPOINT_DISCONNECTED, /* also after a failure */
};

enum ibway_cm_error ibway_endpoint_new(struct ibway_connector *connector,
                                       const struct ibway_cm_qp *qp, uint64_t context,
                                       ibway_handle *endpoint);
/* The peer is told. There is no further action for the queue pair, which the driver may destroy. */
enum ibway_cm_error ibway_endpoint_free(struct ibway_connector *connector, uint64_t now_ns,
                                        ibway_handle endpoint);
enum ibway_endpoint_state ibway_endpoint_state_of(const struct ibway_connector *connector,
                                                  ibway_handle endpoint);

enum ibway_connect_mode {
    IBWAY_CONNECT_CLIENT,
    IBWAY_CONNECT_PEER,   /* both sides connect, and neither listens */
    IBWAY_CONNECT_LOCATE, /* only ask for the service's UD queue pair */
};

struct ibway_connect {
    enum ibway_connect_mode mode;
    uint64_t service_id;
    const struct ibway_path *path; /* or NULL, to resolve `target` on `port` and `pkey` first */
    struct ibway_addr target;
    uint8_t port;  /* 0 for any */
    uint16_t pkey; /* 0 for any */
    const struct ibway_path *alternate;
    uint32_t peer_cm_qpn; /* 0 is QP 1 */
    uint64_t timeout_ns;  /* for the whole connect; 0 leaves it to the resolver and the retries */
    struct ibway_data data;
};

enum ibway_cm_error ibway_endpoint_connect(struct ibway_connector *connector, uint64_t now_ns,
                                           ibway_handle endpoint,
                                           const struct ibway_connect *connect);

enum ibway_disconnect_mode {
    IBWAY_DISCONNECT_GRACEFUL, /* the queue pair runs until the peer has answered, or timed out */
    IBWAY_DISCONNECT_ABRUPT,   /* it stops now; the peer is still told */
};

/* Either mode cancels a connect or an accept. On one that has already ended it does nothing. */
enum ibway_cm_error ibway_endpoint_disconnect(struct ibway_connector *connector, uint64_t now_ns,
                                              ibway_handle endpoint,
                                              enum ibway_disconnect_mode mode);
/* Gives an established connection a new alternate path. Only the side that sent the REQ may. */
enum ibway_cm_error ibway_endpoint_load_path(struct ibway_connector *connector, uint64_t now_ns,
                                             ibway_handle endpoint, const struct ibway_path *path);
/*
 * Makes a disconnected endpoint unconnected, with this queue pair. The one that it had is
 * IBWAY_CM_QP_BUSY until time-wait is over; another will do at once.
 */
enum ibway_cm_error ibway_endpoint_reuse(struct ibway_connector *connector, uint64_t now_ns,
                                         ibway_handle endpoint, uint32_t qpn);

IBWAY_END_DECLS

#endif
