/* The state of `ibway-sim live`, and what its parts ask of each other. */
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
    int bridge_index; /* 0 if there is none */
    GArray *far_ips;  /* of struct ibway_addr: those outside the hosts' own ranges */

    struct watch notices;
    GArray *reloading; /* of pid_t */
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
    unsigned crashes;
    struct fabric_timer patience;
    struct fabric_timer resume;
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

struct connection;

/* system.c, which `exec` and `do` use too. */
/* Sets a LIVE_ERROR of the text and errno's description, and returns false. */
bool system_fail(GError **error, const char *format, ...) IBWAY_PRINTF(2, 3);
/* Reaches into the folder through its descriptor, however long its path is. */
struct sockaddr_un socket_address(int dir_fd, const char *name);
/* As send(), with up to LIVE_NAMESPACES descriptors. */
ssize_t send_with_descriptors(int socket, const void *bytes, size_t size, const int *fds,
                              size_t count);
enum companion { COMPANION_DAEMON, COMPANION_CONTROL, COMPANION_PRELOAD };
/* Where the file is that was built or installed with this program. */
char *find_companion(enum companion which, GError **error);
/* Moves this process onto a host, and sets the environment for the program that it becomes. */
bool enter_host(const int namespaces[LIVE_NAMESPACES], const char *name, GError **error);

/* files.c */
#define OPTIONS_FILE "ibacm_opts.cfg"
#define ADDRESS_FILE "ibacm_addr.cfg"
#define HOSTS_FILE ".ibway-hosts"
char *host_path(const struct live *live, const struct fabric_host *host, const char *name);
/* Writes the list of hosts, and on a small fabric every host's files. */
bool files_write(struct live *live, GError **error);
/* Writes a host's files, unless this fabric has done so. */
bool files_provide(struct live *live, const struct fabric_host *host, GError **error);
void files_end(struct live *live);
bool files_set_option(struct live *live, const struct statement *set, GError **error);
bool files_change_address(struct live *live, const struct fabric_address *address, bool added,
                          GError **error);

/* namespaces.c */
/* Moves the server into the namespaces that every host's are made in, or notes why it cannot. */
void namespaces_begin(struct live *live);
bool namespaces_make(struct live_host *host, GError **error);
void namespaces_free(struct live_host *host);

/* network.c */
bool network_begin(struct live *live, GError **error);
void network_end(struct live *live);
bool network_connect(struct live_host *host, GError **error);
bool network_change_address(struct live *live, const struct fabric_address *address, bool added,
                            GError **error);

/* daemons.c */
bool daemons_listen(struct live *live, GError **error);
void daemons_reap(struct live *live);
/* Whether every daemon has done, or failed to do, what was asked of it. */
bool daemons_settled(struct live *live);
/* Takes the failures noted since the last call, one a line; NULL if there are none. */
char *daemons_take_failures(struct live *live);
/* Tells each ibwayd whose files have changed. */
void daemons_reload(struct live *live);
void daemon_start(struct live_host *host);
void daemon_stop(struct live_host *host);
void daemon_pause(struct live_host *host, uint64_t duration_ns);
void daemon_flush(struct live_host *host);

/* statements.c */
/* Makes files and interfaces follow the fabric's addresses. */
void statements_begin(struct live *live);
/* Begins what the text says, and adds to `output` whatever it has to show. */
bool statement_perform(struct live *live, const char *text, GString *output, GError **error);

/* orders.c */
/* Answers each `do` whose statement has taken effect. */
void orders_advance(struct live *live);
void orders_drop(struct live *live, const struct connection *owner);

/* outside_sa.c */
bool outside_sa_begin(struct live *live, const char *path, GError **error);
void outside_sa_end(struct live *live);

/* status.c */
void status_show(struct live *live, const struct host_set *hosts, GString *output);

#endif
