/* Records a run in bounded memory: the SA's load and the answers by slices of time, and faults. */
#include "sim/report/record.h"

#include "sim/report/page.h"

#include <string.h>

static size_t slice_index(struct report *report, uint64_t at_ns)
{
    while ((at_ns - report->origin_ns) / report->slice_ns >= RECORD_SLICES) {
        for (size_t i = 0; i < RECORD_SLICES / 2; i++) {
            report->slices[i] = report->slices[2 * i];
            slice_merge(&report->slices[i], &report->slices[2 * i + 1]);
        }
        memset(&report->slices[RECORD_SLICES / 2], 0, sizeof report->slices / 2);
        report->slice_ns *= 2;
    }
    return (at_ns - report->origin_ns) / report->slice_ns;
}

/* The SA counts a request's cost as it begins, so the work lies ahead of the sample before. */
static void spread_work(struct report *report, uint64_t from_ns, uint64_t busy_ns)
{
    for (uint64_t at_ns = from_ns, end_ns = from_ns + busy_ns; at_ns < end_ns;) {
        size_t index = slice_index(report, at_ns);
        uint64_t until_ns = MIN(end_ns, report->origin_ns + (index + 1) * report->slice_ns);

        report->slices[index].values[MEASURE_SA_BUSY_NS] += until_ns - at_ns;
        at_ns = until_ns;
    }
}

/* Each change at the SA comes just after a packet, so what is found now dates from the last one. */
static void sample(struct report *report)
{
    const struct sa_stats *stats = fabric_sa_stats(report->fabric);
    uint64_t now_ns = fabric_now(report->fabric);

    /* An idle SA is not recorded, so that a long wait for the last line costs no resolution. */
    if (report->seen_ns >= report->origin_ns &&
        (stats->queued || stats->requests != report->seen.requests ||
         stats->busy_ns != report->seen.busy_ns || stats->dropped != report->seen.dropped)) {
        spread_work(report, report->seen_ns, stats->busy_ns - report->seen.busy_ns);

        size_t last = slice_index(report, now_ns), first = slice_index(report, report->seen_ns);
        struct slice queue = {.values = {
                                  [MEASURE_SA_QUEUED] = stats->queued,
                                  [MEASURE_SA_WAIT_NS] = fabric_sa_backlog_ns(report->fabric),
                              }};

        for (size_t i = first; stats->queued && i <= last; i++)
            slice_merge(&report->slices[i], &queue);
        report->slices[last].values[MEASURE_SA_REQUESTS] += stats->requests - report->seen.requests;
        report->slices[last].values[MEASURE_SA_DROPPED] += stats->dropped - report->seen.dropped;
    }
    report->seen = *stats;
    report->seen_ns = now_ns;
}

static void on_packet(void *data, const struct fabric_packet *packet, enum fabric_fate fate,
                      G_GNUC_UNUSED const struct fabric_port *at)
{
    struct report *report = data;
    GArray *incidents = report->incidents;

    report->sent[packet->kind] += fate == FABRIC_SENT;
    report->dropped[packet->kind] += fate > FABRIC_DELIVERED;
    if (packet->kind >= PACKET_PATH_QUERY && packet->kind <= PACKET_SA_RESPONSE)
        sample(report);
    if (packet->kind == PACKET_JOIN_RESPONSE && fate == FABRIC_DELIVERED && incidents->len) {
        struct incident *incident = &g_array_index(incidents, struct incident, incidents->len - 1);

        incident->joins++;
        incident->last_join_ns = report->active_ns = fabric_now(report->fabric);
    }
}

struct report *report_new(const struct journal *journal)
{
    const struct scenario *scenario = journal->scenario;
    struct report *report = g_new0(struct report, 1);

    report->journal = journal;
    report->fabric = journal->fabric;
    report->origin_ns = scenario->statement_count ? scenario->statements[0].at_ns : 0;
    report->active_ns = report->origin_ns;
    report->slice_ns = IBWAY_US;
    report->incidents = g_array_new(false, false, sizeof(struct incident));
    fabric_add_tap(report->fabric, on_packet, report);
    return report;
}

void report_statement(struct report *report, const struct statement *statement)
{
    sample(report);
    if (statement->type >= STATEMENT_EXPECT_OUTCOME &&
        statement->type <= STATEMENT_EXPECT_HOST_COUNTER)
        return;
    report->active_ns = fabric_now(report->fabric);
    if (statement->type != STATEMENT_RESOLVE && statement->type != STATEMENT_CONNECTION)
        incidents_add(report->incidents, statement);
}

static void add_answers(struct report *report, const struct workload *workload)
{
    for (uint64_t i = 0; i < workload->count; i++) {
        const struct request *request = &workload->requests[i];
        uint64_t at_ns = request->issued_ns + request->latency_ns;
        enum measure measure = request->outcome != OUTCOME_OK ? MEASURE_FAILED
                               : request->stale               ? MEASURE_STALE
                               : request->unverified          ? MEASURE_UNVERIFIED
                                                              : MEASURE_SUCCEEDED;

        if (request->outcome == OUTCOME_PENDING)
            continue;
        report->active_ns = MAX(report->active_ns, at_ns);
        report->slices[slice_index(report, at_ns)].values[measure]++;
    }
}

void report_finish(struct report *report, const struct mode_table *comparison, GString *sections)
{
    const struct journal *journal = report->journal;

    sample(report);
    fabric_remove_tap(report->fabric, on_packet, report);
    report->totals = g_new(struct workload_totals, journal->scenario->label_count);
    for (uint32_t i = 0; i < journal->scenario->label_count; i++) {
        report->totals[i] = workload_totals(&journal->labels[i]);
        add_answers(report, &journal->labels[i]);
    }
    slice_index(report, report->active_ns);
    page_add_section(sections, report, comparison);
    g_free(report->totals);
    g_array_unref(report->incidents);
    g_free(report);
}
