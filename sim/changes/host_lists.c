/* Folds names into host lists, by the last number in each. */
#include "sim/changes/host_lists.h"

#include <string.h>

#define MAX_DIGITS 18

struct name {
    const char *text;
    int start; /* of its last number */
    int digits;
    uint64_t number;
    uint32_t ordinal; /* the N of HOST-N, or 0 for the whole host */
};

static struct name split_name(const char *text, uint32_t ordinal)
{
    int end = (int)strlen(text);

    while (end && !g_ascii_isdigit(text[end - 1]))
        end--;

    int start = end;

    while (start && end - start < MAX_DIGITS && g_ascii_isdigit(text[start - 1]))
        start--;
    return (struct name){text, start, end - start,
                         end ? g_ascii_strtoull(text + start, NULL, 10) : 0, ordinal};
}

static const char *suffix_of(const struct name *name)
{
    return name->text + name->start + name->digits;
}

/* 0 if the two can share a bracket. */
static int compare_stems(const struct name *a, const struct name *b)
{
    g_autofree char *x = g_strndup(a->text, a->digits ? (size_t)a->start : strlen(a->text));
    g_autofree char *y = g_strndup(b->text, b->digits ? (size_t)b->start : strlen(b->text));
    int order = strcmp(x, y);

    if (!order)
        order = !!a->digits - !!b->digits;
    if (!order)
        order = strcmp(suffix_of(a), suffix_of(b));
    return order ? order : (a->ordinal > b->ordinal) - (a->ordinal < b->ordinal);
}

static gint compare_names(const void *left, const void *right)
{
    const struct name *a = left, *b = right;
    int order = compare_stems(a, b);

    if (!order)
        order = a->digits - b->digits;
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

/* A range is padded to the width of its first number. */
static bool extends(const struct name *first, const struct name *last, const struct name *next)
{
    return next->number == last->number + 1 &&
           (next->digits == first->digits || next->text[next->start] != '0');
}

static void append_bracket(GString *out, const struct name *names, const struct name *end)
{
    g_string_append_len(out, names->text, names->start);
    for (const struct name *first = names, *last; first < end; first = last + 1) {
        for (last = first; last + 1 < end && extends(first, last, last + 1);)
            last++;
        g_string_append_printf(out, "%c%.*s", first == names ? '[' : ',', first->digits,
                               first->text + first->start);
        if (last != first)
            g_string_append_printf(out, "-%.*s", last->digits, last->text + last->start);
    }
    g_string_append_printf(out, "]%s", suffix_of(names));
}

static GArray *names_of(const GPtrArray *ports)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
    GArray *names = g_array_new(false, false, sizeof(struct name));

    for (guint i = 0; i < ports->len; i++) {
        struct fabric_host *host = ((const struct fabric_port *)ports->pdata[i])->host;

        g_hash_table_insert(
            counts, host,
            GUINT_TO_POINTER(GPOINTER_TO_UINT(g_hash_table_lookup(counts, host)) + 1));
    }
    for (guint i = 0; i < ports->len; i++) {
        const struct fabric_port *port = ports->pdata[i];
        bool whole =
            GPOINTER_TO_UINT(g_hash_table_lookup(counts, port->host)) == port->host->port_count;
        struct name name = split_name(port->host->name, whole ? 0 : port->ordinal);

        if (!whole || port->ordinal == 1)
            g_array_append_val(names, name);
    }
    return names;
}

static char *fold(GArray *names)
{
    const struct name *all = (const void *)names->data;
    GString *out = g_string_new(NULL);

    g_array_sort(names, compare_names);
    for (guint first = 0, end; first < names->len; first = end) {
        for (end = first + 1; end < names->len && compare_stems(&all[first], &all[end]) == 0;)
            end++;
        if (first)
            g_string_append_c(out, ',');
        if (end - first == 1)
            g_string_append(out, all[first].text);
        else
            append_bracket(out, all + first, all + end);
        if (all[first].ordinal)
            g_string_append_printf(out, "-%u", all[first].ordinal);
    }
    return g_string_free(out, FALSE);
}

char *host_list_of(const GPtrArray *ports)
{
    g_autoptr(GArray) names = names_of(ports);

    return fold(names);
}

char *host_list_of_names(const GPtrArray *texts)
{
    g_autoptr(GArray) names = g_array_new(false, false, sizeof(struct name));

    for (guint i = 0; i < texts->len; i++) {
        struct name name = split_name(texts->pdata[i], 0);

        g_array_append_val(names, name);
    }
    return fold(names);
}
