/* The rules of `live --strict`: what hardware allows, but a careful program never does. */
#ifndef SIM_LIVE_KERNEL_STRICT_H
#define SIM_LIVE_KERNEL_STRICT_H

#include "sim/live/kernel/qp.h"

/* Returns EBUSY for an object that is in use, and under --strict says so. */
int strict_busy(const struct object *object, const char *verb);

/* Without --strict, these do nothing. */

/* Aborts the call if posted work still uses the region or address handle. */
void strict_check_destroy(const struct object *object);
/* Notes what the buffers of the next request hold, as it starts. */
void strict_note_buffers(struct qp *qp, const struct work *work);
/* Aborts the program if it has changed those of a request that is about to complete. */
void strict_check_buffers(struct qp *qp);

#endif
