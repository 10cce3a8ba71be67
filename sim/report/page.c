/* Lays out the report: a run's verdict, its timeline, the SA's load, and latencies. */
#include "sim/input.h"
#include "sim/report/chart.h"
#include "sim/report/record.h"
#include "sim/scenario/grammar.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define MAX_COLUMNS 200
#define MAX_LANES 24
#define LANE_HEIGHT 20

static const char head[] =
    "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
    "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
    "<meta http-equiv='Content-Security-Policy' "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<title>ibway-sim report</title>\n<style>\n"
    ":root{--ink:#1c2430;--soft:#5b6675;--rule:#d9dee5;--paper:#fff;--load:#2f6fb5;"
    "--good:#1b8a6b;--bad:#d1491c}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e4e8ee;--soft:#9aa5b4;--rule:#343c48;"
    "--paper:#14181e;--load:#6aa6e8;--good:#46c3a0;--bad:#f58558}}\n"
    "body{font:15px/1.45 system-ui,sans-serif;color:var(--ink);background:var(--paper);"
    "max-width:1000px;margin:24px auto;padding:0 16px;overflow-wrap:anywhere}\n"
    "section+section{margin-top:56px}h1{font-size:22px;margin:0}p{margin:2px 0;color:var(--soft)}\n"
    ".passed{color:var(--good)}.failed,li{color:var(--bad)}\n"
    "dl{display:flex;flex-wrap:wrap;gap:8px 36px;margin:16px 0}dt{color:var(--soft);font-size:13px}"
    "dd{margin:0;font-size:22px}\n"
    "figure,table{margin:14px 0;width:100%}figcaption,caption{font-weight:600;text-align:left}\n"
    "table{border-collapse:collapse;font-variant-numeric:tabular-nums}"
    "th{color:var(--soft);font-weight:400}"
    "td,th{text-align:right;padding:3px 0 3px 12px;border-bottom:1px solid var(--rule)}"
    "td:first-child,th:first-child{text-align:left;padding-left:0}\n"
    "svg{display:block}text{font-size:12px;fill:var(--soft)}.middle{text-anchor:middle}"
    ".end{text-anchor:end}.axis{stroke:var(--soft)}.grid{stroke:var(--rule)}"
    ".mark{stroke:var(--bad);stroke-dasharray:3 3}\n"
    ".load{fill:var(--load)}.good{fill:var(--good)}.bad{fill:var(--bad)}\n"
    "</style></head><body>\n";

static const struct {
    const char *name;
    unsigned per_mille;
} percentiles[] = {{"p50", 500}, {"p90", 900}, {"p99", 990}, {"p99.9", 999}, {"max", 1000}};

/* The recorded slices up to the last activity, merged into as many columns as can be seen. */
struct view {
    struct time_axis axis;
    struct slice columns[MAX_COLUMNS];
    struct slice total;
};

static bool is_recovery(const struct statement *statement)
{
    static const char *const verbs[] = {"port up", "sa up", "daemon start", NULL};
    const char *verb = statement->form->verb;

    return g_strv_contains(verbs, verb) || (strcmp(verb, "loss") == 0 && !statement->fault.choice);
}

static void make_view(const struct report *report, struct view *view, GArray *marks)
{
    size_t used = (report->active_ns - report->origin_ns) / report->slice_ns * 21 / 20 + 1;
    size_t each = (used + MAX_COLUMNS - 1) / MAX_COLUMNS;

    view->axis = (struct time_axis){report->origin_ns, report->slice_ns * each,
                                    (used + each - 1) / each, marks};
    for (size_t i = 0; i < MIN(view->axis.columns * each, RECORD_SLICES); i++) {
        slice_merge(&view->columns[i / each], &report->slices[i]);
        slice_merge(&view->total, &report->slices[i]);
    }
    for (guint i = 0; i < report->incidents->len && marks->len < MAX_LANES; i++) {
        const struct statement *line =
            g_array_index(report->incidents, struct incident, i).statement;

        if (!is_recovery(line))
            g_array_append_val(marks, line->at_ns);
    }
}

static void add_figure(GString *page, const char *name, struct figure figure)
{
    g_string_append_printf(page, "<div><dt>%s</dt><dd>%s</dd></div>", name, figure.text);
}

static void add_heading(GString *page, const struct report *report, const struct view *view)
{
    const struct scenario *scenario = report->scenario;
    const struct topology *topology = scenario->topology;
    const uint64_t *total = view->total.values;
    const char *verdict = report->failure_count ? "failed" : "passed";
    g_autofree char *name = g_path_get_basename(scenario->name);

    g_string_append(page, "<h1>");
    html_text(page, name);
    g_string_append_printf(page, " <span class='%s'>%s</span></h1>\n<p>%s hosts (", verdict,
                           verdict, figure_of_count(topology->host_count).text);
    html_text(page, topology->hosts[0].name);
    g_string_append(page, " to ");
    html_text(page, topology->hosts[topology->host_count - 1].name);
    g_string_append_printf(
        page,
        "), %s switches, seed %" G_GUINT64_FORMAT
        ". Times are virtual, and count from the first statement, at %s.</p>\n<ul>",
        figure_of_count(topology->switches->len).text, scenario->seed,
        figure_of_ns((double)report->origin_ns).text);
    for (guint i = 0; i < report->failures->len; i++) {
        g_string_append(page, "<li>");
        html_text(page, report->failures->pdata[i]);
        g_string_append(page, "</li>\n");
    }
    g_string_append(page, "</ul><dl>");
    add_figure(page, "Requests ok", figure_of_count((double)total[MEASURE_SUCCEEDED]));
    add_figure(page, "Failed or stale", figure_of_count((double)total[MEASURE_FAILED]));
    add_figure(page, "SA requests", figure_of_count((double)total[MEASURE_SA_REQUESTS]));
    add_figure(page, "SA busy", figure_of_ns((double)total[MEASURE_SA_BUSY_NS]));
    add_figure(page, "Longest SA wait", figure_of_ns((double)total[MEASURE_SA_WAIT_NS]));
    add_figure(page, "Dropped by the SA", figure_of_count((double)total[MEASURE_SA_DROPPED]));
    g_string_append(page, "</dl>\n");
}

struct lane {
    const char *kind;
    const char *style;
    char *text;
    uint64_t from_ns;
    uint64_t until_ns;
};

static void clear_lane(void *lane)
{
    g_free(((struct lane *)lane)->text);
}

static gint compare_lanes(const void *a, const void *b)
{
    uint64_t x = ((const struct lane *)a)->from_ns, y = ((const struct lane *)b)->from_ns;

    return (x > y) - (x < y);
}

static GArray *make_lanes(const struct report *report)
{
    GArray *lanes = g_array_new(false, false, sizeof(struct lane));

    g_array_set_clear_func(lanes, clear_lane);
    for (guint i = 0; i < report->incidents->len; i++) {
        const struct incident *incident = &g_array_index(report->incidents, struct incident, i);
        const struct statement *line = incident->statement;
        bool mends = is_recovery(line);
        struct lane lane = {mends ? "recovery" : "fault", mends ? "good" : "bad",
                            g_strdup(line->text), line->at_ns, line->at_ns};

        g_array_append_val(lanes, lane);
        if (!incident->joins)
            continue;
        lane = (struct lane){"recovery", "good", NULL, line->at_ns, incident->last_join_ns};
        lane.text =
            g_strdup_printf("%s joins answered", figure_of_count((double)incident->joins).text);
        g_array_append_val(lanes, lane);
    }
    for (uint32_t i = 0; i < report->scenario->label_count; i++) {
        const struct label_record *record = &report->labels[i];
        struct lane lane = {"requests", "load", NULL, record->started_ns, record->ended_ns};

        if (!record->started)
            continue;
        lane.text =
            g_strdup_printf("%s: %s of %s ok", report->scenario->labels[i].name,
                            figure_of_count((double)record->outcomes[REQUEST_OK]).text,
                            figure_of_count((double)report->scenario->labels[i].requests).text);
        g_array_append_val(lanes, lane);
    }
    g_array_sort(lanes, compare_lanes);
    return lanes;
}

/* Each lane has its words above its bar, running towards the wider side. */
static void add_lane(GString *page, const struct time_axis *axis, const struct lane *lane, int y)
{
    double from = chart_x(axis, lane->from_ns), until = chart_x(axis, lane->until_ns);
    bool leftwards = from > (CHART_LEFT + CHART_RIGHT) / 2.0;

    g_string_append_printf(page,
                           "<text class='end' x='%d' y='%d'>%s</text>"
                           "<rect class='%s' x='%.1f' y='%d' width='%.1f' height='5'/>"
                           "<text class='%s' x='%.1f' y='%d'>",
                           CHART_LEFT - 8, y + 14, lane->kind, lane->style, from - 2, y + 14,
                           until - from + 4, leftwards ? "end" : "", from + (leftwards ? -5 : 5),
                           y + 11);
    html_text(page, lane->text);
    if (lane->until_ns > lane->from_ns)
        g_string_append_printf(page, " in %s",
                               figure_of_ns((double)(lane->until_ns - lane->from_ns)).text);
    g_string_append(page, "</text>\n");
}

static void add_timeline(GString *page, const struct report *report, const struct view *view)
{
    g_autoptr(GArray) lanes = make_lanes(report);
    int shown = (int)MIN(lanes->len, MAX_LANES), bottom = CHART_TOP + shown * LANE_HEIGHT + 6;

    chart_open(page, "Timeline: requests, faults and recoveries", bottom);
    chart_time_axis(page, &view->axis, bottom);
    for (int i = 0; i < shown; i++)
        add_lane(page, &view->axis, &g_array_index(lanes, struct lane, i),
                 CHART_TOP + i * LANE_HEIGHT);
    chart_close(page);
    if (lanes->len <= MAX_LANES)
        return;
    g_string_append_printf(page, "<details><summary>%u more</summary><table>",
                           lanes->len - MAX_LANES);
    for (guint i = MAX_LANES; i < lanes->len; i++) {
        const struct lane *lane = &g_array_index(lanes, struct lane, i);

        g_string_append(page, "<tr><td>");
        html_text(page, lane->text);
        g_string_append_printf(page, "<td>%s<td>+%s\n", lane->kind,
                               figure_of_ns((double)(lane->from_ns - report->origin_ns)).text);
    }
    g_string_append(page, "</table></details>\n");
}

static void add_load(GString *page, const struct view *view)
{
    double values[MEASURE_COUNT][MAX_COLUMNS];
    double column_ns = (double)view->axis.column_ns;
    const struct series answers[] = {{"ok", "good", values[MEASURE_SUCCEEDED]},
                                     {"failed or stale", "bad", values[MEASURE_FAILED]}};

    for (size_t i = 0; i < view->axis.columns; i++) {
        for (int measure = 0; measure < MEASURE_COUNT; measure++)
            values[measure][i] = (double)view->columns[i].values[measure];
        values[MEASURE_SA_BUSY_NS][i] *= 100 / column_ns;
        values[MEASURE_SUCCEEDED][i] *= IBWAY_SECOND / column_ns;
        values[MEASURE_FAILED][i] *= IBWAY_SECOND / column_ns;
    }
    chart_over_time(page, "SA load: time spent answering", &view->axis,
                    &(struct series){"", "load", values[MEASURE_SA_BUSY_NS]}, 1, figure_of_percent,
                    100);
    chart_over_time(page, "SA queue: requests waiting", &view->axis,
                    &(struct series){"", "load", values[MEASURE_SA_QUEUED]}, 1, figure_of_count, 0);
    chart_over_time(page, "Requests completed, a second", &view->axis, answers,
                    G_N_ELEMENTS(answers), figure_of_count, 0);
}

static gint compare_latencies(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void add_latency_row(GString *page, const struct label *label, struct label_record *record)
{
    GArray *latencies = record->latencies;

    g_array_sort(latencies, compare_latencies);
    g_string_append(page, "<tr><td>");
    html_text(page, label->name);
    for (size_t i = 0; i < G_N_ELEMENTS(record->outcomes); i++)
        g_string_append_printf(page, "<td>%s", figure_of_count((double)record->outcomes[i]).text);
    for (size_t i = 0; i < G_N_ELEMENTS(percentiles); i++) {
        uint64_t rank = ((uint64_t)latencies->len * percentiles[i].per_mille + 999) / 1000;

        g_string_append_printf(
            page, "<td>%s",
            rank ? figure_of_ns((double)g_array_index(latencies, uint64_t, rank - 1)).text : "");
    }
    g_string_append_c(page, '\n');
}

static void add_latencies(GString *page, struct report *report)
{
    g_string_append(page, "<table class='latency'><caption>Latency percentiles</caption>\n"
                          "<tr><th>label<th>ok<th>stale<th>failed");
    for (size_t i = 0; i < G_N_ELEMENTS(percentiles); i++)
        g_string_append_printf(page, "<th>%s", percentiles[i].name);
    for (uint32_t i = 0; i < report->scenario->label_count; i++)
        add_latency_row(page, &report->scenario->labels[i], &report->labels[i]);
    g_string_append(page, "</table>\n");
}

static void add_packets(GString *page, const struct report *report)
{
    g_string_append(page,
                    "<table class='packets'><caption>Packets, from the hosts' boot</caption>\n"
                    "<tr><th>kind<th>sent<th>not delivered\n");
    for (int kind = 0; kind < PACKET_KIND_COUNT; kind++)
        if (report->sent[kind])
            g_string_append_printf(page, "<tr><td>%s<td>%s<td>%s\n", packet_kind_name(kind),
                                   figure_of_count((double)report->sent[kind]).text,
                                   figure_of_count((double)report->dropped[kind]).text);
    g_string_append(page, "</table>\n");
}

void page_add_section(GString *page, struct report *report)
{
    g_autoptr(GArray) marks = g_array_new(false, false, sizeof(uint64_t));
    struct view view = {0};

    make_view(report, &view, marks);
    g_string_append(page, "<section>\n");
    add_heading(page, report, &view);
    add_timeline(page, report, &view);
    add_load(page, &view);
    add_latencies(page, report);
    add_packets(page, report);
    g_string_append(page, "</section>\n");
}

bool report_save(const GString *sections, const char *path, GError **error)
{
    FILE *file = fopen(path, "we");
    bool written = file && fprintf(file, "%s%s</body></html>\n", head, sections->str) > 0;

    if (file && fclose(file) == 0 && written)
        return true;
    return input_fail(error, "%s: cannot write the file: %s", path, g_strerror(errno));
}
