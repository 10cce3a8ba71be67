/* The helpers that plug-ins call, which abi.h declares, and what they need from the daemon. */
#ifndef IBWAY_PROVIDER_SERVICES_H
#define IBWAY_PROVIDER_SERVICES_H

#include "hw/provider/abi.h"

/* Before any plug-in is loaded. */
void services_set_options_file(const char *path);
void services_set_log_level(int level);
/* What the plug-ins have counted, by ibacm's numbers. */
uint64_t services_counter(unsigned counter);

#endif
