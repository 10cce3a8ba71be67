/* Reading the daemon's cache. */
#ifndef IBWAY_CTL_CACHE_H
#define IBWAY_CTL_CACHE_H

#include "hw/ctl/commands.h"

/* An array of the entries of the invocation's targets, or of all entries if it has no targets. */
json_t *cache_entries(struct invocation *invocation, GError **error);

#endif
