/* What `live`, `exec` and `do` share: errors, sockets, their own files, and entering a host. */
#ifndef SIM_LIVE_SYSTEM_H
#define SIM_LIVE_SYSTEM_H

#include "sim/live/live.h"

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

#endif
