/* The state of `ibway-sim live`, and what its parts ask of each other. */
#ifndef SIM_LIVE_LIVE_H
#define SIM_LIVE_LIVE_H

#include "sim/fabric/agents.h"
#include "sim/live/protocol.h"
#include "sim/scenario/scenario.h"

#include <signal.h>
#include <sys/un.h>

#define LIVE_DEFAULT_DAEMONS 64
#define LIVE_MAX_DAEMONS 1000

/* Errors of this domain end a command with status 1. */
#define LIVE_ERROR (g_quark_from_static_string("ibway-live-error"))

struct watch {
    int fd;
    void (*ready)(struct watch *watch, uint32_t events);
};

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

    struct watch listener;
    int spare_fd;
    bool open_to_all; /* any user's programs may use the adapters */
    GQueue connections;
    GQueue unflushed;

    uint32_t last_id; /* of devices and MAD files */
    uint32_t last_qpn;
    GHashTable *pairs;     /* by QPN */
    GHashTable *mad_files; /* by id */

    int namespaces[LIVE_NAMESPACES];
    GError *no_namespaces;
    char *preload_path;
    struct nl_sock *hub;
    int bridge_index; /* 0 if there is none */
    GArray *far_ips;  /* of struct ibway_addr: those outside the hosts' own ranges */

    struct watch notices;
    GArray *reloading; /* of pid_t */
    GQueue orders;
    uint32_t last_sync;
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

    uint32_t held[LIVE_RESOURCES];
    uint32_t queue_pairs;
    uint32_t mad_files;
    uint32_t peak_handles;
    uint64_t handles_made;
    uint64_t overflows;
    uint64_t sends_in_flight;
    bool holds_completions;
};

struct adapter {
    struct live_host *host;
    struct live_device info; /* its id is 0 while it is removed */
};

struct connection {
    struct live *live;
    struct live_host *host; /* NULL until a program has greeted */
    struct watch watch;
    struct ucred peer;
    GByteArray *in;
    GByteArray *out;
    bool blocked;
    uint32_t held[LIVE_RESOURCES];
    uint32_t synced;
    GList all;
    GList unflushed; /* its data is NULL unless it is queued */
};

/* A handler's `payload` is aligned, and of the size that its row in connections.c allows. */
typedef void handler(struct connection *from, const struct live_message *message,
                     const void *payload);

/* server.c */
void loop_watch(struct live *live, struct watch *watch, uint32_t events);
struct live_host *live_host(struct live *live, struct fabric_host *model);

/* system.c, which `exec` and `do` use too. */
/* Sets a LIVE_ERROR of the text and errno's description, and returns false. */
bool system_fail(GError **error, const char *format, ...) IBWAY_PRINTF(2, 3);
/* Reaches into the folder through its descriptor, however long its path is. */
struct sockaddr_un socket_address(int dir_fd, const char *name);
enum companion { COMPANION_DAEMON, COMPANION_CONTROL, COMPANION_PRELOAD };
/* Where the file is that was built or installed with this program. */
char *find_companion(enum companion which, GError **error);
/* Moves this process onto a host, and sets the environment for the program that it becomes. */
bool enter_host(const int namespaces[LIVE_NAMESPACES], const char *name, GError **error);

/* connections.c */
bool connections_listen(struct live *live, GError **error);
void connections_flush(struct live *live);
void connections_end(struct live *live);
void connection_send(struct connection *to, struct live_message message, const void *payload);
void connection_reply(struct connection *to, int error, uint32_t value);
void connection_reply_text(struct connection *to, int status, const char *text);
/* It has read so little that datagrams for it should be dropped. */
bool connection_is_behind(const struct connection *connection);

/* adapters.c */
handler on_list_devices, on_query_port, on_acquire, on_release;
void adapters_build(struct live_host *host);
/* NULL if the host has no such device now. */
struct adapter *adapter_find(const struct live_host *host, uint32_t id);
/* NULL if that port has no cable. */
struct fabric_port *adapter_port(const struct adapter *adapter, unsigned number);
void adapter_plug(struct adapter *adapter, bool present);

/* datagrams.c */
handler on_create_qp, on_modify_qp, on_destroy_qp, on_attach_or_detach, on_send, on_overflow;
/* Those of a connection, or of an adapter; the other is NULL. */
void datagrams_drop(struct live *live, const struct connection *owner,
                    const struct adapter *adapter);
void datagrams_hold_completions(struct live_host *host, bool held);
void datagrams_inject(struct live *live, struct fabric_host *from, struct fabric_host *to,
                      const uint8_t *bytes, size_t size);

/* mads.c */
handler on_open_mad, on_close_mad, on_register_mad, on_unregister_mad, on_send_mad;
void mads_drop(struct live *live, const struct connection *owner, const struct adapter *adapter);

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
handler on_enter;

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
handler on_do, on_synced;
/* Answers each `do` whose statement has taken effect. */
void orders_advance(struct live *live);
void orders_drop(struct live *live, const struct connection *owner);

/* outside_sa.c */
bool outside_sa_begin(struct live *live, const char *path, GError **error);
void outside_sa_end(struct live *live);

/* status.c */
void status_show(struct live *live, const struct host_set *hosts, GString *output);

#endif
