/* Reading a user's file, and reporting what is wrong with it. */
#ifndef IBWAY_SIM_INPUT_H
#define IBWAY_SIM_INPUT_H

#include <glib.h>
#include <ibway/text.h>

IBWAY_BEGIN_DECLS

/* Errors of this domain are bad input, and end a command with status 2. */
#define INPUT_ERROR (input_error_quark())
GQuark input_error_quark(void);

/* Sets an INPUT_ERROR and returns false. */
bool input_fail(GError **error, const char *format, ...) IBWAY_PRINTF(2, 3);
/* Sets an INPUT_ERROR with one "NAME:LINE: cause" a line, and clears the problems. */
void input_report(GError **error, const char *name, struct ibway_problems *problems);
/* Prints each as "NAME:LINE: warning: cause" on stderr, and clears the problems. */
void input_warn(const char *name, struct ibway_problems *problems);
/* Whether a file's last line is ended, which that of a file that is cut off seldom is. */
bool input_ends_line(const char *text, size_t size);
/* The whole of a file or pipe, or NULL. Free it with g_free(). */
char *input_read(const char *path, size_t max_size, size_t *size, GError **error);

IBWAY_END_DECLS

#endif
