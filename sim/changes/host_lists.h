/* Folds ports into a host list, such as "cn[01-04,07],gpu[1-2]-2". */
#ifndef IBWAY_CHANGES_HOST_LISTS_H
#define IBWAY_CHANGES_HOST_LISTS_H

#include "sim/fabric/fabric.h"

/* Takes struct fabric_port. A host is named whole if all its ports are there, and else as HOST-N.
 */
char *host_list_of(const GPtrArray *ports);
/* Takes strings. */
char *host_list_of_names(const GPtrArray *texts);

#endif
