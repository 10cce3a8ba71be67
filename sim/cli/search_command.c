/* ibway-sim search: runs a range of seeds, and writes each failure as a short scenario. */
#include "sim/commands.h"
#include "sim/search/search.h"
#include "sim/terminal.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { MAX_JOBS = 4096, DEFAULT_MAX_FAILURES = 10 };

struct settings {
    char *seeds;
    char *out;
    int jobs;
    int max_failures;
    gboolean probes;
    gboolean print;
};

static bool parse_range(const char *text, uint64_t *first, uint64_t *last)
{
    g_auto(GStrv) ends = g_strsplit(text, "-", 2);

    return ends[0] && ibway_parse_number(ends[0], INT64_MAX, first) &&
           ibway_parse_number(ends[1] ? ends[1] : ends[0], INT64_MAX, last) && *first <= *last;
}

static void write_failure(uint64_t seed, const char *folder)
{
    g_autofree char *whole = search_generate(seed);
    struct verdict verdict = search_try(whole);
    g_autofree char *lines = verdict.rule[0] ? search_shrink(whole, &verdict) : g_strdup(whole);
    const char *what = verdict.rule[0] ? g_strdelimit(g_strchomp(verdict.message), "\n", ' ')
                                       : "it failed once, but not when it was run again";
    g_autofree char *text = g_strdup_printf("# Seed %" PRIu64 ": %s\n%s", seed, what, lines);
    g_autofree char *path = g_strdup_printf("%s/seed-%" PRIu64 ".scn", folder, seed);
    g_autoptr(GError) error = NULL;

    if (g_file_set_contents(path, text, -1, &error))
        terminal_print(stdout, "%s: %s\n", path, what);
    else
        terminal_print(stderr, "%s\n%s", error->message, text);
}

/* Returns how many were never hit. */
static unsigned report_probes(const struct sweep *sweep, bool list_all)
{
    unsigned missed = 0;

    for (size_t i = 0; i < search_probe_count(); i++) {
        missed += !sweep->probes[i];
        if (list_all)
            printf("%12" PRIu64 "  %s%s\n", sweep->probes[i], search_probe_name(i),
                   sweep->probes[i] ? "" : "  (never hit)");
    }
    return missed;
}

static int search(uint64_t first, uint64_t last, const struct settings *settings)
{
    unsigned jobs = settings->jobs ? (unsigned)settings->jobs : g_get_num_processors();
    gint64 started_us = g_get_monotonic_time();
    g_autofree struct sweep *sweep =
        search_sweep(first, last, jobs, (unsigned)settings->max_failures);
    double seconds = (double)(g_get_monotonic_time() - started_us) / G_USEC_PER_SEC;

    for (uint32_t i = 0; i < sweep->failure_count; i++)
        write_failure(sweep->failed[i], settings->out ? settings->out : ".");

    unsigned missed = report_probes(sweep, settings->probes);

    if (sweep->unclean)
        fputs("ibway-sim search: a worker ended badly between seeds\n", stderr);
    printf("%" PRIu64 " seeds in %.1f s with %u jobs: %u failed%s; %zu of %zu probes hit; "
           "%.1f%% of %" PRIu64 " paths judged\n",
           sweep->seeds_run, seconds, jobs, sweep->failure_count,
           sweep->seeds_run <= last - first ? ", so it stopped early" : "",
           search_probe_count() - missed, search_probe_count(),
           100.0 * (double)sweep->paths_judged / (double)MAX(sweep->paths, 1), sweep->paths);
    return sweep->failure_count || sweep->unclean || (settings->probes && missed) ? STATUS_FAILED
                                                                                  : STATUS_OK;
}

static int check_and_search(int argc, char **argv, const struct settings *settings)
{
    uint64_t first, last;

    if (argc > 1)
        return command_misused("'%s' is not an option", argv[1]);
    if (!settings->seeds || !parse_range(settings->seeds, &first, &last))
        return command_misused("--seeds takes a range such as 1-1000, or one seed");
    if (settings->jobs < 0 || settings->jobs > MAX_JOBS)
        return command_misused("--jobs takes a number up to %d, or 0 for all cores", MAX_JOBS);
    if (settings->max_failures < 1 || settings->max_failures > SEARCH_MAX_FAILURES)
        return command_misused("--max-failures takes a number from 1 to %d", SEARCH_MAX_FAILURES);
    if (settings->out && !settings->print &&
        (g_mkdir_with_parents(settings->out, 0777) != 0 || access(settings->out, W_OK) != 0))
        return command_misused("cannot write in '%s': %s", settings->out, g_strerror(errno));
    if (!settings->print)
        return search(first, last, settings);
    if (first != last)
        return command_misused("--print takes one seed");

    g_autofree char *text = search_generate(first);

    fputs(text, stdout);
    return STATUS_OK;
}

int search_command(int argc, char **argv)
{
    struct settings settings = {.max_failures = DEFAULT_MAX_FAILURES};
    const GOptionEntry flags[] = {
        {"seeds", 0, 0, G_OPTION_ARG_STRING, &settings.seeds, "The seeds to run", "A-B"},
        {"jobs", 0, 0, G_OPTION_ARG_INT, &settings.jobs, "Processes (default: one a core)", "N"},
        {"out", 0, 0, G_OPTION_ARG_FILENAME, &settings.out,
         "Where failures are written (default: here)", "DIR"},
        {"max-failures", 0, 0, G_OPTION_ARG_INT, &settings.max_failures,
         "Stop after this many (default 10)", "N"},
        {"probes", 0, 0, G_OPTION_ARG_NONE, &settings.probes,
         "List the probes' hits, and fail if one has none", NULL},
        {"print", 0, 0, G_OPTION_ARG_NONE, &settings.print,
         "Print a seed's scenario, and run nothing", NULL},
        {NULL},
    };
    int status = command_parse(&argc, &argv, flags) ? check_and_search(argc, argv, &settings)
                                                    : STATUS_BAD_INPUT;

    g_free(settings.seeds);
    g_free(settings.out);
    return status;
}
