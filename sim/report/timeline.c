/* Each row has its name on the left, level with its bar, and its particulars beside the bar. */
#include "sim/report/timeline.h"

#define ROW_HEIGHT 22
#define BAR_HEIGHT 14
#define MAX_NAME_LETTERS 24
#define MAX_DETAIL_LETTERS 44
#define LETTER_WIDTH 6.6 /* a generous average, at the charts' size of type */

struct row {
    const char *name;
    const char *style;
    char *detail;
    uint64_t from_ns;
    uint64_t until_ns;
};

static void clear_row(void *row)
{
    g_free(((struct row *)row)->detail);
}

static gint compare_rows(const void *a, const void *b)
{
    uint64_t x = ((const struct row *)a)->from_ns, y = ((const struct row *)b)->from_ns;

    return (x > y) - (x < y);
}

static void add_incident_rows(GArray *rows, const struct incident *incident)
{
    const struct statement *line = incident->statement;
    struct row row = {line->text, incident->kind == INCIDENT_RECOVERY ? "good" : "bad", NULL,
                      line->at_ns, line->at_ns};

    if (incident->kind == INCIDENT_OUTAGE) {
        row.until_ns = incident->until_ns;
        row.detail =
            row.until_ns == IBWAY_NEVER
                ? g_strdup("to the end")
                : g_strconcat("for ", figure_of_ns((double)(row.until_ns - row.from_ns)).text,
                              NULL);
    }
    /* The margin cuts a long statement short, so it is given whole beside its bar. */
    if (strlen(line->text) > MAX_NAME_LETTERS && strlen(line->text) <= MAX_DETAIL_LETTERS) {
        g_autofree char *span = row.detail;

        row.detail = g_strjoin(", ", line->text, span, NULL);
    }
    g_array_append_val(rows, row);
    if (!incident->joins)
        return;
    row = (struct row){"hosts join again", "good", NULL, line->at_ns, incident->last_join_ns};
    row.detail = g_strdup_printf("%s joins answered in %s", counted(incident->joins).text,
                                 figure_of_ns((double)(row.until_ns - row.from_ns)).text);
    g_array_append_val(rows, row);
}

static GArray *make_rows(const struct report *report)
{
    const struct journal *journal = report->journal;
    GArray *rows = g_array_new(false, false, sizeof(struct row));

    g_array_set_clear_func(rows, clear_row);
    for (guint i = 0; i < report->incidents->len; i++)
        add_incident_rows(rows, &g_array_index(report->incidents, struct incident, i));
    for (uint32_t i = 0; i < journal->scenario->label_count; i++) {
        const struct workload *workload = &journal->labels[i];
        const struct workload_totals *totals = &report->totals[i];

        if (!workload->statement)
            continue;

        struct row row = {journal->scenario->labels[i].name, "load", NULL,
                          workload->statement->at_ns, workload->statement->at_ns + totals->span_ns};

        row.detail = g_strdup_printf("%s of %s ok in %s", counted(totals->ok - totals->stale).text,
                                     counted(workload->count).text,
                                     figure_of_ns((double)totals->span_ns).text);
        g_array_append_val(rows, row);
    }
    g_array_sort(rows, compare_rows);
    return rows;
}

/* A name too long for the margin is cut short there, and is whole where the pointer rests. */
static void draw_name(GString *page, const char *name, int middle)
{
    g_autofree char *whole = g_utf8_make_valid(name, -1);
    bool cut = g_utf8_strlen(whole, -1) > MAX_NAME_LETTERS;
    g_autofree char *shown = cut ? g_utf8_substring(whole, 0, MAX_NAME_LETTERS - 1) : NULL;

    g_string_append(page, "<title>");
    html_text(page, whole);
    g_string_append_printf(page, "</title><text class='end name' x='%d' y='%d'>", CHART_LEFT - 8,
                           middle);
    html_text(page, cut ? shown : whole);
    g_string_append_printf(page, "%s</text>", cut ? "…" : "");
}

static void draw_row(GString *page, const struct time_axis *axis, const struct row *row, int middle)
{
    double from = chart_x(axis, row->from_ns), until = MAX(chart_x(axis, row->until_ns), from + 3);

    g_string_append(page, "<g class='row'>");
    draw_name(page, row->name, middle);
    g_string_append_printf(page,
                           "<path class='grid' d='M%d %dH%d'/>"
                           "<rect class='%s' x='%.1f' y='%d' width='%.1f' height='%d' rx='1.5'/>",
                           CHART_LEFT, middle + ROW_HEIGHT / 2, CHART_RIGHT, row->style, from,
                           middle - BAR_HEIGHT / 2, until - from, BAR_HEIGHT);
    if (row->detail) {
        double room = LETTER_WIDTH * (double)strlen(row->detail) + 12;
        bool inside = until - from >= room, after = !inside && until + room <= CHART_WIDTH;

        g_string_append_printf(page, "<text class='%s' x='%.1f' y='%d'>",
                               inside  ? "inside"
                               : after ? ""
                                       : "end",
                               inside  ? from + 6
                               : after ? until + 6
                                       : from - 6,
                               middle);
        html_text(page, row->detail);
        g_string_append(page, "</text>");
    }
    g_string_append(page, "</g>\n");
}

void timeline_add(GString *page, const struct report *report, const struct time_axis *axis)
{
    g_autoptr(GArray) rows = make_rows(report);
    int shown = (int)MIN(rows->len, TIMELINE_MAX_ROWS), bottom = CHART_TOP + shown * ROW_HEIGHT;

    chart_open(page, "Timeline: requests, faults and recoveries", axis, bottom);
    for (int i = 0; i < shown; i++)
        draw_row(page, axis, &g_array_index(rows, struct row, i),
                 CHART_TOP + i * ROW_HEIGHT + ROW_HEIGHT / 2);
    chart_close(page, axis, bottom);
    if (rows->len <= TIMELINE_MAX_ROWS)
        return;
    g_string_append_printf(page, "<details><summary>%u more</summary><table>",
                           rows->len - TIMELINE_MAX_ROWS);
    for (guint i = TIMELINE_MAX_ROWS; i < rows->len; i++) {
        const struct row *row = &g_array_index(rows, struct row, i);

        html_row(page, row->name);
        g_string_append(page, "<td>");
        html_text(page, row->detail ? row->detail : "");
        g_string_append_printf(page, "<td>+%s",
                               figure_of_ns((double)(row->from_ns - report->origin_ns)).text);
    }
    g_string_append(page, "</table></details>\n");
}
