/* Judges every field of a path but those that say where it leads, which are history.h's. */
#ifndef IBWAY_SIM_CHECK_FIELDS_H
#define IBWAY_SIM_CHECK_FIELDS_H

#include "sim/check/checker.h"

/* False, with a failure, unless the answer is from the port, GID and partition that were asked. */
bool fields_check_source(struct checker *checker, const struct served *served);
/* Fails the answer if a field that no change can affect is wrong. */
void fields_check_constants(struct checker *checker, const struct served *served);
/* Whether its SL, MTU and rate are right on that fabric, which is the present or a past one. */
bool fields_quality_holds(const struct served *served, struct fabric *fabric);
/* Fails the answer for an SL, MTU and rate that were never right. */
void fields_fail_quality(struct checker *checker, const struct served *served);

#endif
