/* What each end of each cable has sent and received, and the attributes that show it. */
#ifndef IBWAY_SIM_PORT_COUNTERS_H
#define IBWAY_SIM_PORT_COUNTERS_H

#include "sim/fabric/forwarding.h"

#define PERFORMANCE_DATA_SIZE 192

/* Counts every packet of the model from now on. Free it only when the fabric changes no more. */
struct port_counters *port_counters_new(struct fabric *fabric);
void port_counters_free(struct port_counters *counters);
/* Counts packets of `bytes` in all, headers included, on each cable of the way to a LID. */
void port_counters_add(struct port_counters *counters, const struct fabric_port *from,
                       uint16_t dlid, uint64_t packets, uint64_t bytes);
/*
 * Replaces the attribute in `data` with the response's, for a request that came in at `place`. With
 * `clear`, the selected counters are zeroed first. Returns 0 or an enum mad_status.
 */
uint16_t port_counters_answer(struct port_counters *counters, struct place place, uint16_t id,
                              bool clear, uint8_t data[PERFORMANCE_DATA_SIZE]);

#endif
