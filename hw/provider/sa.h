/* Sends the plug-ins' queries to the SA, within `sa_depth`, and with `timeout` and `retries`. */
#ifndef IBWAY_PROVIDER_SA_H
#define IBWAY_PROVIDER_SA_H

#include "hw/provider/link.h"

/* The link is borrowed until provider_sa_stop(). */
void provider_sa_start(const struct provider_link *link);
void provider_sa_stop(void);
/* Takes an IBWAY_EVENT_SA_RESPONSE. */
void provider_sa_receive(const struct ibway_event *event);

#endif
