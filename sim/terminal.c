/* Escapes control characters, and leaves the letters of every language as they are. */
#include "sim/terminal.h"

char *terminal_escape(const char *text)
{
    GString *escaped = g_string_new(NULL);

    while (*text) {
        gunichar letter = g_utf8_get_char_validated(text, -1);

        if (g_unichar_validate(letter) && !g_unichar_iscntrl(letter)) {
            g_string_append_unichar(escaped, letter);
            text = g_utf8_next_char(text);
        } else {
            g_string_append_printf(escaped, "\\x%02x", (unsigned char)*text++);
        }
    }
    return g_string_free(escaped, FALSE);
}

void terminal_print(FILE *out, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

    for (char **line = lines; *line; line++) {
        g_autofree char *escaped = terminal_escape(*line);

        fprintf(out, "%s%s", escaped, line[1] ? "\n" : "");
    }
}
