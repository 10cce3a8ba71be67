/* The statements that `do` applies. */
#ifndef SIM_LIVE_STATEMENTS_H
#define SIM_LIVE_STATEMENTS_H

#include "sim/live/live.h"

/* Makes files and interfaces follow the fabric's addresses. */
void statements_begin(struct live *live);
/* Begins what the text says, and adds to `output` whatever it has to show. */
bool statement_perform(struct live *live, const char *text, GString *output, GError **error);

#endif
