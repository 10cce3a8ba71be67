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

struct table {
    const struct column *columns;
    size_t column_count;
    int *widths;
    GString *cells; /* row by row, from the titles on; each ends with a NUL */
    size_t cell_count;
};

static void add_cell(struct table *table, const char *text)
{
    int *width = &table->widths[table->cell_count++ % table->column_count];

    *width = MAX(*width, (int)strlen(text));
    g_string_append_len(table->cells, text, (gssize)strlen(text) + 1);
}

struct table *table_new(const struct column *columns)
{
    struct table *table = g_new0(struct table, 1);

    table->columns = columns;
    table->cells = g_string_new(NULL);
    while (columns[table->column_count].title)
        table->column_count++;
    table->widths = g_new0(int, table->column_count);
    for (size_t i = 0; i < table->column_count; i++)
        add_cell(table, columns[i].title);
    return table;
}

void table_add(struct table *table, const json_t *row)
{
    for (size_t i = 0; i < table->column_count; i++) {
        const json_t *value = json_object_get(row, table->columns[i].key);
        g_autofree char *text =
            value && !json_is_null(value) ? table->columns[i].format(value) : g_strdup("-");

        add_cell(table, text);
    }
}

bool table_print(const struct table *table)
{
    const char *text = table->cells->str;

    if (table->cell_count == table->column_count)
        return false;
    for (size_t i = 0; i < table->cell_count; i++, text += strlen(text) + 1) {
        size_t column = i % table->column_count;

        if (column == table->column_count - 1)
            puts(text);
        else
            printf("%-*s  ", table->widths[column], text);
    }
    return true;
}

void table_free(struct table *table)
{
    g_string_free(table->cells, TRUE);
    g_free(table->widths);
    g_free(table);
}

void print_table(const struct column *columns, const json_t *rows)
{
    struct table *table = table_new(columns);

    for (size_t i = 0; i < json_array_size(rows); i++)
        table_add(table, json_array_get(rows, i));
    table_print(table);
    table_free(table);
}

void print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_COMPACT | JSON_REAL_PRECISION(12));
    putchar('\n');
}

void print_text(FILE *stream, const char *prefix, const char *text)
{
    fputs(prefix, stream);
    for (; *text; text++) {
        if (g_ascii_isprint(*text))
            fputc(*text, stream);
        else
            fprintf(stream, "\\x%02x", (unsigned char)*text);
    }
    fputc('\n', stream);
}
