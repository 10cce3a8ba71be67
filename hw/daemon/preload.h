/*
 * Fills each port's cache from the route and hosts files. That happens once, when the port is first
 * active, and again only if a reload finds the files changed: what the fabric has said since is
 * newer than they are.
 */
#ifndef IBWAY_DAEMON_PRELOAD_H
#define IBWAY_DAEMON_PRELOAD_H

#include "hw/daemon/daemon.h"

struct preload *preload_new(struct daemon *daemon);
void preload_free(struct preload *preload);

/* At start and after a reload. A thread reads the files, and they enter the cache in pieces. */
void preload_configure(struct preload *preload);
/* After a change to the ports. */
void preload_update(struct preload *preload);
bool preload_is_busy(const struct preload *preload);

/* Adds a line to the report for each problem in the files that the options name. */
void preload_check(const struct ibway_options *options, GPtrArray *report);

#endif
