/*
 * Follows the paths that a port serves, to tell whether audits should have found a change of
 * policy.
 */
#ifndef IBWAY_SIM_CHECK_AUDITS_H
#define IBWAY_SIM_CHECK_AUDITS_H

#include "sim/check/checker.h"

/* For each answer. `outdated_ns` is when its SL, MTU and rate stopped being right, or IBWAY_NEVER.
 */
void audits_note(struct checker *checker, const struct served *served, uint64_t outdated_ns);
/* Why an outdated answer, which has been noted, is not excused; or NULL. */
const char *audits_complaint(const struct served *served, uint64_t outdated_ns);
void audits_free(struct audits *audits);

#endif
