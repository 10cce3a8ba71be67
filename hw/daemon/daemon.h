/* The daemon: one resolver, and the parts that feed it events and perform its actions. */
#ifndef IBWAY_DAEMON_DAEMON_H
#define IBWAY_DAEMON_DAEMON_H

#include "engine/resolver/inspect.h"
#include "hw/daemon/settings.h"
#include "hw/daemon/systemd.h"
#include "hw/loop/loop.h"

/* Set in the cookies of ibwayctl's lookups. A client's cookie is the index of its ticket. */
#define CONTROL_COOKIE (UINT64_C(1) << 62)

struct daemon {
    const struct arguments *arguments;
    struct settings settings;
    uint64_t started_ns;
    uint64_t reloads;
    uint64_t failed_reloads;

    struct loop *loop;
    struct ibway_resolver *resolver;
    struct run_dir *run_dir;
    struct users *users;
    struct clients *clients;
    struct control *control;
    struct names *names;
    struct preload *preload;
    struct verbs *verbs;
    struct host *host;
    bool giving_up; /* it is removing its ports in order to stop, so they are not at fault */

    /* The rest is daemon.c's. */
    GPtrArray *listeners;
    struct loop_watch signals;
    struct loop_timer deadline;
    uint64_t deadline_ns;
    struct loop_timer watchdog;
    struct loop_timer drain;
    uint64_t drain_until_ns; /* 0 until the daemon is told to stop */
    bool performing;
};

/* Empties `settings`. When it returns, the daemon can serve. Clear it even if this fails. */
bool daemon_start(struct daemon *daemon, const struct arguments *arguments,
                  struct settings *settings, GError **error);
/* Serves until it is told to stop. */
void daemon_run(struct daemon *daemon);
void daemon_clear(struct daemon *daemon);

/* Steps the resolver, and performs what results. */
void daemon_step(struct daemon *daemon, const struct ibway_event *event);
/* Rereads the files, or changes nothing and returns false. Adds a line for each problem. */
bool daemon_reload(struct daemon *daemon, GPtrArray *report);

#endif
