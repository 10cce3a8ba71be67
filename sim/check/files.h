/* What a port's preload files say, as the driver has passed it to the resolver. */
#ifndef IBWAY_SIM_CHECK_FILES_H
#define IBWAY_SIM_CHECK_FILES_H

#include "sim/check/history.h"

struct files;

/* Takes any event. `*files` is NULL until something is preloaded, and every call here takes that.
 */
void files_on_event(struct files **files, const struct ibway_event *event);
void files_free(struct files *files);

bool files_mention(const struct files *files, const struct ibway_addr *addr);
bool files_give_address(const struct files *files, const struct ibway_addr *addr,
                        const struct ibway_gid *gid);
bool files_give_path(const struct files *files, const struct ibway_path *path);

#endif
