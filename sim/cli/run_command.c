/* ibway-sim run: replays scenarios, and writes their results, traces and captures. */
#include "sim/commands.h"
#include "sim/input.h"
#include "sim/report/pcap.h"
#include "sim/report/report.h"
#include "sim/run/compare.h"
#include "sim/run/results.h"
#include "sim/run/size.h"
#include "sim/scenario/outputs.h"
#include "sim/terminal.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

enum { DEFAULT_MAX_GIB = 12 };

struct settings {
    char *seed;
    char *fabric;
    char *trace;
    char *pcap;
    char *report;
    gboolean json;
    gboolean compare;
    double max_gib;
    uint64_t seed_number;
    FILE *trace_file;
    struct pcap_writer *pcap_writer;
    GString *report_sections;
};

static int complain(const GError *error)
{
    terminal_print(stderr, "%s\n", g_strchomp(error->message));
    return STATUS_BAD_INPUT;
}

/* NULL once it has said why. */
static struct scenario *load(const char *path, const struct settings *settings)
{
    g_autoptr(GError) error = NULL;
    struct scenario *scenario = scenario_load(path, settings->fabric, &error);

    if (scenario && !run_fits(scenario, (uint64_t)(settings->max_gib * (1 << 30)), &error))
        g_clear_pointer(&scenario, scenario_free);
    if (!scenario)
        complain(error);
    else if (settings->seed)
        scenario->seed = settings->seed_number;
    return scenario;
}

static void print_results(const struct run *run, const struct settings *settings,
                          const struct mode_table *comparison, json_t *compared)
{
    if (settings->json)
        run_print_json(run, compared, stdout);
    else
        run_print_summary(run, stdout);
    if (comparison && !settings->json)
        comparison_print(comparison, stdout);
    fflush(stdout);
    run_print_failures(run, stderr);
}

/* Both `comparison` and `compared` are NULL without --compare. */
static int replay_as_written(const struct scenario *scenario, const struct settings *settings,
                             const struct mode_table *comparison, json_t *compared)
{
    g_autoptr(GError) error = NULL;
    struct run *run = run_new(scenario);
    int status = STATUS_BAD_INPUT;

    run->journal.trace = settings->trace_file;
    run->show_progress = isatty(STDERR_FILENO) && run->journal.trace != stdout;
    if (settings->pcap_writer)
        pcap_record(settings->pcap_writer, run->fabric);
    if (settings->report_sections)
        run->report = report_new(&run->journal);
    journal_trace(&run->journal, NULL, "%s begins", scenario->name);
    if (run_execute(run, &error)) {
        print_results(run, settings, comparison, compared);
        status = run->journal.failure_count ? STATUS_FAILED : STATUS_OK;
    }
    if (run->report)
        report_finish(run->report, comparison, settings->report_sections);
    run_free(run);
    return error ? complain(error) : status;
}

/* The other modes run first, so that only one run is in memory at a time. */
static int replay(const struct scenario *scenario, const struct settings *settings)
{
    if (!settings->compare)
        return replay_as_written(scenario, settings, NULL, NULL);

    g_autoptr(GError) error = NULL;
    struct mode_table *comparison = comparison_new();
    json_t *compared = compare_modes(scenario, isatty(STDERR_FILENO), comparison, &error);
    int status =
        compared ? replay_as_written(scenario, settings, comparison, compared) : complain(error);

    json_decref(compared);
    comparison_free(comparison);
    return status;
}

/* All are tried first, so that a long run does not end with nowhere to write. */
static bool open_outputs(struct settings *settings, GError **error)
{
    if (settings->trace) {
        settings->trace_file =
            g_str_equal(settings->trace, "-") ? stdout : fopen(settings->trace, "we");
        if (!settings->trace_file)
            return input_fail(error, "%s: cannot write: %s", settings->trace, g_strerror(errno));
    }
    if (settings->pcap && !(settings->pcap_writer = pcap_open(settings->pcap, error)))
        return false;
    if (!settings->report)
        return true;
    settings->report_sections = g_string_new(NULL);
    return report_save(settings->report_sections, settings->report, error);
}

static void close_outputs(struct settings *settings, GError **error)
{
    FILE *trace = settings->trace_file;

    if (trace && trace != stdout && (ferror(trace) | fclose(trace)) && !*error)
        input_fail(error, "%s: cannot write: %s", settings->trace, g_strerror(errno));
    if (settings->pcap_writer)
        pcap_close(settings->pcap_writer, *error ? NULL : error);
    if (settings->report_sections && !*error)
        report_save(settings->report_sections, settings->report, error);
    if (settings->report_sections)
        g_string_free(settings->report_sections, TRUE);
}

static int replay_to_outputs(struct scenario *const *scenarios, struct settings *settings)
{
    const char *outputs[] = {settings->trace, settings->pcap, settings->report};
    g_autoptr(GError) error = NULL;
    int status = STATUS_OK;

    if (!outputs_are_safe(outputs, G_N_ELEMENTS(outputs), scenarios, &error))
        return command_misused("%s", error->message);
    for (bool opened = open_outputs(settings, &error); opened && *scenarios; scenarios++) {
        int one = replay(*scenarios, settings);

        status = MAX(status, one);
    }
    close_outputs(settings, &error);
    return error ? complain(error) : status;
}

/* Only scenarios that have been read can show that no output is one of their inputs. */
static int run_together(char **paths, struct settings *settings)
{
    unsigned count = g_strv_length(paths), loaded = 0;
    struct scenario **scenarios = g_new0(struct scenario *, count + 1);

    for (unsigned i = 0; i < count; i++) {
        scenarios[loaded] = load(paths[i], settings);
        loaded += scenarios[loaded] != NULL;
    }

    int status = loaded == count ? replay_to_outputs(scenarios, settings) : STATUS_BAD_INPUT;

    for (unsigned i = 0; i < loaded; i++)
        scenario_free(scenarios[i]);
    g_free(scenarios);
    return status;
}

static int run_in_turn(char **paths, const struct settings *settings)
{
    int status = STATUS_OK;

    for (; *paths; paths++) {
        struct scenario *scenario = load(*paths, settings);
        int one = scenario ? replay(scenario, settings) : STATUS_BAD_INPUT;

        status = MAX(status, one);
        g_clear_pointer(&scenario, scenario_free);
    }
    return status;
}

static int run_files(char **paths, struct settings *settings)
{
    if (settings->seed && !ibway_parse_number(settings->seed, INT64_MAX, &settings->seed_number))
        return command_misused("the seed '%s' is not a whole number from 0 to %" PRId64,
                               settings->seed, INT64_MAX);
    if (!(settings->max_gib > 0 && settings->max_gib < 1e6))
        return command_misused("--max-memory takes a number of GiB");
    if (!*paths)
        return command_misused("no scenario is named");
    return settings->trace || settings->pcap || settings->report ? run_together(paths, settings)
                                                                 : run_in_turn(paths, settings);
}

int run_scenarios_command(int argc, char **argv)
{
    struct settings settings = {.max_gib = DEFAULT_MAX_GIB};
    const GOptionEntry flags[] = {
        {"seed", 0, 0, G_OPTION_ARG_STRING, &settings.seed, "Use this seed, not the file's", "N"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &settings.json, "Print a line of JSON a scenario", NULL},
        {"compare", 0, 0, G_OPTION_ARG_NONE, &settings.compare,
         "Also run it with no daemons, with route_prot sa and with auto", NULL},
        {"trace", 0, 0, G_OPTION_ARG_FILENAME, &settings.trace,
         "Write every packet and answer as text; - is the standard output", "FILE"},
        {"pcap", 0, 0, G_OPTION_ARG_FILENAME, &settings.pcap, "Write every packet for Wireshark",
         "FILE"},
        {"report", 0, 0, G_OPTION_ARG_FILENAME, &settings.report, "Write a page of charts",
         "FILE.html"},
        {"fabric", 0, 0, G_OPTION_ARG_FILENAME, &settings.fabric,
         "Use this topology in place of the 'fabric' line", "FILE"},
        {"max-memory", 0, 0, G_OPTION_ARG_DOUBLE, &settings.max_gib,
         "Refuse a run that would need more (default 12)", "GIB"},
        {NULL},
    };
    int status = STATUS_BAD_INPUT;

    if (command_parse(&argc, &argv, flags))
        status = run_files(argv + 1 + (argv[1] && g_str_equal(argv[1], "--")), &settings);
    g_free(settings.seed);
    g_free(settings.fabric);
    g_free(settings.trace);
    g_free(settings.pcap);
    g_free(settings.report);
    return status;
}
