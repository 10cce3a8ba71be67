/*
 * Hands lookups to plug-ins. Each is answered exactly once, by its deadline, whatever they do. A
 * plug-in gives only a status and a path, so its answers have no origin and no cause.
 */
#ifndef IBWAY_PROVIDER_LOOKUPS_H
#define IBWAY_PROVIDER_LOOKUPS_H

#include "hw/provider/link.h"
#include "hw/provider/opened.h"

/* The link is borrowed. */
void provider_lookups_start(const struct provider_link *link);
/* Asks from the endpoint of `source`. */
void provider_look_up(struct opened_address *source, const struct ibway_lookup *lookup);
bool provider_lookups_wait_on(uint32_t port);
/* Fails the lookups that wait on this port. */
void provider_lookups_fail(uint32_t port, enum ibway_cause cause);

#endif
