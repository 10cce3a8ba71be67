/*
 * A lookup that names no partition may use any that both ports share. It tries the port's in turn:
 * full memberships first, and otherwise in the order of the pkey table.
 */
#ifndef IBWAY_RESOLVER_PARTITIONS_H
#define IBWAY_RESOLVER_PARTITIONS_H

#include "engine/resolver/waiter.h"

/* Where to begin: `first`, unless the cache knows that the target is in a later partition. */
struct endpoint *partitions_start(struct endpoint *first, const struct ibway_addr *target);
/* Moves the waiter on if the cause is only this partition's. False if no other is left to try. */
bool partitions_on_failure(struct waiter *waiter, enum ibway_cause cause);
/* Moves it on from one where no host has answered yet. */
void partitions_on_silence(struct waiter *waiter);
/* How long it gives this partition's hosts to answer, or IBWAY_NEVER if there is no other. */
uint64_t partitions_patience_ns(const struct waiter *waiter);

#endif
