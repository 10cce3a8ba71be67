/* The answer for each kind of record. Each adds its records, and returns the SA's status. */
#ifndef IBWAY_SIM_FABRIC_SA_RECORDS_H
#define IBWAY_SIM_FABRIC_SA_RECORDS_H

#include "sim/fabric/sa_query.h"

uint16_t answer_paths(struct query *query);
uint16_t answer_members(struct query *query);
uint16_t answer_links(struct query *query);
uint16_t answer_switches(struct query *query);
/* Any of the records that repeat an attribute of a node; other kinds are unsupported. */
uint16_t answer_nodes(struct query *query);

#endif
