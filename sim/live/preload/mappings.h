/* The rings that this process has mapped, its peers' among them, and the engine that uses them. */
#ifndef SIM_LIVE_PRELOAD_MAPPINGS_H
#define SIM_LIVE_PRELOAD_MAPPINGS_H

#include "sim/live/datapath/ring.h"

/* Between these two calls nothing is unmapped. Any number of threads may be between them. */
struct engine engine_begin(void);
void engine_end(void);

/* Unmaps the rings that no longer exist, unless another thread is using the engine. */
void mappings_sweep(void);
void mappings_after_fork(void);

#endif
