/* Collects the pairs of ports that each change concerns, and folds them into few rows. */
#ifndef IBWAY_CHANGES_ROWS_H
#define IBWAY_CHANGES_ROWS_H

#include "sim/changes/changes.h"

/* Borrows, for each kind of port, a GPtrArray of its struct fabric_port. */
struct rows *rows_new(const GPtrArray *kinds);
/* One effect on one set of queries. The same arguments give the same finding. */
struct finding *rows_finding(struct rows *rows, const struct effect *effect, uint16_t pkey,
                             const char *services, const char *classes);
/* The finding holds from each port of one kind to each other port of another. `from` never falls.
 */
void rows_add_pair(struct rows *rows, struct finding *finding, guint from, guint to);
/* Frees it, and returns its struct change in order. */
GPtrArray *rows_finish(struct rows *rows);

#endif
