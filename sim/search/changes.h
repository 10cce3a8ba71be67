/*
 * Changes to the fabric whose statements depend on those before. Each takes the present subjects.
 */
#ifndef IBWAY_SIM_SEARCH_CHANGES_H
#define IBWAY_SIM_SEARCH_CHANGES_H

#include "sim/search/writer.h"

void write_new_lid(struct generator *g);
void write_new_guid(struct generator *g);
void write_moved_address(struct generator *g);
/* A host gives up an address that is in use, which nobody announces, and then gets a new LID. */
void write_address_left_behind(struct generator *g);
/* A service address moves between two hosts whose daemons are stopped. */
void write_silent_failover(struct generator *g);
/* A host claims the other's IP address, which is then looked up. */
void write_claim(struct generator *g);
/* The `set` and `file` lines of hosts that preload their caches. */
void write_preload_header(struct generator *g);
/* Rewrites the preload files, and has the daemons read them again. */
void write_new_files(struct generator *g);

#endif
