/* A simulated ibwayd: drives one host's resolver from the fabric model. */
#ifndef IBWAY_SIM_DAEMON_H
#define IBWAY_SIM_DAEMON_H

#include "sim/run/run.h"

IBWAY_BEGIN_DECLS

/* One endpoint's queue pair. It outlives the fabric's, for as long as the daemon runs. */
struct daemon_qp {
    struct daemon_port *port;
    uint32_t handle; /* the resolver's; 0 while closed */
    uint16_t pkey;
    struct fabric_qp_config config;
    struct fabric_qp *qp; /* NULL until it is open */
    struct fabric_timer open_timer;
    struct ibway_gid mgid;
    uint16_t mlid;     /* 0 until attached */
    GArray *listening; /* times at which it began, and ceased, to hear its group, in turn */
};

struct daemon_port {
    struct daemon *daemon;
    struct fabric_port *port;
    struct fabric_sa_client *sa;
    GPtrArray *qps;
    bool preloaded;
};

struct daemon {
    struct run *run;
    struct fabric_host *host;
    struct ibway_resolver *resolver; /* NULL while stopped */
    const struct ibway_options *options;
    struct ibway_options *own_options; /* once a `set` line has changed them */
    struct daemon_port *ports;         /* by ordinal, less one */
    struct fabric_watch *watch;
    struct fabric_timer timer;
    uint64_t timer_ns;
    uint32_t starts;
    bool draining;
    bool stopping;

    struct fabric_timer pause_timer;
    GQueue backlog; /* what arrived while it was paused */
    GQueue neighbour_probes;
    uint64_t neighbour_probes_sent;
};

void daemon_init(struct daemon *daemon, struct run *run, struct fabric_host *host);
/* Each does nothing where the daemon is in that state already. */
bool daemon_launch(struct daemon *daemon, GError **error);
void daemon_halt(struct daemon *daemon);

/* Passes an event to a running daemon's resolver, and performs what comes of it. */
void daemon_step(struct daemon *daemon, const struct ibway_event *event);
/* What the resolver's clock reads. */
uint64_t daemon_now(const struct daemon *daemon);
void daemon_suspend(struct daemon *daemon, uint64_t duration_ns);
bool daemon_is_paused(const struct daemon *daemon);
void daemon_empty_cache(struct daemon *daemon);
void daemon_set_option(struct daemon *daemon, const char *option, const char *value);
void daemon_inject(const struct daemon *from, const struct daemon *to, const uint8_t *bytes,
                   size_t size);

/* queue_pairs.c */
void daemon_qp_open(struct daemon_port *port, const struct ibway_action *action);
struct daemon_qp *daemon_qp_find(const struct daemon_port *port, uint32_t handle);
void daemon_qp_perform(struct daemon_qp *qp, const struct ibway_action *action);
void daemon_qp_close(struct daemon_qp *qp);
void daemon_qp_free(void *qp);
void daemon_qp_set_listening(struct daemon_qp *qp, bool listening);
bool daemon_qp_was_listening(const struct daemon_qp *qp, uint64_t at_ns);
/* Forgets that it ever listened before now. */
void daemon_qp_forget(struct daemon_qp *qp);
void daemon_qp_deliver(struct daemon_qp *qp, const struct fabric_packet *packet, uint64_t age_ns);

/* neighbours.c */
void neighbour_probe(struct daemon_port *port, const struct ibway_addr *addr, uint16_t pkey);
void neighbour_cancel_all(struct daemon *daemon);

/* preload.c */
bool daemon_preload(struct daemon_port *port, GError **error);

IBWAY_END_DECLS

#endif
