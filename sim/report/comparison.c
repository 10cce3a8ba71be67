/* Keeps a row for each figure, with a column for each mode. */
#include "sim/report/comparison.h"

#include "sim/record/requests.h"
#include "sim/report/chart.h"
#include "sim/terminal.h"

#define COLUMN_WIDTH 17

const char *const mode_keys[MODE_COUNT] = {"none", "sa", "auto"};
static const char *const headings[MODE_COUNT] = {"no daemon", "route_prot sa", "route_prot auto"};

enum row_kind { ROW_TIME, ROW_COUNT, ROW_FAILURES, ROW_RARE /* shown only where it is not 0 */ };

struct row {
    char *name;
    enum row_kind kind;
    uint64_t values[MODE_COUNT];
};

struct mode_table {
    GArray *rows;
    guint next; /* the row that the mode being taken has reached */
};

static void clear_row(void *row)
{
    g_free(((struct row *)row)->name);
}

struct mode_table *comparison_new(void)
{
    struct mode_table *comparison = g_new0(struct mode_table, 1);

    comparison->rows = g_array_new(false, false, sizeof(struct row));
    g_array_set_clear_func(comparison->rows, clear_row);
    return comparison;
}

void comparison_free(struct mode_table *comparison)
{
    if (comparison)
        g_array_unref(comparison->rows);
    g_free(comparison);
}

static void put(struct mode_table *comparison, enum compared_mode mode, const char *subject,
                const char *figure, enum row_kind kind, uint64_t value)
{
    if (comparison->next == comparison->rows->len) {
        struct row row = {g_strdup_printf("%s: %s", subject, figure), kind};

        g_array_append_val(comparison->rows, row);
    }
    g_array_index(comparison->rows, struct row, comparison->next++).values[mode] = value;
}

void comparison_take(struct mode_table *comparison, enum compared_mode mode,
                     const struct journal *journal)
{
    const struct sa_stats *sa = fabric_sa_stats(journal->fabric);

    comparison->next = 0;
    for (uint32_t i = 0; i < journal->scenario->label_count; i++) {
        struct workload_totals totals = workload_totals(&journal->labels[i]);
        const char *label = journal->scenario->labels[i].name;

        put(comparison, mode, label, "time", ROW_TIME, totals.span_ns);
        put(comparison, mode, label, "failed", ROW_FAILURES, totals.failed + totals.pending);
        put(comparison, mode, label, "stale", ROW_RARE, totals.stale);
        put(comparison, mode, label, "unverified", ROW_RARE, totals.unverified);
    }
    put(comparison, mode, "SA", "path queries", ROW_COUNT, sa->path_queries);
    put(comparison, mode, "SA", "busy", ROW_TIME, sa->busy_ns);
    put(comparison, mode, "SA", "dropped", ROW_RARE, sa->dropped);
}

static uint64_t largest(const struct row *row)
{
    uint64_t most = 0;

    for (int mode = 0; mode < MODE_COUNT; mode++)
        most = MAX(most, row->values[mode]);
    return most;
}

static bool is_shown(const struct row *row)
{
    return row->kind != ROW_RARE || largest(row);
}

/* Durations are written as in the summary that stands above the table. */
static void print_row(const struct row *row, int name_width, FILE *out)
{
    terminal_print(out, "  %-*s", name_width, row->name);
    for (int mode = 0; mode < MODE_COUNT; mode++) {
        char time[DURATION_TEXT_SIZE];

        fprintf(out, "%*s", COLUMN_WIDTH,
                row->kind == ROW_TIME ? duration_text(row->values[mode], time)
                                      : figure_of_count((double)row->values[mode]).text);
    }
    fputc('\n', out);
}

void comparison_print(const struct mode_table *comparison, FILE *out)
{
    const struct row *rows = &g_array_index(comparison->rows, struct row, 0);
    int name_width = 0;

    for (guint i = 0; i < comparison->rows->len; i++)
        name_width = MAX(name_width, is_shown(&rows[i]) ? (int)strlen(rows[i].name) : 0);
    fprintf(out, "\n  %*s", name_width, "");
    for (int mode = 0; mode < MODE_COUNT; mode++)
        fprintf(out, "%*s", COLUMN_WIDTH, headings[mode]);
    fputc('\n', out);
    for (guint i = 0; i < comparison->rows->len; i++)
        if (is_shown(&rows[i]))
            print_row(&rows[i], name_width, out);
}

void comparison_add_to_page(const struct mode_table *comparison, GString *page)
{
    g_string_append(page, "<table class='comparison'><caption>What the daemon buys: the same "
                          "scenario in each mode, from the hosts' boot</caption>\n<tr><th>");
    for (int mode = 0; mode < MODE_COUNT; mode++)
        g_string_append_printf(page, "<th>%s", headings[mode]);
    for (guint i = 0; i < comparison->rows->len; i++) {
        const struct row *row = &g_array_index(comparison->rows, struct row, i);

        if (!is_shown(row))
            continue;
        html_row(page, row->name);
        for (int mode = 0; mode < MODE_COUNT; mode++)
            html_bar_cell(page, row->kind >= ROW_FAILURES ? "bad" : "load",
                          row->kind == ROW_TIME ? figure_of_ns : figure_of_count, row->values[mode],
                          largest(row));
    }
    g_string_append(page, "</table>\n");
}
