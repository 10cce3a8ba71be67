/* Each host's folder, with its options file and its address file. */
#ifndef SIM_LIVE_FILES_H
#define SIM_LIVE_FILES_H

#include "sim/live/live.h"

#define OPTIONS_FILE "ibacm_opts.cfg"
#define ADDRESS_FILE "ibacm_addr.cfg"
#define HOSTS_FILE ".ibway-hosts"
char *host_path(const struct live *live, const struct fabric_host *host, const char *name);
/* Writes the list of hosts, and on a small fabric every host's files. */
bool files_write(struct live *live, GError **error);
/* Writes a host's files, unless this fabric has done so. */
bool files_provide(struct live *live, const struct fabric_host *host, GError **error);
void files_end(struct live *live);
bool files_set_option(struct live *live, const struct statement *set, GError **error);
bool files_change_address(struct live *live, const struct fabric_address *address, bool added,
                          GError **error);

#endif
