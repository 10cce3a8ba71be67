/*
 * Shrinking a failing scenario by taking lines out. Its times are absolute and a packet's fate is
 * a hash, so what remains mostly happens as it did.
 */
#include "sim/search/search.h"

/* The `fabric` and `seed` lines. */
enum { FIXED_LINES = 2 };

static char *join_without(const GPtrArray *lines, unsigned from, unsigned count)
{
    GString *text = g_string_new(NULL);

    for (unsigned i = 0; i < lines->len; i++)
        if (i < from || i >= from + count)
            g_string_append_printf(text, "%s\n", (const char *)lines->pdata[i]);
    return g_string_free(text, FALSE);
}

static bool remove_runs(GPtrArray *lines, unsigned length, struct verdict *verdict)
{
    unsigned before = lines->len;

    /* From the end, since whatever follows the failure can go. */
    for (unsigned end = lines->len; end > FIXED_LINES;) {
        unsigned count = MIN(length, end - FIXED_LINES);
        g_autofree char *text = join_without(lines, end - count, count);
        struct verdict now = search_try(text);

        end -= count;
        if (g_str_equal(now.rule, verdict->rule)) {
            g_ptr_array_remove_range(lines, end, count);
            *verdict = now;
        }
    }
    return lines->len < before;
}

char *search_shrink(const char *text, struct verdict *verdict)
{
    g_auto(GStrv) all = g_strsplit(text, "\n", -1);
    g_autoptr(GPtrArray) lines = g_ptr_array_new();

    for (char **line = all; *line; line++)
        if (**line)
            g_ptr_array_add(lines, *line);
    for (unsigned length = lines->len / 4; length > 1; length /= 2)
        remove_runs(lines, length, verdict);
    while (remove_runs(lines, 1, verdict))
        ;
    return join_without(lines, 0, 0);
}
