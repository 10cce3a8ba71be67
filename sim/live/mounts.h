/* Changing what a mount namespace shows of /dev and /sys, without privilege. */
#ifndef SIM_LIVE_MOUNTS_H
#define SIM_LIVE_MOUNTS_H

#include <glib.h>
#include <stdbool.h>

bool mounts_bind(const char *from, const char *to, GError **error);
/*
 * Covers a folder that cannot be written with one in memory. That shows the same entries, and has
 * empty folders of these names.
 */
bool mounts_make_room(const char *folder, const char *const *names, size_t count, GError **error);
/* Makes /sys/class/net that of this network namespace, where the kernel allows it. */
void mounts_show_own_network(void);

#endif
