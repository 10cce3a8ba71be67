/* What the readers of files need from the table of options. */
#ifndef IBWAY_OPTIONS_TABLE_H
#define IBWAY_OPTIONS_TABLE_H

#include <ibway/options.h>

/* The nearest value to `number` that the option takes, or `number` if the option has no range. */
int64_t option_clamp(const char *name, int64_t number);
/* Whether an options file could have given these values. */
bool options_are_valid(const struct ibway_resolver_options *options);

#endif
