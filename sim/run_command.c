/* ibway-sim run: replays scenarios, and writes their results, traces and captures. */
#include "sim/commands.h"
#include "sim/input.h"
#include "sim/run/run.h"

#include <errno.h>
#include <unistd.h>

enum { DEFAULT_MAX_GIB = 12 };

struct settings {
    char *seed;
    char *fabric;
    char *trace;
    gboolean json;
    double max_gib;
    uint64_t seed_number;
    FILE *trace_file;
};

static struct scenario *load(const char *path, const struct settings *settings, GError **error)
{
    struct scenario *scenario = scenario_load(path, settings->fabric, error);

    if (scenario && !run_fits(scenario, (uint64_t)(settings->max_gib * (1 << 30)), error))
        g_clear_pointer(&scenario, scenario_free);
    if (scenario && settings->seed)
        scenario->seed = settings->seed_number;
    return scenario;
}

static int replay(const struct scenario *scenario, const struct settings *settings, GError **error)
{
    struct run *run = run_new(scenario);
    int status = STATUS_BAD_INPUT;

    run->trace = settings->trace_file;
    run->show_progress = isatty(STDERR_FILENO) && run->trace != stdout;
    run_trace(run, NULL, "%s begins", scenario->name);
    if (run_execute(run, error)) {
        (settings->json ? run_print_json : run_print_summary)(run, stdout);
        fflush(stdout);
        run_print_failures(run, stderr);
        status = run->failure_count ? STATUS_FAILED : STATUS_OK;
    }
    run_free(run);
    return status;
}

static int run_file(const char *path, const struct settings *settings)
{
    g_autoptr(GError) error = NULL;
    struct scenario *scenario = load(path, settings, &error);
    int status = scenario ? replay(scenario, settings, &error) : STATUS_BAD_INPUT;

    if (error)
        fprintf(stderr, "%s\n", g_strchomp(error->message));
    g_clear_pointer(&scenario, scenario_free);
    return status;
}

static int cannot_write(const char *path)
{
    fprintf(stderr, "%s: cannot write: %s\n", path, g_strerror(errno));
    return STATUS_BAD_INPUT;
}

/* `run --trace a.scn b.scn` is an easy slip, and would wipe a scenario. */
static bool would_overwrite_input(const char *output, char **inputs)
{
    return output && (g_str_has_suffix(output, ".scn") ||
                      g_strv_contains((const char *const *)inputs, output));
}

static int run_files(char **paths, struct settings *settings)
{
    int status = STATUS_OK;

    if (settings->seed && !ibway_parse_number(settings->seed, INT64_MAX, &settings->seed_number))
        return command_misused("the seed '%s' is not a whole number", settings->seed);
    if (!(settings->max_gib > 0 && settings->max_gib < 1e6))
        return command_misused("--max-memory takes a number of GiB");
    if (would_overwrite_input(settings->trace, paths))
        return command_misused("the output would overwrite a scenario");
    if (!*paths)
        return command_misused("no scenario is named");

    if (settings->trace) {
        settings->trace_file =
            g_str_equal(settings->trace, "-") ? stdout : fopen(settings->trace, "we");
        if (!settings->trace_file)
            return cannot_write(settings->trace);
    }
    for (; *paths; paths++) {
        int one = run_file(*paths, settings);

        status = MAX(status, one);
    }
    if (settings->trace_file && settings->trace_file != stdout &&
        (ferror(settings->trace_file) | fclose(settings->trace_file)))
        return cannot_write(settings->trace);
    return status;
}

int run_scenarios_command(int argc, char **argv)
{
    struct settings settings = {.max_gib = DEFAULT_MAX_GIB};
    const GOptionEntry flags[] = {
        {"seed", 0, 0, G_OPTION_ARG_STRING, &settings.seed, "Use this seed, not the file's", "N"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &settings.json, "Print a line of JSON a scenario", NULL},
        {"trace", 0, 0, G_OPTION_ARG_FILENAME, &settings.trace,
         "Write every packet and answer as text; - is the standard output", "FILE"},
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
    return status;
}
