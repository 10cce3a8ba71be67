/* The fast path: a program carries out its own sends, wherever the model has found a route. */
#ifndef SIM_LIVE_PRELOAD_DOORBELL_H
#define SIM_LIVE_PRELOAD_DOORBELL_H

#include <stdint.h>

/* Works on what has been posted, and leaves the rest to the server. Returns 0 or an errno. */
int doorbell_ring(uint32_t qp);

#endif
