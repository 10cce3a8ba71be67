/* The state of the connection driver, for the files of this folder alone. */
#ifndef IBWAY_SIM_CONNECT_STATE_H
#define IBWAY_SIM_CONNECT_STATE_H

#include "engine/base/random.h"
#include "sim/connect/connect.h"
#include "sim/scenario/connection_statements.h"

#define FIRST_QPN 0x10000

struct wakeup {
    struct fabric_timer timer;
    uint64_t at_ns;
};

/* A host's one program: a connector on its first adapter, which talks on QP 1. */
struct station {
    struct connections *all;
    struct fabric_host *host;
    struct ibway_connector *connector;
    uint32_t life; /* goes up with each `cm restart` */
    struct wakeup wake;
    struct fabric_watch *watch;
    struct gsi_qp *gsi_qps;
    uint32_t gsi_qp_count;
    GPtrArray *listeners;   /* struct listener */
    GPtrArray *pairs;       /* struct pair, by QPN from FIRST_QPN */
    GPtrArray *spare;       /* those of them that are free for a new connection */
    GHashTable *remote_qps; /* the end that last connected to each */
    uint64_t adapter_delay_ns;
    uint32_t adapter_failures;
    uint32_t port_changes; /* times that a port has been found to have gone down or up */
    bool running;          /* within station_run() */
};

/* QP 1 of one port. */
struct gsi_qp {
    struct station *station;
    struct fabric_qp *qp;
    bool known_active;
};

struct listener {
    const struct statement *statement;
    ibway_handle service_point;
};

/* An RC queue pair, and its endpoint if it has one. */
struct pair {
    uint32_t qpn;
    ibway_handle endpoint;
    struct end *end;
    bool started;
};

/* How far an end's events have come. */
enum stage { STAGE_OPENING, STAGE_CONNECTED, STAGE_ENDED, STAGE_REUSABLE };

/* One side of one attempt to connect. It is kept to the end of the run, for the checkers. */
struct end {
    uint32_t serial; /* travels as private data */
    struct station *station;
    uint32_t life;
    struct pair *pair;                 /* NULL once it has let that go */
    const struct statement *statement; /* the connect, on the side that made it */
    uint64_t request;
    uint32_t label;
    enum stage stage;
    struct end *peer; /* for an accept, from the start; otherwise once established */
    struct ibway_path path;
    bool rerouting;
    uint32_t reroutes;
    uint32_t paths_loaded; /* at its peer's request */

    /* The queue pair as it was started. */
    uint32_t qpn, remote_qpn, send_psn, receive_psn;
    bool has_alternate;

    /* As seen on the wire. */
    uint64_t comm_key;     /* its host, above its communication ID */
    uint32_t port_changes; /* its station's, when it began */
    uint32_t offers_sent;  /* its REQs or REPs */
    uint32_t dreqs_sent;   /* by this end */
    bool ended_by_message; /* it has sent a REJ or a DREP, or has been sent one */
    bool heard;            /* any message for it has come */
    bool told;             /* its peer's DREQ or REJ has reached it */

    /* Its path, while its request is unanswered. */
    uint64_t first_req_ns;
    bool asked_again;
    uint16_t slid;
    uint16_t fresh_dlid; /* 0 unless the SA has given one since, from the same LID of ours */

    /* Its request, at the other side. */
    const struct station *offered_at;
    uint32_t offered_life;
    uint32_t hand_offs;
};

/* A function that the driver calls after a delay, with its arguments. */
struct delayed_call {
    struct wakeup wakeup;
    GList link;
    struct station *station;
    uint32_t life;
    void (*run)(struct delayed_call *call);
    union {
        struct ibway_connector_input input;
        struct ibway_cm_send send;
        struct {
            struct ibway_cm_send send;
            const struct fabric_port *from, *to;
        } delivery;
        struct {
            const struct statement *statement;
            ibway_handle request;
            struct end *asker;
        } decision;
    };
};

struct detour {
    bool armed;
    bool keeps_original;
    uint64_t ns;
};

struct connections {
    struct fabric *fabric;
    const struct connection_calls *calls;
    void *data;
    const struct scenario *scenario;
    struct station *stations;
    GPtrArray *ends;      /* by serial - 1 */
    GPtrArray **labels;   /* the ends of each */
    GHashTable *comm_ids; /* to ends, by host and communication ID */
    GHashTable *lookups;  /* struct asked, by request */
    GQueue delayed_calls;
    struct detour detours[IBWAY_CM_KIND_COUNT];
    uint64_t counters[CONNECTION_COUNTER_COUNT];
    uint64_t *past_probes;  /* of connectors that are gone */
    uint64_t packet_age_ns; /* of the one being handled */
    uint64_t digest;
    GError *error; /* of the statement being applied */

    bool calm;
    uint64_t calm_now_ns;
    uint64_t longest_delay_ns;
    struct ibway_timers calm_timers;
};

/* For 64-bit keys. Before GLib 2.76, g_int64_hash() looks only at their low half. */
static inline guint key_hash(gconstpointer key)
{
    return (guint)ibway_mix(0, *(const uint64_t *)key);
}

#endif
