/* Errors that end a program. Their code is its exit status. */
#ifndef IBWAY_DAEMON_FAILURE_H
#define IBWAY_DAEMON_FAILURE_H

#include <glib.h>
#include <ibway/types.h>

#define EXIT_BAD_INPUT 2

/* Each sets the error and returns false. The last adds the text of errno. */
bool fail(GError **error, const char *format, ...) IBWAY_PRINTF(2, 3);
bool fail_input(GError **error, const char *format, ...) IBWAY_PRINTF(2, 3);
bool fail_errno(GError **error, const char *format, ...) IBWAY_PRINTF(2, 3);

#endif
