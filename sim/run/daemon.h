/* A simulated ibwayd: drives one host's resolver from the fabric model. */
#ifndef IBWAY_SIM_DAEMON_H
#define IBWAY_SIM_DAEMON_H

#include "engine/driver/driver.h"
#include "sim/run/run.h"

IBWAY_BEGIN_DECLS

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
    struct ibway_driver driver;
    const struct ibway_options *options;
    struct ibway_options *own_options; /* once a `set` line has changed them */
    struct daemon_port *ports;         /* by ordinal, less one */
    struct fabric_watch *watch;
    struct fabric_timer timer;
    uint32_t starts;
    bool stopping;

    struct fabric_timer pause_timer;
    GQueue backlog;         /* what arrived while it was paused */
    GHashTable *neighbours; /* see neighbours.h */
    uint64_t arp_exchanges;
};

void daemon_init(struct daemon *daemon, struct run *run, struct fabric_host *host);
/* Each does nothing where the daemon is in that state already. */
bool daemon_launch(struct daemon *daemon, GError **error);
void daemon_halt(struct daemon *daemon);
/* A restart that keeps the cache, as a real daemon that is stopped cleanly does. */
bool daemon_upgrade(struct daemon *daemon, GError **error);

/* Passes an event to a running daemon's resolver, and performs what comes of it. */
void daemon_step(struct daemon *daemon, const struct ibway_event *event);
/* What the resolver's clock reads. */
uint64_t daemon_now(const struct daemon *daemon);
void daemon_suspend(struct daemon *daemon, uint64_t duration_ns);
bool daemon_is_paused(const struct daemon *daemon);
void daemon_empty_cache(struct daemon *daemon);
void daemon_set_option(struct daemon *daemon, const char *option, const char *value);

IBWAY_END_DECLS

#endif
