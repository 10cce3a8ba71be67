/* The state of `ibway-sim live`, which its parts share. */
#ifndef SIM_LIVE_LIVE_H
#define SIM_LIVE_LIVE_H

#include "sim/fabric/agents.h"
#include "sim/live/datapath/tables.h"
#include "sim/live/loop.h"
#include "sim/live/protocol.h"
#include "sim/scenario/scenario.h"

#include <signal.h>
#include <sys/un.h>

#define LIVE_DEFAULT_DAEMONS 64
#define LIVE_MAX_DAEMONS 1000

/* Errors of this domain end a command with status 1. */
#define LIVE_ERROR (g_quark_from_static_string("ibway-live-error"))

struct live {
    struct scenario *scenario;
    struct fabric *fabric;
    struct agents *agents;
    bool captures; /* every datagram must pass through the model, for --pcap */
    struct host_files *files;
    char *dir;          /* absolute */
    char *scenario_dir; /* likewise */
    int dir_fd;
    int epoll_fd;
    sigset_t caller_signals;
    bool stopping;
    struct outside_sa *outside_sa; /* NULL without --sa */
    GPtrArray *hosts;              /* of struct live_host: only those that have been used */

    struct kernel *kernel;

    const struct connection_calls *connection_calls;
    struct watch listener;
    int spare_fd;
    bool open_to_all; /* any user's programs may use the adapters */
    GQueue connections;
    GQueue unflushed;

    int namespaces[LIVE_NAMESPACES];
    GError *no_namespaces;
    char *preload_path;
    struct nl_sock *hub;
    bool ipoib;       /* hosts' interfaces are shown as IPoIB ones */
    int bridge_index; /* 0 if there is none */
    GArray *far_ips;  /* of struct ibway_addr: those outside the hosts' own ranges */

    struct watch notices;
    GArray *reloading; /* of struct reloading */
    GQueue orders;
    GError *edit_error; /* the first from following a statement in files and interfaces */
};

enum daemon_phase { DAEMON_STOPPED, DAEMON_STARTING, DAEMON_RUNNING, DAEMON_STOPPING };

struct daemon {
    enum daemon_phase phase;
    bool managed;
    bool wanted;
    bool paused;
    bool stale;    /* its files have changed */
    char *failure; /* of the last thing asked of it */
    pid_t pid;
    pid_t flusher;
    pid_t reloader;
    unsigned crashes;
    struct fabric_timer patience;
    struct fabric_timer resume;
};

/* A daemon that has been sent SIGHUP. It may be the user's own. */
struct reloading {
    struct live_host *host;
    pid_t pid;
};

struct live_host {
    struct live *live;
    struct fabric_host *model;
    GPtrArray *adapters;
    bool has_namespaces;
    int namespaces[LIVE_NAMESPACES];
    int interface_index;
    struct daemon daemon;

    /* The rest is its kernel's. */
    GQueue files;
    struct sysfs *sysfs;
    GQueue sa_requests;
    GHashTable *cm_ids; /* by number */
    uint32_t last_cm_id;
    uint32_t cm_ports_given;
    uint32_t held[RECORD_KINDS];
    uint32_t peak_handles;
    uint64_t handles_made;
    uint64_t overflows;
    bool holds_completions;
};

#endif
