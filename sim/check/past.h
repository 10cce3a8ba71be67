/*
 * The fabric as it was before each change of a link, of the cabling or of QoS. It is built again
 * from the scenario when it is wanted, so whatever decides a path's SL and rate is covered.
 */
#ifndef IBWAY_SIM_CHECK_PAST_H
#define IBWAY_SIM_CHECK_PAST_H

#include "sim/scenario/scenario.h"

struct past_change {
    uint64_t at_ns;
    const struct fabric_port *port; /* whose link changed, or NULL */
};

struct past *past_new(const struct scenario *scenario, struct fabric *fabric);
void past_free(struct past *past);
/* Just before each timed statement is applied. */
void past_note_statement(struct past *past, const struct statement *statement);

unsigned past_change_count(const struct past *past);
const struct past_change *past_change(const struct past *past, unsigned index);
/* Its ports have the same indexes as the present ones. It holds until the next call. */
struct fabric *past_before(struct past *past, unsigned index);

#endif
