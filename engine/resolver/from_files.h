/* What a port's preload files say. */
#ifndef IBWAY_RESOLVER_FROM_FILES_H
#define IBWAY_RESOLVER_FROM_FILES_H

#include "engine/resolver/port.h"

/* Takes any of the IBWAY_EVENT_PRELOAD events. */
void on_preload(struct port *port, const struct ibway_event *event);
/* For TIMER_PRELOAD. */
void on_preload_timer(struct port *port);

#endif
