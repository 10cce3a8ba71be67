/* Unix sockets in the run folder, for ibwayd and ibwayctl alike. */
#ifndef IBWAY_DAEMON_SOCKETS_H
#define IBWAY_DAEMON_SOCKETS_H

#define DEFAULT_RUN_DIR "/run"

/*
 * The control socket carries one JSON object a line. A request is {"command": NAME, ...}. Its reply
 * is one object, which holds "error" if it failed; `cache` first sends a line for each entry, and
 * `resolve` and `warm` answer in any order, echoing the request's "id".
 */
#define CONTROL_SOCKET "ibway-control.sock"
#define CONTROL_MAX_WAITING 256

/* Both return a descriptor, or -1 with errno set. `flags` are those of socket(2). */
int socket_connect(const char *folder, const char *name, int flags);
/* Replaces what is there. Anyone may connect. */
int socket_listen(const char *folder, const char *name);

#endif
