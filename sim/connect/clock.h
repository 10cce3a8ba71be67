/*
 * The connection driver's time: the fabric's during the run, and its own while connections settle.
 */
#ifndef IBWAY_SIM_CONNECT_CLOCK_H
#define IBWAY_SIM_CONNECT_CLOCK_H

#include "sim/connect/state.h"

uint64_t clock_now(const struct connections *all);
void clock_set(struct connections *all, struct wakeup *wakeup, uint64_t at_ns);
/* The caller fills in the arguments. A restart of the station cancels the call. */
struct delayed_call *clock_call_later(struct station *station, uint64_t delay_ns,
                                      void (*run)(struct delayed_call *call));
/* Takes over every timer from the fabric. */
void clock_begin_calm(struct connections *all);
bool clock_run_out(struct connections *all, uint64_t patience_ns);

#endif
