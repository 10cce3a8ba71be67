/* The rules about failures and unverified answers. */
#ifndef IBWAY_SIM_CHECK_SERVICE_H
#define IBWAY_SIM_CHECK_SERVICE_H

#include "sim/check/checker.h"

void check_service(struct checker *checker, struct watched_host *daemon,
                   const struct request *request, const struct ibway_answer *answer);

#endif
