/* A host's /sys/class/infiniband* and /dev/infiniband, as ordinary files in memory. */
#ifndef SIM_LIVE_KERNEL_SYSFS_H
#define SIM_LIVE_KERNEL_SYSFS_H

#include "sim/live/live.h"

/* Call in the mount namespace that every host's is copied from. Makes room in /dev and /sys/class.
 */
bool sysfs_prepare(bool ipoib, GError **error);
/* Call in the host's new namespaces. Writes its files, and mounts them. */
bool sysfs_mount(struct live_host *host, GError **error);
/* Rewrites what has changed. It does nothing before the host's files are mounted. */
void sysfs_update(struct live_host *host);
void sysfs_free(struct live_host *host);

#endif
