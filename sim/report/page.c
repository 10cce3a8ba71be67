/* Lays out the report: what happened, then its course over time, then the details. */
#include "sim/report/page.h"

#include "sim/input.h"
#include "sim/report/story.h"
#include "sim/report/timeline.h"

#include <errno.h>
#include <stdio.h>

#define MAX_COLUMNS 200

static const char head[] =
    "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
    "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
    "<meta http-equiv='Content-Security-Policy' "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<title>ibway-sim report</title>\n<style>\n"
    ":root{--ink:#1c2430;--soft:#5b6675;--rule:#d9dee5;--paper:#fff;--load:#2f6fb5;"
    "--good:#1b8a6b;--bad:#c8401a;--doubt:#b07a00}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e4e8ee;--soft:#9aa5b4;--rule:#343c48;"
    "--paper:#14181e;--load:#6aa6e8;--good:#46c3a0;--bad:#f58558;--doubt:#e3b341}}\n"
    "body{font:15px/1.45 system-ui,sans-serif;color:var(--ink);background:var(--paper);"
    "max-width:1000px;margin:24px auto;padding:0 16px;overflow-wrap:anywhere}\n"
    "section+section{margin-top:56px}h1{font-size:26px;margin:0}p{margin:4px "
    "0;color:var(--soft);font-size:13px}.story{color:var(--ink);font-size:16px}\n"
    ".passed{color:var(--good)}.failed,li{color:var(--bad)}.doubted{color:var(--doubt)}ul:empty{"
    "display:none}\n"
    "dl{display:flex;flex-wrap:wrap;gap:8px 36px;margin:12px 0}dt{color:var(--soft);font-size:13px}"
    "dd{margin:0;font-size:22px}\n"
    "figure,table{margin:12px 0;width:100%}figcaption,caption{font-weight:600;text-align:left}\n"
    "table{border-collapse:collapse;font-variant-numeric:tabular-nums}"
    "th{color:var(--soft);font-weight:400}"
    "td,th{text-align:right;padding:3px 0 3px 12px;border-bottom:1px solid var(--rule)}"
    "td:first-child,th:first-child{text-align:left;padding-left:0}\n"
    ".bar{background:linear-gradient(to left,var(--bar) var(--part),#0000 0) no-repeat "
    "100% 100%/calc(100% - 24px) 4px}\n"
    ".comparison,.rates,.failures table{table-layout:fixed}.settings "
    "td{text-align:left;vertical-align:top}"
    ".settings td:first-child{width:220px;color:var(--soft)}\n"
    ".failures{display:grid;grid-template-columns:repeat(3,1fr);gap:0 28px;align-items:start}"
    ".failures table{margin:0}.failures td+td{width:90px}"
    "@media(max-width:700px){.failures{display:block}}\n"
    "svg{display:block}text{font-size:12px;fill:var(--soft);dominant-baseline:central}"
    ".name{fill:var(--ink)}.inside{fill:var(--paper)}"
    ".middle{text-anchor:middle}"
    ".end{text-anchor:end}.axis{stroke:var(--soft)}.grid{stroke:var(--rule)}"
    ".mark{stroke:var(--bad);stroke-dasharray:3 3}.outage{fill:var(--bad);opacity:.11}\n"
    ".load{fill:var(--load)}.good{fill:var(--good)}.bad{fill:var(--bad)}.doubt{fill:var(--doubt)}\n"
    "</style></head><body>\n";

/* The recorded slices up to the last activity, merged into as many columns as can be seen. */
struct view {
    struct time_axis axis;
    struct slice columns[MAX_COLUMNS];
    struct slice total;
};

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
    for (guint i = 0; i < report->incidents->len && marks->len < TIMELINE_MAX_ROWS; i++) {
        const struct incident *incident = &g_array_index(report->incidents, struct incident, i);
        uint64_t at_ns = incident->statement->at_ns;
        struct mark mark = {at_ns, incident->kind == INCIDENT_OUTAGE ? incident->until_ns : at_ns};

        if (incident->kind != INCIDENT_RECOVERY)
            g_array_append_val(marks, mark);
    }
}

static void add_load(GString *page, const struct view *view)
{
    double values[MEASURE_COUNT][MAX_COLUMNS];
    double column_ns = (double)view->axis.column_ns;
    const struct series answers[] = {{"verified", "good", values[MEASURE_SUCCEEDED]},
                                     {"unverified", "doubt", values[MEASURE_UNVERIFIED]}};
    const struct series failures[] = {{"failed", "bad", values[MEASURE_FAILED]},
                                      {"stale", "doubt", values[MEASURE_STALE]}};

    for (size_t i = 0; i < view->axis.columns; i++) {
        for (int measure = 0; measure < MEASURE_COUNT; measure++)
            values[measure][i] = (double)view->columns[i].values[measure];
        values[MEASURE_SA_BUSY_NS][i] *= 100 / column_ns;
        for (int measure = MEASURE_SUCCEEDED; measure <= MEASURE_FAILED; measure++)
            values[measure][i] *= IBWAY_SECOND / column_ns;
    }
    chart_over_time(page, "Answers a second", &view->axis, answers, G_N_ELEMENTS(answers),
                    figure_of_count, 0);
    /* They have a scale of their own, since a few failures vanish beside many answers. */
    if (view->total.values[MEASURE_FAILED] || view->total.values[MEASURE_STALE])
        chart_over_time(page, "Failures a second", &view->axis, failures, G_N_ELEMENTS(failures),
                        figure_of_count, 0);
    chart_over_time(page, "SA load: time spent answering", &view->axis,
                    &(struct series){"", "load", values[MEASURE_SA_BUSY_NS]}, 1, figure_of_percent,
                    100);
    chart_over_time(page, "SA queue: requests waiting", &view->axis,
                    &(struct series){"", "load", values[MEASURE_SA_QUEUED]}, 1, figure_of_count, 0);
}

static void add_labels(GString *page, const struct report *report)
{
    const struct scenario *scenario = report->journal->scenario;

    g_string_append(page, "<table class='latency'><caption>Requests and their latency</caption>\n"
                          "<tr><th>label<th>ok<th>unverified<th>stale<th>failed"
                          "<th>p50<th>p90<th>p99<th>p99.9<th>max<th>first to last");
    for (uint32_t label = 0; label < scenario->label_count; label++) {
        const struct workload_totals *totals = &report->totals[label];
        const uint64_t counts[] = {totals->ok - totals->stale, totals->unverified, totals->stale,
                                   totals->failed};
        const uint64_t times[] = {totals->p50_ns,  totals->p90_ns, totals->p99_ns,
                                  totals->p999_ns, totals->max_ns, totals->span_ns};

        html_row(page, scenario->labels[label].name);
        for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
            g_string_append_printf(page, "<td>%s", counted(counts[i]).text);
        for (size_t i = 0; i < G_N_ELEMENTS(times); i++)
            g_string_append_printf(page, "<td>%s", figure_of_ns((double)times[i]).text);
    }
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

void page_add_section(GString *page, const struct report *report,
                      const struct mode_table *comparison)
{
    g_autoptr(GArray) marks = g_array_new(false, false, sizeof(struct mark));
    struct view view = {0};

    make_view(report, &view, marks);
    g_string_append(page, "<section>\n");
    story_add_lead(page, report, &view.total);
    if (comparison)
        comparison_add_to_page(comparison, page);
    story_add_failures(page, report->journal);
    story_add_rates(page, report->journal);
    timeline_add(page, report, &view.axis);
    add_load(page, &view);
    add_labels(page, report);
    story_add_settings(page, report->journal);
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
