/* Makes sure that the claims of a file describe one whole subnet. */
#ifndef IBWAY_TOPOLOGY_CABLING_H
#define IBWAY_TOPOLOGY_CABLING_H

#include "sim/topology/reader.h"

/* Joins the ends of each cable, and makes the hosts and their LIDs. False after adding an error. */
bool cabling_finish(struct topology_reader *reader);

#endif
