/* Accepts connections on a listening socket, and rests when descriptors run out. */
#ifndef IBWAY_DAEMON_LISTENER_H
#define IBWAY_DAEMON_LISTENER_H

#include "hw/loop/loop.h"

#include <glib.h>

struct listener;

/* Owns `fd`, even if it fails. `accepted` owns each connection that it is given. */
struct listener *listener_new(struct loop *loop, int fd, void (*accepted)(void *context, int fd),
                              void *context, GError **error);
/* Until this, connections wait in the socket's backlog. */
void listener_start(struct listener *listener);
void listener_free(struct listener *listener);

#endif
