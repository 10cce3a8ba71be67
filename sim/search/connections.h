/* Adds one statement about connections, or a few that belong together. */
#ifndef IBWAY_SIM_SEARCH_CONNECTIONS_H
#define IBWAY_SIM_SEARCH_CONNECTIONS_H

#include "sim/search/writer.h"

void write_connection_line(struct generator *g);

#endif
