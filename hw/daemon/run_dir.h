/* What the daemon keeps in its run folder: the lock, the sockets, their links and the port file. */
#ifndef IBWAY_DAEMON_RUN_DIR_H
#define IBWAY_DAEMON_RUN_DIR_H

#include "hw/daemon/settings.h"

struct run_dir;

/* Fails if another daemon, be it ibwayd or ibacm, is running. */
struct run_dir *run_dir_lock(const struct arguments *arguments, const char *lock_file,
                             GError **error);
/* Removes what it made, but under systemd leaves the clients' socket for the next daemon. */
void run_dir_free(struct run_dir *run_dir);

/* The path of a file in it, to g_free. It holds after the daemon has left its first folder. */
char *run_dir_path(const struct run_dir *run_dir, const char *name);

/* Each returns a listening socket, or -1. */
int run_dir_listen(struct run_dir *run_dir, const struct ibway_options *options, GError **error);
int run_dir_listen_for_control(struct run_dir *run_dir, GError **error);

/* Makes or removes the link by which librdmacm finds the daemon, and clears the other mode's. */
void run_dir_publish(struct run_dir *run_dir, bool to_librdmacm);

#endif
