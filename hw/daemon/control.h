/* The daemon's end of the control socket, which ibwayctl speaks to. See sockets.h. */
#ifndef IBWAY_DAEMON_CONTROL_H
#define IBWAY_DAEMON_CONTROL_H

#include "hw/daemon/daemon.h"

struct control *control_new(struct daemon *daemon);
void control_free(struct control *control);

void control_accept(void *control, int fd);
void control_answer(struct control *control, const struct ibway_answer *answer);
size_t control_waiting(const struct control *control);

#endif
