/* The daemons that `live` starts. These calls begin a change; daemons_settled() tells of its end.
 */
#ifndef SIM_LIVE_DAEMONS_H
#define SIM_LIVE_DAEMONS_H

#include "sim/live/live.h"

bool daemons_listen(struct live *live, GError **error);
void daemons_reap(struct live *live);
/* Whether every daemon has done, or failed to do, what was asked of it. */
bool daemons_settled(struct live *live);
/* Takes the failures noted since the last call, one a line; NULL if there are none. */
char *daemons_take_failures(struct live *live);
/* Tells each ibwayd whose files have changed. */
void daemons_reload(struct live *live);
void daemon_start(struct live_host *host);
void daemon_stop(struct live_host *host);
void daemon_pause(struct live_host *host, uint64_t duration_ns);
void daemon_flush(struct live_host *host);

#endif
