/* ibwayctl's command line. */
#include "hw/ctl/commands.h"
#include "hw/ctl/targets.h"
#include "hw/daemon/failure.h"
#include "hw/daemon/sockets.h"

#include <getopt.h>
#include <ibway/text.h>

#define DEFAULT_RATE 200
#define MAX_RATE 1000000
#define USAGE "usage: ibwayctl [--run-dir DIR] [--json] COMMAND\n"

enum flag {
    FLAG_RUN_DIR = 'd',
    FLAG_JSON = 'j',
    FLAG_SOURCE = 's',
    FLAG_PKEY = 'p',
    FLAG_RATE = 'r',
    FLAG_HELP = 'h',
    FLAG_VERSION = 'v',
};

static const struct command {
    const char *name;
    const char *synopsis;
    int least, most; /* words */
    bool (*run)(struct invocation *invocation, GError **error);
    const char *purpose;
} commands[] = {
    {"status", "status", 0, 0, command_status, "ports, endpoints, groups, SA health and clients"},
    {"resolve", "resolve TARGET...", 1, INT_MAX, command_resolve,
     "the path, or the stage that failed and why"},
    {"cache", "cache [TARGET]", 0, 1, command_cache, "entries, with state, age and origin"},
    {"flush", "flush [TARGET]", 0, 1, command_flush, "forget entries"},
    {"warm", "warm HOSTS...", 1, INT_MAX, command_warm,
     "fill the cache, at a pace that spares the SA"},
    {"reload", "reload", 0, 0, command_reload, "reread the files; a bad one changes nothing"},
    {"metrics", "metrics", 0, 0, command_metrics, "metrics in Prometheus's text format"},
};

static void print_help(void)
{
    puts(USAGE "\nLooks into, and steers, a running ibwayd.\n");
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        printf("  %-18s %s\n", commands[i].synopsis, commands[i].purpose);
    printf("\n"
           "  --run-dir DIR      where the daemon keeps its sockets (" DEFAULT_RUN_DIR ")\n"
           "  --json             print one JSON object\n"
           "  --source ADDRESS   resolve, warm: from the endpoint that has this address\n"
           "  --pkey PKEY        resolve, warm: in this partition\n"
           "  --rate N           warm: at most N new lookups a second (%d)\n"
           "  -h, --help         show this help\n"
           "  --version          show the version\n"
           "\n"
           "A TARGET is a name, an IP address, a LID or a GID; lid:, gid:, ip: or name: in front\n"
           "settles any doubt. resolve and warm take host lists too, such as node[1-8,12].\n"
           "Only root and the daemon's own user may flush, warm or reload.\n",
           DEFAULT_RATE);
}

static bool set_flag(struct invocation *invocation, int flag, GError **error)
{
    uint64_t number;

    switch (flag) {
    case FLAG_RUN_DIR:
        invocation->channel.run_dir = optarg;
        return true;
    case FLAG_JSON:
        invocation->json = true;
        return true;
    case FLAG_SOURCE:
        return target_parse(&invocation->source, optarg, error);
    case FLAG_PKEY:
        if (!ibway_parse_hex(optarg, UINT16_MAX, &number) || !(number & IBWAY_PKEY_DEFAULT))
            return fail_input(error, "--pkey must be from 0x0001 to 0xffff, not '%s'", optarg);
        invocation->pkey = (uint16_t)number;
        return true;
    case FLAG_RATE:
        if (!ibway_parse_number(optarg, MAX_RATE, &number) || number == 0)
            return fail_input(error, "--rate must be from 1 to %d, not '%s'", MAX_RATE, optarg);
        invocation->rate = (unsigned)number;
        return true;
    default:
        return fail_input(error, "see 'ibwayctl --help'");
    }
}

static bool run_command(struct invocation *invocation, char **words, int count, GError **error)
{
    const struct command *command = NULL;
    struct ibway_nearest nearest = {.word = words[0]};

    if (count == 0)
        return fail_input(error, "a command is needed; see 'ibwayctl --help'");
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        ibway_nearest_offer(&nearest, commands[i].name);
        if (g_str_equal(words[0], commands[i].name))
            command = &commands[i];
    }
    if (!command)
        return fail_input(error, "unknown command '%s'%s", words[0], ibway_nearest_hint(&nearest));
    if (count - 1 < command->least || count - 1 > command->most)
        return fail_input(error, "usage: ibwayctl [--run-dir DIR] [--json] %s", command->synopsis);
    if ((invocation->source.type || invocation->pkey) && command->least == 0)
        return fail_input(error, "--source and --pkey go only with resolve and warm");
    if (invocation->rate && command->run != command_warm)
        return fail_input(error, "--rate goes only with warm");
    if (!invocation->rate)
        invocation->rate = DEFAULT_RATE;
    invocation->words = words + 1;
    return command->run(invocation, error);
}

static bool run(struct invocation *invocation, int argc, char **argv, GError **error)
{
    static const struct option flags[] = {
        {"run-dir", required_argument, NULL, FLAG_RUN_DIR},
        {"json", no_argument, NULL, FLAG_JSON},
        {"source", required_argument, NULL, FLAG_SOURCE},
        {"pkey", required_argument, NULL, FLAG_PKEY},
        {"rate", required_argument, NULL, FLAG_RATE},
        {"help", no_argument, NULL, FLAG_HELP},
        {"version", no_argument, NULL, FLAG_VERSION},
        {0},
    };

    for (int flag; (flag = getopt_long(argc, argv, "h", flags, NULL)) != -1;) {
        if (flag == FLAG_HELP)
            print_help();
        else if (flag == FLAG_VERSION)
            printf("ibwayctl %s\n", ibway_version());
        else if (set_flag(invocation, flag, error))
            continue;
        return !*error;
    }
    return run_command(invocation, argv + optind, argc - optind, error);
}

int main(int argc, char **argv)
{
    struct invocation invocation = {.channel.run_dir = DEFAULT_RUN_DIR};
    g_autoptr(GError) error = NULL;
    bool succeeded = run(&invocation, argc, argv, &error);

    channel_close(&invocation.channel);
    if ((fflush(stdout) != 0 || ferror(stdout)) && !error)
        fail_errno(&error, "cannot write the output");
    if (!error)
        return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
    fprintf(stderr, "ibwayctl: %s\n", error->message);
    return error->code;
}
