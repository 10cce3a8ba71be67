/*
 * The rules that a daemon must be of use: they hold only on a calm fabric, but for the kernel's.
 */
#ifndef IBWAY_SIM_CHECK_SERVICE_H
#define IBWAY_SIM_CHECK_SERVICE_H

#include "sim/check/checker.h"

void check_unverified(struct checker *checker, const struct served *served);
void check_failure(struct checker *checker, const struct watched_host *daemon,
                   const struct request *request, const struct ibway_addr *target,
                   const struct ibway_answer *answer);

#endif
