/* Formats cells, and lays out tables. */
#include "hw/ctl/table.h"

#include <glib.h>
#include <ibway/types.h>

char *as_is(const json_t *value)
{
    return json_is_string(value) ? g_strdup(json_string_value(value))
                                 : g_strdup_printf("%lld", json_integer_value(value));
}

char *as_pkey(const json_t *value)
{
    return g_strdup_printf("0x%04llx", json_integer_value(value));
}

char *as_hex(const json_t *value)
{
    return json_integer_value(value) ? g_strdup_printf("0x%llx", json_integer_value(value))
                                     : g_strdup("-");
}

char *as_duration(const json_t *nanoseconds)
{
    static const struct {
        uint64_t ns;
        const char *name;
    } units[] = {{IBWAY_MINUTE * 60 * 24, "d"}, {IBWAY_MINUTE * 60, "h"}, {IBWAY_MINUTE, "min"},
                 {IBWAY_SECOND, "s"},           {IBWAY_MS, "ms"},         {IBWAY_US, "us"}};
    uint64_t ns = (uint64_t)json_integer_value(nanoseconds);

    for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
        if (ns >= units[i].ns)
            return g_strdup_printf("%.*f %s", ns < 10 * units[i].ns,
                                   (double)ns / (double)units[i].ns, units[i].name);
    return g_strdup("0");
}

char *as_rate(const json_t *mbps)
{
    return g_strdup_printf("%g Gb/s", json_number_value(mbps) / 1000);
}

char *as_list(const json_t *texts)
{
    GString *list = g_string_new(json_array_size(texts) ? NULL : "-");

    for (size_t i = 0; i < json_array_size(texts); i++)
        g_string_append_printf(list, "%s%s", i ? " " : "",
                               json_string_value(json_array_get(texts, i)));
    return g_string_free(list, FALSE);
}

char *as_yes_or_no(const json_t *value)
{
    return g_strdup(json_is_true(value) ? "yes" : "no");
}

static char *cell_of(const struct column *column, const json_t *row)
{
    const json_t *value = json_object_get(row, column->key);

    return value && !json_is_null(value) ? column->format(value) : g_strdup("-");
}

void print_table(const struct column *columns, const json_t *rows)
{
    g_autoptr(GPtrArray) cells = g_ptr_array_new_with_free_func(g_free);
    size_t count = 0;

    while (columns[count].title)
        g_ptr_array_add(cells, g_strdup(columns[count++].title));
    if (count == 0)
        return;
    for (size_t row = 0; row < json_array_size(rows); row++)
        for (size_t i = 0; i < count; i++)
            g_ptr_array_add(cells, cell_of(&columns[i], json_array_get(rows, row)));

    int *widths = g_new0(int, count);

    for (size_t i = 0; i < cells->len; i++)
        widths[i % count] = MAX(widths[i % count], (int)strlen(cells->pdata[i]));
    for (size_t i = 0; i < cells->len; i++) {
        if (i % count == count - 1)
            puts(cells->pdata[i]);
        else
            printf("%-*s  ", widths[i % count], (const char *)cells->pdata[i]);
    }
    g_free(widths);
}

void print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_COMPACT | JSON_REAL_PRECISION(12));
    putchar('\n');
}
