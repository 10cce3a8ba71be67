/* The rules about what a resolver sends. */
#ifndef IBWAY_SIM_CHECK_TRAFFIC_H
#define IBWAY_SIM_CHECK_TRAFFIC_H

#include "sim/check/checker.h"

void traffic_on_event(struct checker *checker, struct watched_host *daemon,
                      const struct ibway_event *event);
void traffic_on_action(struct checker *checker, const struct fabric_host *host,
                       const struct ibway_action *action);
void traffic_reset(struct watched_port *port);

#endif
