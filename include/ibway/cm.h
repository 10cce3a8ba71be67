/*
 * The connection manager of one channel adapter: it sets up, changes and ends reliable connections
 * with any InfiniBand CM, Linux's included. Most programs want <ibway/endpoint.h>, which wraps it.
 *
 * It touches nothing outside. After a step, or any call that takes the time, the driver performs
 * the actions that result and comes back by the deadline:
 *
 *     ibway_cm_step(cm, now, &input);
 *     while (ibway_cm_take(cm, &action))
 *         perform(&action);
 *     wake_at(ibway_cm_deadline(cm));
 *
 * A driver may call in again while it performs an action. `now_ns` must never go back. Pointers
 * are borrowed for the call. A call that fails changes nothing. Running out of memory aborts.
 */
#ifndef IBWAY_CM_H
#define IBWAY_CM_H

#include <ibway/cm_wire.h>
#include <ibway/resolver.h>

IBWAY_BEGIN_DECLS

/* Names an object, and carries a generation: once the object is gone it is stale. 0 is none. */
typedef uint64_t ibway_handle;

#define IBWAY_GSI_QPN 1

enum ibway_cm_error {
    IBWAY_CM_OK,
    IBWAY_CM_STALE_HANDLE,
    IBWAY_CM_WRONG_STATE,
    IBWAY_CM_DATA_TOO_LONG,
    IBWAY_CM_INVALID,
    IBWAY_CM_BAD_PATH, /* its source, partition or MTU is not that of a port here */
    IBWAY_CM_PORT_DOWN,
    IBWAY_CM_QP_BUSY, /* it is in another connection, or in time-wait */
    IBWAY_CM_SERVICE_IN_USE,
    IBWAY_CM_NO_SERVICE,
    IBWAY_CM_FULL,       /* the connection table, or a backlog */
    IBWAY_CM_WITHDRAWN,  /* the peer has given its request up */
    IBWAY_CM_QP_REFUSED, /* on real verbs: the adapter would not modify the queue pair; see errno */
    IBWAY_CM_WRONG_TRANSPORT, /* on real verbs */
};

const char *ibway_cm_error_text(enum ibway_cm_error error);

struct ibway_cm_options {
    uint32_t max_connections; /* requests and ended connections included; 65,536 */
    uint8_t response_timeout; /* exponent: the first resend comes after this; 16, or 268 ms */
    uint8_t service_timeout;  /* exponent: the time that an MRA asks for; 24, or 69 s */
    uint8_t retries;          /* at most 15, the default */
    uint8_t ack_delay;        /* exponent: the adapter's local_ca_ack_delay; 15 */
};

void ibway_cm_options_init(struct ibway_cm_options *options);

/* Private data. All zero is none. The receiver always sees it padded to the message's room. */
struct ibway_data {
    const void *bytes;
    size_t size;
};

/* Whether a message of this kind could carry it. */
enum ibway_cm_error ibway_cm_check_data(enum ibway_cm_kind kind, struct ibway_data data);

/* The local end of a connection. Both depths are the most that it offers; the peer may lower them.
 */
struct ibway_cm_qp {
    uint32_t qpn;
    uint8_t responder_resources;
    uint8_t initiator_depth;
    uint8_t retry_count;     /* 0 to 7. The active side's holds for both */
    uint8_t rnr_retry_count; /* 0 to 7, which is for ever. It holds for the peer's sends */
    bool srq;
};

/* How to leave the adapter. The DGID in `to` is zero where no GRH is needed. */
struct ibway_cm_route {
    struct ibway_route to;
    uint16_t pkey;
    uint16_t pkey_index;
    uint8_t port; /* its number; 0 for no route */
    uint8_t sgid_index;
    uint8_t ack_timeout;
};

/* Everything that a queue pair needs, by the transition that takes it. */
struct ibway_qp_attributes {
    /* INIT: the primary route's port and pkey index, remote writes, and if this is set, reads. */
    bool remote_read;
    /* RTR. The QPN in each route is the peer's queue pair. */
    struct ibway_cm_route primary;
    struct ibway_cm_route alternate;
    uint32_t receive_psn;
    uint8_t mtu_code;
    uint8_t responder_resources;
    /* RTS, with the primary route's timeout, and rearming migration if there is an alternate. */
    uint32_t send_psn;
    uint8_t initiator_depth;
    uint8_t retry_count;
    uint8_t rnr_retry_count;
};

enum ibway_cm_state {
    IBWAY_CM_GONE, /* the handle is stale */
    IBWAY_CM_REQ_SENT,
    IBWAY_CM_REQ_RECEIVED,
    IBWAY_CM_REP_SENT,
    IBWAY_CM_REP_RECEIVED,
    IBWAY_CM_ESTABLISHED,
    IBWAY_CM_LAP_SENT, /* these two are established too */
    IBWAY_CM_LAP_RECEIVED,
    IBWAY_CM_DREQ_SENT,
    IBWAY_CM_DREQ_RECEIVED,
    IBWAY_CM_SIDR_SENT,
    IBWAY_CM_SIDR_RECEIVED,
    IBWAY_CM_TIMEWAIT, /* the queue pair must not be used again yet */
    IBWAY_CM_CLOSED,
};

enum ibway_cm_event {
    /* A message, which is never delivered twice. The comments say what the consumer then owes. */
    IBWAY_CM_EVENT_REQ,      /* attach and accept, or reject; in the end, destroy */
    IBWAY_CM_EVENT_REP,      /* accept or reject */
    IBWAY_CM_EVENT_RTU,      /* without a message after ibway_cm_first_data() */
    IBWAY_CM_EVENT_MRA,      /* only the first for each message */
    IBWAY_CM_EVENT_REJ,      /* the connection has ended */
    IBWAY_CM_EVENT_DREQ,     /* disconnect, even if it has already asked to */
    IBWAY_CM_EVENT_DREP,     /* the connection has ended */
    IBWAY_CM_EVENT_LAP,      /* answer_path */
    IBWAY_CM_EVENT_APR,      /* if the status is 0, load the alternate route */
    IBWAY_CM_EVENT_SIDR_REQ, /* answer_service; in the end, destroy */
    IBWAY_CM_EVENT_SIDR_REP,
    /* No message. After the first two the connection has ended. */
    IBWAY_CM_EVENT_TIMEOUT,
    IBWAY_CM_EVENT_PORT_DOWN, /* before the peer had answered */
    IBWAY_CM_EVENT_STALE,     /* the peer's queue pair is in a new connection: this one is ending */
    IBWAY_CM_EVENT_LAP_TIMEOUT,   /* it is still established */
    IBWAY_CM_EVENT_TIMEWAIT_EXIT, /* always the last */
};

/* A message, its event and its paths, in one allocation. Free it with ibway_cm_record_free(). */
struct ibway_cm_record {
    enum ibway_cm_event event;
    ibway_handle connection;
    ibway_handle listener; /* of a new request; 0 when a peer-to-peer connect has turned passive */
    uint64_t context;      /* the listener's if there is one, or else the connection's */
    struct ibway_cm_route sender;
    struct ibway_cm_message message;
    /* From this end, and within the record. A REQ has the first or both; a LAP, the second. */
    const struct ibway_path *primary;
    const struct ibway_path *alternate; /* NULL if absent */
};

void ibway_cm_record_free(struct ibway_cm_record *record);

enum ibway_cm_input_type {
    IBWAY_CM_INPUT_TICK,   /* every other input also runs the timers that are due */
    IBWAY_CM_INPUT_PORT,   /* info: a port as it was just read */
    IBWAY_CM_INPUT_PACKET, /* port, pkey_index, packet; its SGID is zero if it had no GRH */
};

struct ibway_cm_input {
    enum ibway_cm_input_type type;
    const struct ibway_port_info *info;
    uint8_t port;
    uint16_t pkey_index;
    struct ibway_packet packet;
};

/* Send it once. A failure needs no report, as it is the same as a loss. */
struct ibway_cm_send {
    struct ibway_cm_route route;
    uint8_t bytes[IBWAY_MAD_SIZE];
};

struct ibway_cm_action {
    struct ibway_cm_record *record; /* an event, now the driver's; or NULL, for `send` */
    struct ibway_cm_send send;
};

struct ibway_cm;

/* The seed gives communication IDs and PSNs, so it must differ at each start. */
struct ibway_cm *ibway_cm_new(const struct ibway_cm_options *options, uint64_t ca_guid,
                              uint64_t seed);
/* Tells no peer. Records that were taken stay valid. */
void ibway_cm_free(struct ibway_cm *cm);
void ibway_cm_step(struct ibway_cm *cm, uint64_t now_ns, const struct ibway_cm_input *input);
bool ibway_cm_take(struct ibway_cm *cm, struct ibway_cm_action *action);
uint64_t ibway_cm_deadline(const struct ibway_cm *cm);

struct ibway_cm_listen_params {
    uint64_t service_id;
    uint64_t mask;    /* the bits that must match; 0 is all of them */
    uint32_t backlog; /* requests that the consumer has not decided on; 0 is 1,024 */
    uint64_t context;
};

/* Takes both REQs and SIDR_REQs. Fails if any service ID would match two listeners. */
enum ibway_cm_error ibway_cm_listen(struct ibway_cm *cm,
                                    const struct ibway_cm_listen_params *listen,
                                    ibway_handle *listener);
/* Its undecided requests stay valid. */
enum ibway_cm_error ibway_cm_unlisten(struct ibway_cm *cm, ibway_handle listener);
/* Moves an undecided request to the backlog of the listener for `service_id`, giving its context.
 */
enum ibway_cm_error ibway_cm_hand_off(struct ibway_cm *cm, ibway_handle connection,
                                      uint64_t service_id, uint64_t *context);

struct ibway_cm_connect_params {
    uint64_t service_id;
    const struct ibway_path *path;
    const struct ibway_path *alternate; /* or NULL; its partition and MTU are the first's */
    uint32_t peer_cm_qpn;               /* where the peer's CM receives; 0 is QP 1 */
    /*
     * Both sides connect, and neither listens. The one with the lower GUID, or else the lower QPN,
     * turns passive: it gets IBWAY_CM_EVENT_REQ on its own connection, which is already attached.
     */
    bool peer_to_peer;
    struct ibway_cm_qp qp;
    struct ibway_data data;
    uint64_t context;
};

/* Whether a connect or an attach would take this queue pair now. */
enum ibway_cm_error ibway_cm_check_qp(const struct ibway_cm *cm, const struct ibway_cm_qp *qp);
/* Sends a REQ. */
enum ibway_cm_error ibway_cm_connect(struct ibway_cm *cm, uint64_t now_ns,
                                     const struct ibway_cm_connect_params *connect,
                                     ibway_handle *connection);
/* Sends a SIDR_REQ, which asks for a service's UD queue pair. `qp` and `alternate` are unused. */
enum ibway_cm_error ibway_cm_locate(struct ibway_cm *cm, uint64_t now_ns,
                                    const struct ibway_cm_connect_params *connect,
                                    ibway_handle *connection);

/*
 * Sends a REQ or SIDR_REQ that has had no answer again, and from now on, by another path. That must
 * join the same GIDs in the same partition, and carry the same MTU.
 */
enum ibway_cm_error ibway_cm_redirect(struct ibway_cm *cm, uint64_t now_ns, ibway_handle connection,
                                      const struct ibway_path *path);
/* Whether its REQ or SIDR_REQ has had no answer at all, not even an MRA. */
bool ibway_cm_is_unanswered(const struct ibway_cm *cm, ibway_handle connection);

enum ibway_cm_error ibway_cm_set_context(struct ibway_cm *cm, ibway_handle connection,
                                         uint64_t context);
/* Gives a received REQ its local queue pair, which takes it off the backlog. */
enum ibway_cm_error ibway_cm_attach(struct ibway_cm *cm, ibway_handle connection,
                                    const struct ibway_cm_qp *qp);
/* Known from the attach, or the REP. While a LAP awaits its answer, that is the alternate. */
enum ibway_cm_error ibway_cm_qp_attributes(const struct ibway_cm *cm, ibway_handle connection,
                                           struct ibway_qp_attributes *attributes);
/* The same for a received REQ that has no queue pair yet, with both depths as the peer asks. */
enum ibway_cm_error ibway_cm_requested_attributes(const struct ibway_cm *cm,
                                                  ibway_handle connection,
                                                  struct ibway_qp_attributes *attributes);
/* Answers a REQ with a REP, or a REP with an RTU. The queue pair should be in RTS by now. */
enum ibway_cm_error ibway_cm_accept(struct ibway_cm *cm, uint64_t now_ns, ibway_handle connection,
                                    struct ibway_data data);
/* Sends a REJ, at any time before establishment. */
enum ibway_cm_error ibway_cm_reject(struct ibway_cm *cm, uint64_t now_ns, ibway_handle connection,
                                    enum ibway_cm_reason reason, struct ibway_data data);
/* Sends an MRA for a REQ, REP or LAP now. Without this, one goes out by itself if it is needed. */
enum ibway_cm_error ibway_cm_delay(struct ibway_cm *cm, uint64_t now_ns, ibway_handle connection,
                                   struct ibway_data data);
/* Data has arrived on the queue pair, which says as much as an RTU. */
enum ibway_cm_error ibway_cm_first_data(struct ibway_cm *cm, uint64_t now_ns,
                                        ibway_handle connection);
/* Sends a DREQ, or answers one with a DREP. */
enum ibway_cm_error ibway_cm_disconnect(struct ibway_cm *cm, uint64_t now_ns,
                                        ibway_handle connection, struct ibway_data data);

/* Sends a LAP. Only the active side may, so that two never cross. */
enum ibway_cm_error ibway_cm_propose_path(struct ibway_cm *cm, uint64_t now_ns,
                                          ibway_handle connection, const struct ibway_path *path,
                                          struct ibway_data data);
/* Sends the APR. */
enum ibway_cm_error ibway_cm_answer_path(struct ibway_cm *cm, uint64_t now_ns,
                                         ibway_handle connection, enum ibway_apr_status status,
                                         struct ibway_data data);
/* The queue pair has moved to its alternate route, and messages now take that route too. */
enum ibway_cm_error ibway_cm_migrated(struct ibway_cm *cm, ibway_handle connection);
/* Sends the SIDR_REP. */
enum ibway_cm_error ibway_cm_answer_service(struct ibway_cm *cm, uint64_t now_ns,
                                            ibway_handle connection, enum ibway_sidr_status status,
                                            uint32_t qpn, uint32_t qkey, struct ibway_data data);

/*
 * Lets a connection go in any state, and its queue pair with it. The peer is told, and duplicates
 * are still answered for a while. There are no new events, but queued ones stay.
 */
enum ibway_cm_error ibway_cm_destroy(struct ibway_cm *cm, uint64_t now_ns, ibway_handle connection);

enum ibway_cm_state ibway_cm_state_of(const struct ibway_cm *cm, ibway_handle connection);
/* Whether that port, or for 0 any port, is active. */
bool ibway_cm_port_active(const struct ibway_cm *cm, uint8_t port);

struct ibway_cm_status {
    uint64_t sent[IBWAY_CM_KIND_COUNT]; /* from IBWAY_CM_REQ on */
    uint64_t received[IBWAY_CM_KIND_COUNT];
    uint64_t resends;
    uint64_t duplicates;
    uint64_t malformed;
    uint64_t unmatched;
    uint64_t wrong_state;
    uint64_t refused; /* requests that the CM itself turned down */
    uint64_t evicted; /* ended connections forgotten early, to make room */
    size_t connections;
    size_t listeners;
};

const struct ibway_cm_status *ibway_cm_inspect(const struct ibway_cm *cm);

/* Named probes count the rare paths taken, so that a test can tell which it never reached. */
size_t ibway_cm_probe_count(void);
const char *ibway_cm_probe_name(size_t probe);
uint64_t ibway_cm_probe_hits(const struct ibway_cm *cm, size_t probe);

IBWAY_END_DECLS

#endif
