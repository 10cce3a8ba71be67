/*
 * Decides whether an answer that is out of date is excused. Only facts of the model excuse one:
 * that nobody could announce the change, that no audit was due yet, or that the SA was silent.
 */
#ifndef IBWAY_SIM_CHECK_STALENESS_H
#define IBWAY_SIM_CHECK_STALENESS_H

#include "sim/check/checker.h"

/* For an answer whose owner, LIDs or partition are wrong now. */
void staleness_check_claim(struct checker *checker, const struct served *served);
/* For an answer whose SL, MTU and rate were right until that change. */
void staleness_check_quality(struct checker *checker, const struct served *served,
                             const struct past_change *change);

#endif
