/* Runs one host's connector on QP 1 of each port, and stands in for its adapter. */
#ifndef IBWAY_SIM_CONNECT_STATION_H
#define IBWAY_SIM_CONNECT_STATION_H

#include "sim/connect/state.h"

void station_open(struct station *station);
void station_close(struct station *station);
void station_boot(struct station *station);
void station_read_ports(struct station *station);
void station_halt(struct station *station);
void station_step(struct station *station, struct ibway_connector_input input);
/* Performs what is due, reads the events and sets the timer. Follows every call on a connector. */
void station_run(struct station *station);
void station_note(const struct station *station, const char *format, ...) IBWAY_PRINTF(2, 3);
const struct ibway_cm_status *station_status(const struct station *station);

#endif
