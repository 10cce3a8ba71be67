/* Reading a user's file, and reporting what is wrong with it. */
#include "sim/input.h"

#include "sim/terminal.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#define MAX_REPORTED 20

GQuark input_error_quark(void)
{
    return g_quark_from_static_string("ibway-input-error");
}

bool input_fail(GError **error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(INPUT_ERROR, 0, format, arguments));
    va_end(arguments);
    return false;
}

/* Only one severity is listed, so that warnings cannot hide an error. */
static char *list_problems(const char *name, struct ibway_problems *problems)
{
    GString *text = g_string_new(NULL);
    size_t total = problems->errors ? problems->errors : problems->warnings, shown = 0;

    for (size_t i = 0; i < problems->count && shown < MAX_REPORTED; i++) {
        const struct ibway_problem *problem = &problems->items[i];

        if (!problems->errors || problem->severity == IBWAY_PROBLEM_ERROR)
            g_string_append_printf(text, "%s%s:%u: %s%s", shown++ ? "\n" : "", name, problem->line,
                                   problems->errors ? "" : "warning: ", problem->message);
    }
    if (total > shown)
        g_string_append_printf(text, "\n%s: and %zu more", name, total - shown);
    ibway_problems_clear(problems);
    return g_string_free(text, FALSE);
}

void input_report(GError **error, const char *name, struct ibway_problems *problems)
{
    g_autofree char *text = list_problems(name, problems);

    input_fail(error, "%s", text);
}

void input_warn(const char *name, struct ibway_problems *problems)
{
    g_autofree char *text = list_problems(name, problems);

    if (*text)
        terminal_print(stderr, "%s\n", text);
}

bool input_ends_line(const char *text, size_t size)
{
    /* In little-endian UTF-16, a zero byte follows. */
    size -= size > 1 && text[size - 1] == '\0';
    return size && (text[size - 1] == '\n' || text[size - 1] == '\r');
}

/* A file's size is known at once; a pipe's only by reading it. */
static bool read_within(FILE *file, size_t max_size, GString *text)
{
    struct stat status;
    char block[65536];

    if (fstat(fileno(file), &status) == 0 && (uint64_t)status.st_size > max_size)
        return false;
    for (size_t got; (got = fread(block, 1, sizeof block, file)) > 0;) {
        if (text->len + got > max_size)
            return false;
        g_string_append_len(text, block, (gssize)got);
    }
    return true;
}

char *input_read(const char *path, size_t max_size, size_t *size, GError **error)
{
    FILE *file = fopen(path, "rbe");

    if (!file) {
        input_fail(error, "%s:1: cannot open the file: %s", path, g_strerror(errno));
        return NULL;
    }

    GString *text = g_string_new(NULL);
    bool ok = true;

    if (!read_within(file, max_size, text))
        ok = input_fail(error, "%s:1: the file is larger than the limit of %zu MiB", path,
                        max_size >> 20);
    else if (ferror(file))
        ok = input_fail(error, "%s:1: cannot read the file: %s", path, g_strerror(errno));
    fclose(file);
    *size = text->len;
    return g_string_free(text, !ok);
}
