/* The simulated program that uses a station's endpoints. */
#ifndef IBWAY_SIM_CONNECT_CONSUMER_H
#define IBWAY_SIM_CONNECT_CONSUMER_H

#include "sim/connect/state.h"

struct end *end_of_data(const struct connections *all, const uint8_t *data);
void consumer_on_event(struct station *station, const struct ibway_connection_event *event);
void consumer_free_end(struct end *end);
void consumer_abandon(struct end *end);
struct ibway_path consumer_alternate(const struct ibway_path *path);

#endif
