/* `live --sa SOCKET`: the SA's answers from another program. */
#ifndef SIM_LIVE_OUTSIDE_SA_H
#define SIM_LIVE_OUTSIDE_SA_H

#include "sim/live/live.h"

bool outside_sa_begin(struct live *live, const char *path, GError **error);
void outside_sa_end(struct live *live);

#endif
