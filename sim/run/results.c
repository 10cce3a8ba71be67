/* A finished run, as JSON for scripts and as a summary for people. */
#include "sim/run/results.h"

#include "sim/record/rates.h"
#include "sim/terminal.h"

#include <inttypes.h>
#include <jansson.h>

enum { MOST_LISTED_RESULTS = 64 };

static void put_number(json_t *object, const char *key, uint64_t value)
{
    json_object_set_new(object, key, json_integer((json_int_t)value));
}

/* Names come from users' files, which need not be UTF-8. */
static void put_text(json_t *object, const char *key, const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);

    json_object_set_new(object, key, json_string(valid));
}

static json_t *result_json(const struct run *run, const struct request *request)
{
    json_t *result = json_object();
    char text[IBWAY_ADDR_TEXT_SIZE];

    put_text(result, "source", fabric_host(run->fabric, request->source)->name);
    put_text(result, "target", request_target_text(&run->journal, request, text));
    put_text(result, "status", outcome_words[request->outcome]);
    put_number(result, "ns", request->latency_ns);
    if (request->cause)
        put_text(result, "cause", ibway_cause_info(request->cause)->name);
    if (request->outcome != OUTCOME_OK)
        return result;

    for (unsigned key = 0; key < PATH_KEY_COUNT; key++)
        put_number(result, path_key_words[key], request->path[key]);
    put_text(result, "dgid", ibway_gid_format(&request->dgid, text));
    json_object_set_new(result, "stale", json_boolean(request->stale));
    json_object_set_new(result, "unverified", json_boolean(request->unverified));
    return result;
}

static json_t *rates_json(const struct workload *workload)
{
    struct rates rates = rates_of(workload, 1);
    json_t *object = json_object();

    for (size_t i = 0; i < rates.count; i++) {
        g_autofree char *mbps = g_strdup_printf("%u", rates.tallies[i].mbps);

        put_number(object, mbps, rates.tallies[i].paths);
    }
    return object;
}

static json_t *label_json(const struct run *run, const struct workload *workload)
{
    struct workload_totals totals = workload_totals(workload);
    json_t *label = json_object();

    put_number(label, "count", workload->count);
    put_number(label, "ok", totals.ok);
    put_number(label, "failed", totals.failed);
    put_number(label, "pending", totals.pending);
    put_number(label, "stale", totals.stale);
    put_number(label, "unverified", totals.unverified);
    put_number(label, "p50_ns", totals.p50_ns);
    put_number(label, "p99_ns", totals.p99_ns);
    put_number(label, "max_ns", totals.max_ns);
    put_number(label, "span_ns", totals.span_ns);
    json_object_set_new(label, "rates_mbps", rates_json(workload));
    if (workload->count <= MOST_LISTED_RESULTS) {
        json_t *results = json_array();

        for (uint64_t i = 0; i < workload->count; i++)
            json_array_append_new(results, result_json(run, &workload->requests[i]));
        json_object_set_new(label, "results", results);
    }
    return label;
}

static json_t *sa_json(const struct sa_stats *stats)
{
    json_t *sa = json_object();

    put_number(sa, "path_queries", stats->path_queries);
    put_number(sa, "records", stats->records);
    put_number(sa, "busy_ns", stats->busy_ns);
    put_number(sa, "dropped", stats->dropped);
    put_number(sa, "tables", stats->tables);
    put_number(sa, "joins", stats->joins);
    return sa;
}

static json_t *failures_json(const struct run *run)
{
    json_t *failures = json_array();

    for (unsigned i = 0; i < run->journal.failures->len; i++) {
        const struct failure *failure = &g_array_index(run->journal.failures, struct failure, i);
        json_t *item = json_object();

        put_number(item, "line", failure->line);
        put_text(item, "rule", failure->rule);
        put_text(item, "message", failure->message);
        json_array_append_new(failures, item);
    }
    return failures;
}

json_t *run_load_json(const struct run *run)
{
    const struct scenario *scenario = run->scenario;
    json_t *labels = json_object();

    for (uint32_t i = 0; i < scenario->label_count; i++) {
        g_autofree char *name = g_utf8_make_valid(scenario->labels[i].name, -1);

        json_object_set_new(labels, name, label_json(run, &run->journal.labels[i]));
    }
    return json_pack("{s:o,s:o}", "sa", sa_json(fabric_sa_stats(run->fabric)), "labels", labels);
}

void run_print_json(const struct run *run, json_t *compared, FILE *out)
{
    const struct scenario *scenario = run->scenario;
    g_autofree char *digest = g_strdup_printf("%016" PRIx64, run->journal.digest);
    json_t *object = json_object();

    put_text(object, "file", scenario->name);
    json_object_set_new(object, "passed", json_boolean(!run->journal.failure_count));
    put_number(object, "seed", scenario->seed);
    put_number(object, "hosts", fabric_host_count(run->fabric));
    put_number(object, "events", run->events);
    put_number(object, "virtual_ns", fabric_now(run->fabric));
    put_text(object, "digest", digest);
    put_text(object, "delivery", run->lazy ? "lazy" : "eager");
    put_number(object, "paths", run->journal.paths);
    put_number(object, "paths_judged", run->journal.paths_judged);
    put_number(object, "multicasts", fabric_traffic(run->fabric)->multicasts);
    json_object_update_new(object, run_load_json(run));
    if (compared)
        json_object_set(object, "compare", compared);
    json_object_set_new(object, "failures", failures_json(run));

    json_dumpf(object, out, JSON_COMPACT | JSON_ENSURE_ASCII);
    fputc('\n', out);
    json_decref(object);
}

static void print_label(const char *name, const struct workload *workload, FILE *out)
{
    struct workload_totals totals = workload_totals(workload);
    const struct {
        uint64_t count;
        const char *what;
    } others[] = {{totals.stale, "stale"},
                  {totals.unverified, "unverified"},
                  {totals.failed, "failed"},
                  {totals.pending, "pending"}};
    char p50[DURATION_TEXT_SIZE], p99[DURATION_TEXT_SIZE], max[DURATION_TEXT_SIZE];

    terminal_print(out, "  %s: %" PRIu64 " of %" PRIu64 " ok", name, totals.ok, workload->count);
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        if (others[i].count)
            fprintf(out, ", %" PRIu64 " %s", others[i].count, others[i].what);
    fprintf(out, "; median %s, 99th percentile %s, longest %s\n", duration_text(totals.p50_ns, p50),
            duration_text(totals.p99_ns, p99), duration_text(totals.max_ns, max));
}

static void print_rates(const struct workload *workload, FILE *out)
{
    struct rates rates = rates_of(workload, 1);

    for (size_t i = 0; i < rates.count; i++)
        fprintf(out, "%s%" PRIu64 " at %g Gb/s%s", i ? ", " : "    paths: ", rates.tallies[i].paths,
                rates.tallies[i].mbps / 1e3, i + 1 == rates.count ? "\n" : "");
}

void run_print_summary(const struct run *run, FILE *out)
{
    const struct scenario *scenario = run->scenario;
    const struct sa_stats *sa = fabric_sa_stats(run->fabric);
    bool rates_differ = rates_of(run->journal.labels, scenario->label_count).count > 1;
    char time[DURATION_TEXT_SIZE];

    terminal_print(
        out, "%s: %s (%u hosts, %s of virtual time, seed %" PRIu64 ", digest %016" PRIx64 ")\n",
        scenario->name, run->journal.failure_count ? "FAILED" : "passed",
        fabric_host_count(run->fabric), duration_text(fabric_now(run->fabric), time),
        scenario->seed, run->journal.digest);
    for (uint32_t i = 0; i < scenario->label_count; i++) {
        print_label(scenario->labels[i].name, &run->journal.labels[i], out);
        if (rates_differ)
            print_rates(&run->journal.labels[i], out);
    }
    fprintf(out,
            "  the SA got %" PRIu64 " path queries, dropped %" PRIu64 " and was busy for %s; "
            "hosts sent %" PRIu64 " multicasts\n",
            sa->path_queries, sa->dropped, duration_text(sa->busy_ns, time),
            fabric_traffic(run->fabric)->multicasts);
}

void run_print_failures(const struct run *run, FILE *out)
{
    for (unsigned i = 0; i < run->journal.failures->len; i++) {
        const struct failure *failure = &g_array_index(run->journal.failures, struct failure, i);

        terminal_print(out, "%s:%u: %s\n", run->scenario->name, failure->line, failure->message);
    }
    if (run->journal.failure_count > run->journal.failures->len)
        terminal_print(out, "%s: and %" PRIu64 " more failures\n", run->scenario->name,
                       run->journal.failure_count - run->journal.failures->len);
}
