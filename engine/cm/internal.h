/* What the parts of the connection manager share. */
#ifndef IBWAY_CM_INTERNAL_H
#define IBWAY_CM_INTERNAL_H

#include "engine/base/random.h"
#include "engine/base/timers.h"
#include "engine/cm/containers.h"

#define STATE(name) (1U << IBWAY_CM_##name)
#define CONNECTED (STATE(ESTABLISHED) | STATE(LAP_SENT) | STATE(LAP_RECEIVED))
#define HANDSHAKE (STATE(REQ_SENT) | STATE(REQ_RECEIVED) | STATE(REP_SENT) | STATE(REP_RECEIVED))
#define DECIDING (STATE(REQ_RECEIVED) | STATE(REP_RECEIVED) | STATE(LAP_RECEIVED))
#define ENDED (STATE(TIMEWAIT) | STATE(CLOSED))
#define ANY_STATE (~0U)

#define NO_DATA ((struct ibway_data){0})

#define CM_PROBES(X) \
    X(MRA_SENT, "cm-mra-sent-by-itself") \
    X(MRA_WAIT, "cm-mra-extends-wait") \
    X(ANSWERED_AGAIN, "cm-duplicate-answered-again") \
    X(REQ_AFTER_END, "cm-req-after-the-end") \
    X(REP_AFTER_END, "cm-rep-after-the-end") \
    X(STALE, "cm-stale-connection") \
    X(BACKLOG_FULL, "cm-backlog-full") \
    X(PEER_ACTIVE, "cm-peer-stays-active") \
    X(PEER_PASSIVE, "cm-peer-turns-passive") \
    X(FIRST_DATA, "cm-established-by-data") \
    X(DREQ_BEFORE_RTU, "cm-dreq-before-rtu") \
    X(CROSSED_DREQS, "cm-crossed-disconnects") \
    X(UNKNOWN_DREQ, "cm-dreq-for-no-connection") \
    X(WITHDRAWN, "cm-request-withdrawn") \
    X(GAVE_UP, "cm-gave-up") \
    X(PORT_DOWN, "cm-port-down-while-connecting") \
    X(LAP_AGAIN, "cm-duplicate-lap") \
    X(MIGRATED, "cm-migrated")

#define AS_ENUMERATOR(name, text) CM_PROBE_##name,
enum cm_probe { CM_PROBES(AS_ENUMERATOR) CM_PROBE_COUNT };

enum { CM_CONNECTION, CM_LISTENER };

struct cm_listener {
    struct object object;
    struct ibway_cm_listen_params listen;
    uint32_t undecided;
};

/* Something of a peer's: one of its communication IDs, or one of its queue pairs. */
struct cm_key {
    uint64_t guid;
    uint32_t number;
    uint32_t cm_qpn; /* for an ID, as each process on an adapter may have a CM of its own */
};

struct cm_connection {
    struct object object;
    struct ibway_cm *cm;
    enum ibway_cm_state state;
    uint64_t context;
    ibway_handle listener; /* whose backlog it is on */
    GList link;            /* in `outgoing` or `remembered` */
    GQueue *queue;

    bool active;
    bool peer_to_peer;
    bool attached;  /* it holds its local QPN */
    bool destroyed; /* the consumer has let it go */
    bool refused;   /* we have rejected the peer's REQ, and it may not have heard */

    uint64_t service_id;
    uint64_t tid; /* of the peer's message that we answer, or of our REQ */
    struct ibway_gid peer_gid;
    struct cm_key remote_id;
    struct cm_key remote_qp;
    struct ibway_cm_qp qp;
    struct ibway_qp_attributes attributes; /* the QPN in its routes is that of the peer's CM */
    struct ibway_cm_route proposed;
    uint32_t laps_sent;
    uint32_t lap_tid; /* of the last LAP received, with a hash of it; 0 before the first */
    uint64_t lap_hash;

    /* The one timer resends, sends an MRA, or ends a wait, as the state says. */
    struct ibway_timer timer;
    uint64_t response_ns;
    uint64_t round_trip_ns;
    uint64_t interval_ns;
    uint64_t patience_ns; /* until when an MRA lets us resend without counting; 0 before one */
    uint8_t retries;
    uint8_t retries_left;
    uint8_t retries_at_mra;

    uint8_t question[IBWAY_MAD_SIZE]; /* resent until it is answered */
    uint8_t answer[IBWAY_MAD_SIZE];   /* sent again for each duplicate */
};

struct ibway_cm {
    struct ibway_cm_options options;
    uint64_t guid;
    uint64_t now_ns;
    struct ibway_random random;
    GArray *ports; /* struct ibway_port_info, with tables of our own */
    struct handles handles;
    GPtrArray *listeners;
    GHashTable *remote_ids;
    GHashTable *remote_qps;
    GHashTable *local_qps;
    GQueue outgoing;   /* waiting for the first answer */
    GQueue peers;      /* the same, peer to peer */
    GQueue remembered; /* ended and destroyed, oldest first */
    struct ibway_timers timers;
    struct fifo actions;
    struct ibway_cm_status status;
    uint64_t probes[CM_PROBE_COUNT];
};

/* A message that is being handled. */
struct cm_arrival {
    struct ibway_cm *cm;
    const struct ibway_port_info *port;
    const struct ibway_packet *packet;
    struct ibway_cm_route sender;
    struct ibway_cm_message message;
    struct ibway_path primary;
    struct ibway_path alternate;
};

static inline bool cm_in(const struct cm_connection *connection, unsigned states)
{
    return 1U << connection->state & states;
}

static inline uint32_t cm_id(const struct cm_connection *connection)
{
    return (uint32_t)connection->object.handle;
}

static inline bool cm_has_alternate(const struct ibway_cm_message *message)
{
    return message->alternate.local_lid != 0;
}

/* connection.c */
struct cm_connection *cm_connection_new(struct ibway_cm *cm);
void cm_set_state(struct cm_connection *connection, enum ibway_cm_state state);
void cm_set_timing(struct cm_connection *connection, uint8_t response_timeout, uint8_t packet_life,
                   uint8_t retries);
void cm_leave_backlog(struct cm_connection *connection);
void cm_await_decision(struct cm_connection *connection, enum ibway_cm_state state,
                       uint8_t peer_timeout);
void cm_send_mra(struct cm_connection *connection, struct ibway_data data);
void cm_send_rej(struct cm_connection *connection, enum ibway_cm_reason reason,
                 struct ibway_data data);
void cm_send_dreq(struct cm_connection *connection, struct ibway_data data);
void cm_send_drep(struct cm_connection *connection, struct ibway_data data);
void cm_end(struct cm_connection *connection, bool qp_was_exposed);
void cm_abandon(struct cm_connection *connection, enum ibway_cm_reason reason);
void cm_release(struct cm_connection *connection);
void cm_back_off(struct cm_connection *connection);
void cm_on_timer(struct cm_connection *connection);

/* output.c */
void cm_transmit(struct ibway_cm *cm, const struct ibway_cm_route *route, const uint8_t *bytes);
struct ibway_cm_message cm_compose(const struct cm_connection *connection, enum ibway_cm_kind kind,
                                   struct ibway_data data);
void cm_ask(struct cm_connection *connection, enum ibway_cm_state state,
            const struct ibway_cm_message *message);
void cm_answer(struct cm_connection *connection, const struct ibway_cm_message *message);
bool cm_answer_again(const struct cm_connection *connection, const struct cm_arrival *arrival,
                     enum ibway_cm_kind kind);
void cm_reply(const struct cm_arrival *arrival, enum ibway_cm_kind kind, unsigned reason);
void cm_report(const struct cm_connection *connection, enum ibway_cm_event event,
               const struct cm_arrival *arrival);

/* paths.c */
enum cm_path_fault { CM_PATH_GOOD, CM_PATH_BAD_GID, CM_PATH_BAD_LID, CM_PATH_BAD_MTU };

struct ibway_port_info *cm_port(const struct ibway_cm *cm, uint8_t number);
enum cm_path_fault cm_route_of(const struct ibway_cm *cm, const struct ibway_path *path,
                               uint32_t peer_cm_qpn, struct ibway_cm_route *route);
struct ibway_cm_wire_path cm_path_to_wire(const struct ibway_path *path, uint8_t ack_timeout);
struct ibway_path cm_path_from_wire(const struct cm_arrival *arrival,
                                    const struct ibway_cm_wire_path *wire, uint16_t pkey,
                                    uint8_t mtu_code);
uint8_t cm_ack_timeout(uint8_t ack_delay, uint8_t packet_life);

/* requests.c */
struct cm_listener *cm_find_listener(const struct ibway_cm *cm, uint64_t service_id);
struct cm_key cm_sender_key(const struct cm_arrival *arrival, uint64_t guid);
bool cm_detect_stale(const struct cm_arrival *arrival);
void cm_learn_peer(struct cm_connection *connection, const struct cm_arrival *arrival);
void cm_on_req(struct cm_arrival *arrival);
void cm_on_sidr_req(struct cm_arrival *arrival);

/* receive.c */
void cm_receive(struct ibway_cm *cm, const struct ibway_cm_input *input);

#endif
