/* Each `do`, from its request until its statement has taken effect. */
#ifndef SIM_LIVE_ORDERS_H
#define SIM_LIVE_ORDERS_H

#include "sim/live/connections.h"

handler on_do;
/* Answers each `do` whose statement has taken effect. */
void orders_advance(struct live *live);
void orders_drop(struct live *live, const struct connection *owner);

#endif
