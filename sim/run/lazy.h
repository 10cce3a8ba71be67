/*
 * Lazy delivery of multicasts. Each is logged once, and goes at once only to the owner of the
 * address that it asks for and to hosts that wait on its sender. Any other host gets it just
 * before looking up something that it bears on, which the engine's overhearing rule makes safe.
 */
#ifndef IBWAY_SIM_LAZY_H
#define IBWAY_SIM_LAZY_H

#include "sim/run/daemon.h"

struct lazy *lazy_new(struct run *run);
void lazy_free(struct lazy *lazy);

/* Delivers what the daemon would have overheard about a destination. `lazy` may be NULL. */
void lazy_catch_up(struct lazy *lazy, struct daemon *daemon, const struct ibway_addr *target);
/* Has the daemon hear the target's owner at once, for as long as `*outcome` is OUTCOME_PENDING. */
void lazy_follow(struct lazy *lazy, struct daemon *daemon, const struct ibway_addr *target,
                 const uint8_t *outcome);

#endif
