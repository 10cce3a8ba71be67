/* Printing text that may hold users' names, so that no byte of theirs can steer a terminal. */
#ifndef IBWAY_SIM_TERMINAL_H
#define IBWAY_SIM_TERMINAL_H

#include <glib.h>
#include <stdio.h>

/* Writes each byte of a control character, or of invalid UTF-8, as \xNN. Free the result. */
char *terminal_escape(const char *text);
/* As fprintf(), with all escaped but the ends of lines. */
void terminal_print(FILE *out, const char *format, ...) G_GNUC_PRINTF(2, 3);

#endif
