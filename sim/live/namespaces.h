/* Each host's own mounts, name and network. */
#ifndef SIM_LIVE_NAMESPACES_H
#define SIM_LIVE_NAMESPACES_H

#include "sim/live/connections.h"

/* Moves the server into the namespaces that every host's are made in, or notes why it cannot. */
void namespaces_begin(struct live *live);
bool namespaces_make(struct live_host *host, GError **error);
void namespaces_free(struct live_host *host);
/* Hands `exec` the namespaces of the host that it names. */
handler on_enter;

#endif
