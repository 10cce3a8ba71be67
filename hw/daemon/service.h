/* The daemon's life: it makes the parts, wires them together, and stops them on a signal. */
#ifndef IBWAY_DAEMON_SERVICE_H
#define IBWAY_DAEMON_SERVICE_H

#include "hw/daemon/daemon.h"
#include "hw/daemon/systemd.h"

/* The fields are private. */
struct service {
    struct daemon daemon;
    GPtrArray *listeners;
    struct loop_watch signals;
    struct loop_timer watchdog;
    struct loop_timer drain;
    struct loop_task drain_check;
    uint64_t drain_until_ns; /* 0 until the daemon is told to stop */
};

/* Empties `settings`. When it returns, the daemon can serve. Clear it even if this fails. */
bool service_start(struct service *service, const struct arguments *arguments,
                   struct settings *settings, struct inheritance *inheritance, GError **error);
/* Serves until it is told to stop. */
void service_run(struct service *service);
void service_clear(struct service *service);

#endif
