/* ibwayctl's command line. */
#include "hw/ctl/commands.h"
#include "hw/ctl/table.h"
#include "hw/ctl/targets.h"
#include "hw/daemon/failure.h"
#include "hw/daemon/sockets.h"

#include <ibway/text.h>

#define MAX_RATE 1000000
#define MAX_SIZE_MIB 1048576
#define MAX_QOS_CLASS 0xfff
#define MAX_TIMEOUT_S 1000000
#define USAGE "usage: ibwayctl [--run-dir DIR] [--json] [--timeout SECONDS] "

/* What a command takes. */
enum {
    TARGETS = 1 << 0, /* its words are targets and host lists */
    LOOKUP_FLAGS = 1 << 1,
    QUERY_SA_FLAG = 1 << 2,
    RATE_FLAG = 1 << 3,
    SIZE_FLAG = 1 << 4,
};

static const struct command {
    const char *name;
    const char *synopsis;
    int least, most; /* words */
    unsigned takes;
    double timeout_s;
    bool (*run)(struct invocation *invocation, GError **error);
    const char *purpose;
} commands[] = {
    {"status", "status", 0, 0, 0, 30, command_status,
     "ports, endpoints, groups, SA health and clients"},
    {"health", "health", 0, 0, 0, 10, command_health,
     "a line for each problem, and status 1 if there is any"},
    {"resolve", "resolve TARGET...", 1, INT_MAX, TARGETS | LOOKUP_FLAGS | QUERY_SA_FLAG, 30,
     command_resolve, "the path, or the stage that failed and why"},
    {"cache", "cache [TARGET...]", 0, INT_MAX, TARGETS, 30, command_cache,
     "entries, with state, age and origin"},
    {"check", "check [TARGET...]", 0, INT_MAX, TARGETS | RATE_FLAG, 30, command_check,
     "compare cached paths with the SA, and correct them"},
    {"flush", "flush [TARGET...]", 0, INT_MAX, TARGETS, 30, command_flush, "forget entries"},
    {"warm", "warm HOSTS...", 1, INT_MAX, TARGETS | LOOKUP_FLAGS | RATE_FLAG, 30, command_warm,
     "fill the cache, at a pace that spares the SA"},
    {"reload", "reload", 0, 0, 0, 30, command_reload,
     "reread the files; a bad one changes nothing"},
    {"record", "record start PATH | stop", 1, 2, SIZE_FLAG, 30, command_record,
     "record the engine's events, for 'ibway-sim replay'"},
    {"metrics", "metrics", 0, 0, 0, 10, command_metrics, "metrics in Prometheus's text format"},
};

/* The command line as it was typed. */
struct arguments {
    char *run_dir, *timeout, *source, *pkey, *service, *qos, *rate, *max_size;
    gboolean json, query_sa, help, version;
    char **words;
};

static void print_help(void)
{
    puts(USAGE "COMMAND\n\nLooks into, and steers, a running ibwayd.\n");
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        printf("  %-25s %s\n", commands[i].synopsis, commands[i].purpose);
    puts("\n"
         "  --run-dir DIR      where the daemon keeps its sockets (" DEFAULT_RUN_DIR ")\n"
         "  --json             print one JSON object\n"
         "  --timeout SECONDS  give up with status 1 (30, and more for many targets; 10 for\n"
         "                     health and metrics)\n"
         "  --source ADDRESS   resolve, warm: from the endpoint that has this address\n"
         "  --pkey PKEY        resolve, warm: in this partition\n"
         "  --service ID       resolve, warm: for this service ID\n"
         "  --qos N            resolve, warm: in this QoS class\n"
         "  --query-sa         resolve: ask the SA, past the cache\n"
         "  --rate N           warm, check: at most N new lookups a second (200, 20)\n"
         "  --max-size MIB     record: end at this size (256)\n"
         "  -h, --help         show this help\n"
         "  --version          show the version\n"
         "\n"
         "A TARGET is a name, an IP address, a LID, a GID, or a host list such as node[1-8,12].\n"
         "lid:, gid:, ip: or name: in front settles any doubt.\n"
         "Only root and the daemon's own user may check, flush, warm, reload or record.");
}

/* Values are read as file names, because GLib would convert a string from the locale's encoding. */
static bool parse_arguments(struct arguments *arguments, int argc, char **argv, GError **error)
{
    const GOptionEntry flags[] = {
        {"run-dir", 0, 0, G_OPTION_ARG_FILENAME, &arguments->run_dir},
        {"json", 0, 0, G_OPTION_ARG_NONE, &arguments->json},
        {"timeout", 0, 0, G_OPTION_ARG_FILENAME, &arguments->timeout},
        {"source", 0, 0, G_OPTION_ARG_FILENAME, &arguments->source},
        {"pkey", 0, 0, G_OPTION_ARG_FILENAME, &arguments->pkey},
        {"service", 0, 0, G_OPTION_ARG_FILENAME, &arguments->service},
        {"qos", 0, 0, G_OPTION_ARG_FILENAME, &arguments->qos},
        {"query-sa", 0, 0, G_OPTION_ARG_NONE, &arguments->query_sa},
        {"rate", 0, 0, G_OPTION_ARG_FILENAME, &arguments->rate},
        {"max-size", 0, 0, G_OPTION_ARG_FILENAME, &arguments->max_size},
        {"help", 'h', 0, G_OPTION_ARG_NONE, &arguments->help},
        {"version", 0, 0, G_OPTION_ARG_NONE, &arguments->version},
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &arguments->words},
        {0},
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_autoptr(GError) problem = NULL;

    g_option_context_set_help_enabled(context, FALSE);
    g_option_context_add_main_entries(context, flags, NULL);
    return g_option_context_parse(context, &argc, &argv, &problem) ||
           fail_input(error, "%s; see 'ibwayctl --help'", problem->message);
}

static void clear_arguments(struct arguments *arguments)
{
    char *values[] = {arguments->run_dir, arguments->timeout, arguments->source,
                      arguments->pkey,    arguments->service, arguments->qos,
                      arguments->rate,    arguments->max_size};

    for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
        g_free(values[i]);
    g_strfreev(arguments->words);
}

static const struct command *find_command(const char *name, GError **error)
{
    struct ibway_nearest nearest = {.word = name};

    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (g_str_equal(name, commands[i].name))
            return &commands[i];
        ibway_nearest_offer(&nearest, commands[i].name);
    }
    fail_input(error, "unknown command '%s'%s", name, ibway_nearest_hint(&nearest));
    return NULL;
}

static bool check_usage(const struct command *command, const struct arguments *arguments,
                        GError **error)
{
    int count = (int)g_strv_length(arguments->words) - 1;

    if (count < command->least || count > command->most)
        return fail_input(error, USAGE "%s", command->synopsis);
    if ((arguments->source || arguments->pkey || arguments->service || arguments->qos) &&
        !(command->takes & LOOKUP_FLAGS))
        return fail_input(error,
                          "--source, --pkey, --service and --qos go only with resolve and warm");
    if (arguments->query_sa && !(command->takes & QUERY_SA_FLAG))
        return fail_input(error, "--query-sa goes only with resolve");
    if (arguments->rate && !(command->takes & RATE_FLAG))
        return fail_input(error, "--rate goes only with warm and check");
    if (arguments->max_size && !(command->takes & SIZE_FLAG))
        return fail_input(error, "--max-size goes only with record");
    return true;
}

static bool read_number(const char *flag, const char *text, uint64_t least, uint64_t most,
                        uint64_t *value, GError **error)
{
    return !text || (ibway_parse_number(text, most, value) && *value >= least) ||
           fail_input(error,
                      "%s must be a number from %" G_GUINT64_FORMAT " to %" G_GUINT64_FORMAT
                      ", not '%s'",
                      flag, least, most, text);
}

static bool read_pkey(const char *text, uint64_t *pkey, GError **error)
{
    return !text || (ibway_parse_hex(text, UINT16_MAX, pkey) && (*pkey & IBWAY_PKEY_DEFAULT)) ||
           fail_input(error, "--pkey must be from 0x0001 to 0xffff, not '%s'", text);
}

static bool read_timeout(const char *text, double *seconds, GError **error)
{
    char *end;

    if (!text)
        return true;
    *seconds = g_ascii_strtod(text, &end);
    return (!*end && *seconds > 0 && *seconds <= MAX_TIMEOUT_S) ||
           fail_input(error, "--timeout must be seconds, above 0 and up to %d, not '%s'",
                      MAX_TIMEOUT_S, text);
}

static bool read_values(struct invocation *invocation, const struct arguments *arguments,
                        GError **error)
{
    return read_timeout(arguments->timeout, &invocation->channel.timeout_s, error) &&
           (!arguments->source || target_parse(&invocation->source, arguments->source, error)) &&
           read_pkey(arguments->pkey, &invocation->pkey, error) &&
           read_number("--service", arguments->service, 0, UINT64_MAX, &invocation->service_id,
                       error) &&
           read_number("--qos", arguments->qos, 0, MAX_QOS_CLASS, &invocation->qos_class, error) &&
           read_number("--max-size", arguments->max_size, 1, MAX_SIZE_MIB, &invocation->max_mib,
                       error) &&
           read_number("--rate", arguments->rate, 1, MAX_RATE, &invocation->rate, error);
}

static bool run_command(const struct arguments *arguments, GError **error)
{
    if (!arguments->words)
        return fail_input(error, "a command is needed; see 'ibwayctl --help'");

    const struct command *command = find_command(arguments->words[0], error);

    if (!command || !check_usage(command, arguments, error))
        return false;

    struct invocation invocation = {
        .channel.run_dir = arguments->run_dir ? arguments->run_dir : DEFAULT_RUN_DIR,
        .channel.began_us = g_get_monotonic_time(),
        .channel.timeout_s = command->timeout_s,
        .timeout_given = arguments->timeout != NULL,
        .words = arguments->words + 1,
        .json = arguments->json,
        .query_sa = arguments->query_sa,
    };
    g_autoptr(GArray) targets =
        command->takes & TARGETS ? targets_parse(invocation.words, error) : NULL;

    invocation.targets = targets;

    bool succeeded =
        !*error && read_values(&invocation, arguments, error) && command->run(&invocation, error);

    channel_close(&invocation.channel);
    return succeeded;
}

int main(int argc, char **argv)
{
    struct arguments arguments = {0};
    g_autoptr(GError) error = NULL;
    bool succeeded = parse_arguments(&arguments, argc, argv, &error);

    if (succeeded && arguments.help)
        print_help();
    else if (succeeded && arguments.version)
        printf("ibwayctl %s\n", ibway_version());
    else if (succeeded)
        succeeded = run_command(&arguments, &error);
    clear_arguments(&arguments);

    if ((fflush(stdout) != 0 || ferror(stdout)) && !error)
        fail_errno(&error, "cannot write the output");
    if (!error)
        return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
    print_text(stderr, "ibwayctl: ", error->message);
    return error->code;
}
