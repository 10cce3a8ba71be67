/* Leads with how the requests came out. Whether the scenario's expectations held comes second. */
#include "sim/report/story.h"

#include "sim/changes/host_lists.h"
#include "sim/record/rates.h"
#include "sim/report/chart.h"
#include "sim/scenario/grammar.h"

#define MAX_SENTENCES 4
#define MAX_RANKED 4
#define MAX_LIST_LENGTH 100

static void add_headline(GString *page, const struct journal *journal, const uint64_t *total)
{
    uint64_t failed = total[MEASURE_FAILED] + journal->pending, stale = total[MEASURE_STALE];
    uint64_t count = failed + stale + total[MEASURE_SUCCEEDED] + total[MEASURE_UNVERIFIED];
    bool bad = failed || stale || journal->failure_count;

    g_string_append_printf(page, "<h1 class='%s'>", bad ? "failed" : count ? "passed" : "");
    if (!count)
        g_string_append(page, "No request was made");
    else if (count == 1 && !stale)
        g_string_append_printf(page, "The one request %s", failed ? "failed" : "succeeded");
    else if (!failed && !stale)
        g_string_append_printf(page, "All %s requests succeeded", counted(count).text);
    else
        g_string_append_printf(page, "%s of %s requests %s", counted(failed ? failed : stale).text,
                               counted(count).text, failed ? "failed" : "got a stale answer");
    if (failed && stale)
        g_string_append_printf(page, ", and %s got a stale answer", counted(stale).text);
    if (!failed && !stale && journal->failure_count)
        g_string_append(page, ", but a check failed");
    g_string_append(page, "</h1>\n");
}

static void add_label_sentence(GString *page, const struct report *report, uint32_t index)
{
    const struct workload *workload = &report->journal->labels[index];
    const struct workload_totals *totals = &report->totals[index];
    uint32_t hosts = workload->statement->hosts.count;

    g_string_append(page, "<strong>");
    html_text(page, report->journal->scenario->labels[index].name);
    g_string_append_printf(page, "</strong> took %s for %s request%s from %s host%s",
                           figure_of_ns((double)totals->span_ns).text,
                           counted(workload->count).text, workload->count == 1 ? "" : "s",
                           counted(hosts).text, hosts == 1 ? "" : "s");
    if (totals->failed)
        g_string_append_printf(page, ", and %s failed", counted(totals->failed).text);
    g_string_append(page, ".<br>");
}

static void add_outage_sentence(GString *page, const struct report *report,
                                const struct incident *outage)
{
    uint64_t from_ns = outage->statement->at_ns;

    g_string_append(page, "<strong>");
    html_text(page, outage->statement->text);
    g_string_append_printf(
        page, "</strong> came at %s%s and lasted %s.<br>", from_ns > report->origin_ns ? "+" : "",
        figure_of_ns((double)(from_ns - report->origin_ns)).text,
        outage->until_ns == IBWAY_NEVER ? "to the end"
                                        : figure_of_ns((double)(outage->until_ns - from_ns)).text);
}

static void add_sentences(GString *page, const struct report *report)
{
    const struct journal *journal = report->journal;

    g_string_append(page, "<p class='story'>");
    for (uint32_t i = 0; i < MIN(journal->scenario->label_count, MAX_SENTENCES); i++)
        if (journal->labels[i].count)
            add_label_sentence(page, report, i);
    for (guint i = 0, told = 0; i < report->incidents->len && told < MAX_SENTENCES; i++) {
        const struct incident *incident = &g_array_index(report->incidents, struct incident, i);

        if (incident->kind == INCIDENT_OUTAGE) {
            add_outage_sentence(page, report, incident);
            told++;
        }
    }
    g_string_append(page, "</p>\n");
}

static void add_particulars(GString *page, const struct report *report)
{
    const struct journal *journal = report->journal;
    const struct scenario *scenario = journal->scenario;
    const struct topology *topology = scenario->topology;
    g_autofree char *name = g_path_get_basename(scenario->name);

    g_string_append(page, "<p>");
    html_text(page, name);
    g_string_append_printf(page, ": %s hosts (", counted(topology->host_count).text);
    html_text(page, topology->hosts[0].name);
    g_string_append(page, " to ");
    html_text(page, topology->hosts[topology->host_count - 1].name);
    g_string_append_printf(page,
                           "), %s switches, seed %" G_GUINT64_FORMAT
                           ". Times are virtual, from the "
                           "first statement at %s. Failed expectations and checks: %s.</p>\n<ul>",
                           counted(topology->switches->len).text, scenario->seed,
                           figure_of_ns((double)report->origin_ns).text,
                           journal->failure_count ? counted(journal->failure_count).text : "none");
    for (guint i = 0; i < journal->failures->len; i++) {
        const struct failure *failure = &g_array_index(journal->failures, struct failure, i);

        g_string_append_printf(page, "<li>Line %u: ", failure->line);
        html_text(page, failure->message);
        g_string_append(page, "</li>\n");
    }
    g_string_append(page, "</ul>");
}

void story_add_lead(GString *page, const struct report *report, const struct slice *total)
{
    static const struct {
        const char *name;
        enum measure measure;
        figure_format *format;
        const char *style; /* where it is not 0 */
    } figures[] = {
        {"Requests ok", MEASURE_SUCCEEDED, figure_of_count, ""},
        {"Of them unverified", MEASURE_UNVERIFIED, figure_of_count, "doubted"},
        {"Stale", MEASURE_STALE, figure_of_count, "failed"},
        {"Failed", MEASURE_FAILED, figure_of_count, "failed"},
        {"SA requests", MEASURE_SA_REQUESTS, figure_of_count, ""},
        {"SA busy", MEASURE_SA_BUSY_NS, figure_of_ns, ""},
        {"Longest SA wait", MEASURE_SA_WAIT_NS, figure_of_ns, ""},
        {"Dropped by the SA", MEASURE_SA_DROPPED, figure_of_count, "failed"},
    };

    add_headline(page, report->journal, total->values);
    add_sentences(page, report);
    add_particulars(page, report);
    g_string_append(page, "<dl>");
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
        uint64_t value = total->values[figures[i].measure];

        /* As in `expect` lines, an unverified answer that is true is ok. */
        if (figures[i].measure == MEASURE_SUCCEEDED)
            value += total->values[MEASURE_UNVERIFIED];

        g_string_append_printf(page, "<div><dt>%s</dt><dd class='%s'>%s</dd></div>",
                               figures[i].name, value ? figures[i].style : "",
                               figures[i].format((double)value).text);
    }
    g_string_append(page, "</dl>\n");
}

/* How often one cause, or one host, came up. */
struct tally {
    const char *name;
    uint64_t count;
};

static gint compare_tallies(const void *a, const void *b)
{
    const struct tally *x = *(struct tally *const *)a, *y = *(struct tally *const *)b;

    return x->count != y->count ? (x->count < y->count) - (x->count > y->count)
                                : strverscmp(x->name, y->name);
}

static void count_under(GHashTable *tallies, const char *name)
{
    struct tally *tally = g_hash_table_lookup(tallies, name);

    if (!tally) {
        char *own = g_strdup(name);

        tally = g_memdup2(&(struct tally){own}, sizeof *tally);
        g_hash_table_insert(tallies, own, tally);
    }
    tally->count++;
}

/* Adds the row of the tally at `first`, and of those with its count if `folds`. Returns how many.
 */
static guint add_rank(GString *page, const GPtrArray *ranked, guint first, bool folds)
{
    struct tally *const *tallies = (struct tally *const *)ranked->pdata;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    guint next = first;

    do
        g_ptr_array_add(names, (void *)tallies[next++]->name);
    while (folds && next < ranked->len && tallies[next]->count == tallies[first]->count);

    g_autofree char *list = host_list_of_names(names);
    g_autofree char *shown =
        names->len > 1 && strlen(list) > MAX_LIST_LENGTH
            ? g_strdup_printf("%.*s… (%s)", MAX_LIST_LENGTH, list, counted(names->len).text)
            : NULL;

    html_row(page, shown ? shown : list);
    html_bar_cell(page, "bad", figure_of_count, tallies[first]->count, tallies[0]->count);
    g_string_append(page, names->len > 1 ? " each" : "");
    return names->len;
}

/* Where there are more names than `most` rows, those with one count share a row. */
static void add_ranking(GString *page, const char *title, GHashTable *tallies, guint most)
{
    g_autoptr(GPtrArray) ranked = g_ptr_array_new();
    GHashTableIter walk;
    uint64_t rest = 0;
    guint shown = 0;

    g_hash_table_iter_init(&walk, tallies);
    for (void *tally; g_hash_table_iter_next(&walk, NULL, &tally);)
        g_ptr_array_add(ranked, tally);
    g_ptr_array_sort(ranked, compare_tallies);
    g_string_append_printf(page, "<table><caption>%s</caption>\n", title);
    for (guint row = 0; row < most && shown < ranked->len; row++)
        shown += add_rank(page, ranked, shown, ranked->len > most);
    for (guint i = shown; i < ranked->len; i++)
        rest += ((const struct tally *)ranked->pdata[i])->count;
    if (rest)
        g_string_append_printf(page, "\n<tr><td>%s more<td>%s", counted(ranked->len - shown).text,
                               counted(rest).text);
    g_string_append(page, "</table>\n");
}

static const char *cause_of(const struct request *request)
{
    if (request->outcome == OUTCOME_OK)
        return "the answer was stale";
    if (request->cause)
        return ibway_cause_info(request->cause)->reason;
    return request->outcome == OUTCOME_NOTCONN    ? "the host had no daemon to ask"
           : request->outcome == OUTCOME_REJECTED ? "the peer rejected the connection"
           : request->outcome == OUTCOME_PENDING  ? "no answer ever came"
           : request->outcome == OUTCOME_TIMEOUT  ? "the connection timed out"
                                                  : outcome_words[request->outcome];
}

void story_add_failures(GString *page, const struct journal *journal)
{
    enum { BY_CAUSE, BY_SOURCE, BY_TARGET, RANKINGS };
    static const char *const titles[] = {"Failures by cause", "By the host that asked",
                                         "By the host asked for"};
    GHashTable *tallies[RANKINGS];
    char text[IBWAY_ADDR_TEXT_SIZE];

    for (int by = 0; by < RANKINGS; by++)
        tallies[by] = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (uint32_t label = 0; label < journal->scenario->label_count; label++) {
        for (uint64_t i = 0; i < journal->labels[label].count; i++) {
            const struct request *request = &journal->labels[label].requests[i];

            if (request->outcome == OUTCOME_OK && !request->stale)
                continue;
            count_under(tallies[BY_CAUSE], cause_of(request));
            count_under(tallies[BY_SOURCE], fabric_host(journal->fabric, request->source)->name);
            count_under(tallies[BY_TARGET], request_target_text(journal, request, text));
        }
    }
    g_string_append(page, "<div class='failures'>");
    for (int by = 0; by < RANKINGS; by++) {
        if (g_hash_table_size(tallies[by]))
            add_ranking(page, titles[by], tallies[by], by == BY_CAUSE ? G_MAXUINT : MAX_RANKED);
        g_hash_table_unref(tallies[by]);
    }
    g_string_append(page, "</div>\n");
}

void story_add_rates(GString *page, const struct journal *journal)
{
    const struct scenario *scenario = journal->scenario;
    struct rates all = rates_of(journal->labels, scenario->label_count);

    if (all.count < 2)
        return;
    g_string_append(page, "<table class='rates'><caption>Paths by their rate</caption>\n"
                          "<tr><th>label");
    for (size_t i = 0; i < all.count; i++)
        g_string_append_printf(page, "<th>%g Gb/s", all.tallies[i].mbps / 1e3);
    for (uint32_t label = 0; label < scenario->label_count; label++) {
        struct rates own = rates_of(&journal->labels[label], 1);

        html_row(page, scenario->labels[label].name);
        for (size_t i = 0, next = 0; i < all.count; i++) {
            bool has = next < own.count && own.tallies[next].mbps == all.tallies[i].mbps;

            html_bar_cell(page, "load", figure_of_count, has ? own.tallies[next++].paths : 0,
                          journal->labels[label].count);
        }
    }
    g_string_append(page, "</table>\n");
}

static void add_lines(GString *page, const struct scenario *scenario, const char *name,
                      bool of_options, const char *otherwise)
{
    const char *separator = "";

    g_string_append_printf(page, "\n<tr><td>%s<td>", name);
    for (size_t i = 0; i < scenario->header_count; i++) {
        if ((scenario->header[i].type == STATEMENT_SET) != of_options)
            continue;
        g_string_append(page, separator);
        html_text(page, scenario->header[i].text);
        separator = "<br>";
    }
    g_string_append(page, *separator ? "" : otherwise);
}

void story_add_settings(GString *page, const struct journal *journal)
{
    static const char *const protocols[] = {
        [IBWAY_ROUTE_SA] = "sa", [IBWAY_ROUTE_ACM] = "acm", [IBWAY_ROUTE_AUTO] = "auto"};
    const struct ibway_resolver_options *first = &scenario_options(journal->scenario, 0)->resolver;
    const struct sa_costs *costs = fabric_sa_costs(journal->fabric);

    g_string_append(page, "<table class='settings'><caption>Options and settings</caption>");
    add_lines(page, journal->scenario, "Options that were set", true,
              "None: all have their defaults");
    g_string_append_printf(
        page,
        "\n<tr><td>The first host began with<td>route_prot %s, timeout %d, "
        "retries %d, bulk_fetch %s, verify_interval %d"
        "\n<tr><td>The SA's costs at the end<td>%s a query, %s a record, %s a "
        "segment; it drops what has waited %s",
        protocols[first->route_prot], first->timeout_ms, first->retries,
        first->bulk_fetch ? "yes" : "no", first->verify_interval_s,
        figure_of_ns((double)costs->query_ns).text, figure_of_ns((double)costs->record_ns).text,
        figure_of_ns((double)costs->segment_ns).text, figure_of_ns((double)costs->queue_ns).text);
    add_lines(page, journal->scenario, "Other header lines", false, "None");
    g_string_append(page, "</table>\n");
}
