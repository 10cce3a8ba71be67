/*
 * The endpoints that a lookup may try in turn. If it names no partition, those are all of its
 * port's: full memberships first, and otherwise in the order of the pkey table. If it names no port
 * or source, the ports in other subnets follow. A LID means nothing outside its subnet, so a lookup
 * by LID stays on its port.
 */
#ifndef IBWAY_RESOLVER_CHOICES_H
#define IBWAY_RESOLVER_CHOICES_H

#include "engine/resolver/waiter.h"

/* Moves a new waiter to a later choice, if the cache knows that the target is there. */
void choices_start(struct waiter *waiter);
/* Moves the waiter on if the cause is only this endpoint's. False if no other is left to try. */
bool choices_on_failure(struct waiter *waiter, enum ibway_cause cause);
/* Moves it on from one where no host has answered yet. */
void choices_on_silence(struct waiter *waiter);
/* Whether it has several, and has been to each. */
bool choices_all_tried(const struct waiter *waiter);
/* How long it gives this endpoint's hosts to answer, or IBWAY_NEVER if there is no other. */
uint64_t choices_patience_ns(const struct waiter *waiter);
/* How long it gives them to claim an address that is behind an IP gateway. */
uint64_t choices_off_link_ns(const struct waiter *waiter);
/* The choice after `ep`, which comes round to the waiter's own in the end. */
struct endpoint *choices_next(const struct waiter *waiter, const struct endpoint *ep);

#endif
