/* The rule for addresses that two hosts claim. */
#ifndef IBWAY_SIM_CHECK_CONFLICTS_H
#define IBWAY_SIM_CHECK_CONFLICTS_H

#include "sim/check/checker.h"

void conflicts_on_change(struct checker *checker, const struct fabric_change *change);
void conflicts_on_action(struct checker *checker, const struct fabric_host *host,
                         const struct ibway_action *action);
/* Call it before each statement, and at the end. */
void conflicts_check_reported(struct checker *checker);

#endif
