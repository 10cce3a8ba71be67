/* What the daemon's parts share. service.c makes them all, and each has its own header. */
#ifndef IBWAY_DAEMON_DAEMON_H
#define IBWAY_DAEMON_DAEMON_H

#include "engine/resolver/inspect.h"
#include "hw/daemon/settings.h"
#include "hw/driver/driver.h"
#include "hw/loop/workers.h"
#include "hw/provider/providers.h"

/* Set in the cookies of ibwayctl's lookups. A client's cookie is the index of its ticket. */
#define CONTROL_COOKIE (UINT64_C(1) << 62)

struct daemon {
    const struct arguments *arguments;
    struct settings settings;
    uint64_t started_ns;
    uint64_t reloads;
    uint64_t failed_reloads;
    bool serving;   /* it has told systemd that it is ready, and not that it is stopping */
    bool giving_up; /* it is removing its ports in order to stop, so they are not at fault */

    struct loop *loop;
    struct workers workers; /* for reading files */
    struct driver driver;
    struct providers *providers; /* NULL unless the options name a plug-in */
    struct run_dir *run_dir;
    struct users *users;
    struct clients *clients;
    struct control *control;
    struct names *names;
    struct preload *preload;
    struct reload *reload;
    struct recorder *recorder;
};

#endif
