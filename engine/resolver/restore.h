/* Taking in what saved.h describes. It comes from a file, so nothing in it is trusted to fit. */
#ifndef IBWAY_RESOLVER_RESTORE_H
#define IBWAY_RESOLVER_RESTORE_H

#include "engine/resolver/port.h"
#include "engine/resolver/waiter.h"

/* For IBWAY_EVENT_RESTORE. `port` is NULL if the event names none. */
void on_restore(struct waiters *waiters, struct port *port, const struct ibway_saved *saved);

#endif
