/* Rereads the files. A thread reads them, so that no file can hold up the clients. */
#ifndef IBWAY_DAEMON_RELOAD_H
#define IBWAY_DAEMON_RELOAD_H

#include "hw/daemon/daemon.h"

/* It lives inside whoever asked. Set `done`, and leave the rest zero. */
struct reload_waiter {
    /* After a bad file nothing has changed. The report has a line for each problem. */
    void (*done)(struct reload_waiter *waiter, bool reloaded, const GPtrArray *report);
    GQueue *queue; /* NULL unless it waits */
    GList link;
};

struct reload *reload_new(struct daemon *daemon);
/* Stop the daemon's workers first. */
void reload_free(struct reload *reload);

/* The waiter, which may be NULL, hears once files that were read after this call are in force. */
void reload_request(struct reload *reload, struct reload_waiter *waiter);
void reload_forget(struct reload_waiter *waiter);

/* These two put the daemon's settings into force, at start as after a reload. */
void reload_open_log(const struct ibway_options *options);
void reload_apply(struct daemon *daemon);
/* Whether names or preloaded entries are still on their way into the resolver. */
bool reload_is_applying(const struct daemon *daemon);

#endif
