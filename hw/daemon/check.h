/* ibwayd --check: what it looks at beyond the options and address files themselves. */
#ifndef IBWAY_DAEMON_CHECK_H
#define IBWAY_DAEMON_CHECK_H

#include "hw/daemon/settings.h"

/* Adds a line for each fault in the preload files, and each plug-in that is missing. */
void check_named_files(const struct settings *settings, GPtrArray *report);
/*
 * Adds a warning for each device or port that the files name and this host lacks. That is no fault:
 * hosts share files, and an adapter may come later.
 */
void check_devices(const struct settings *settings, const struct arguments *arguments,
                   GPtrArray *report);

#endif
