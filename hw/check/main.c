/* The command line of ibway-check, which ci/check-hardware builds and runs. */
#include "hw/check/check.h"
#include "hw/ctl/targets.h"
#include "hw/daemon/failure.h"
#include "hw/daemon/settings.h"
#include "hw/loop/log.h"

#include <stdio.h>

static struct {
    char *device, *pkey, **peers;
    int port;
    gboolean verbose, version;
} flags;

static bool parse_arguments(int argc, char **argv, struct arguments *files, GError **error)
{
    const GOptionEntry entries[] = {
        {"device", 'd', 0, G_OPTION_ARG_FILENAME, &flags.device, "The adapter (any)", "DEVICE"},
        {"port", 'p', 0, G_OPTION_ARG_INT, &flags.port, "Its port (the first that is active)",
         "PORT"},
        {"pkey", 0, 0, G_OPTION_ARG_FILENAME, &flags.pkey, "The partition (the port's default)",
         "PKEY"},
        {"options-file", 'O', 0, G_OPTION_ARG_FILENAME, &files->options_file,
         "The cluster's options (" DEFAULT_OPTIONS_FILE ")", "FILE"},
        {"verbose", 'v', 0, G_OPTION_ARG_NONE, &flags.verbose, "Log what the adapter does", NULL},
        {"version", 0, 0, G_OPTION_ARG_NONE, &flags.version, "Show the version", NULL},
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags.peers, NULL, "PEER..."},
        {0},
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_autoptr(GError) refusal = NULL;

    g_option_context_set_summary(
        context, "Resolves each peer as ibwayd would, asks the SA for the same path directly, and\n"
                 "compares the two. It can run beside ibacm or ibwayd, and needs root.");
    g_option_context_set_description(
        context,
        "A PEER is a name, an IP address, a LID, a GID, or a host list such as node[1-8]. A name\n"
        "needs ibacm or ibwayd on that peer. The exit status is 0 only if every path agrees.\n");
    g_option_context_add_main_entries(context, entries, NULL);
    return g_option_context_parse(context, &argc, &argv, &refusal) ||
           fail_input(error, "%s; see --help", refusal->message);
}

static bool choose_port(struct check *check, GError **error)
{
    uint64_t pkey = 0;

    if (flags.port < 0 || flags.port > UINT8_MAX)
        return fail_input(error, "-p must be from 1 to 255, not %d", flags.port);
    if (flags.pkey &&
        (!ibway_parse_hex(flags.pkey, UINT16_MAX, &pkey) || !(pkey & IBWAY_PKEY_DEFAULT)))
        return fail_input(error, "--pkey must be from 0x0001 to 0xffff, not '%s'", flags.pkey);
    *check =
        (struct check){.device = flags.device, .port_number = flags.port, .pkey = (uint16_t)pkey};
    return true;
}

/* They name the multicast group that the peers are in, and say where paths come from. */
static bool read_options(struct check *check, struct arguments *files, GError **error)
{
    g_autoptr(GPtrArray) report = g_ptr_array_new_with_free_func(g_free);
    struct settings settings;
    enum settings_verdict verdict;

    verdict = settings_read(&settings, files, report);
    for (unsigned i = 0; i < report->len; i++)
        fprintf(stderr, "%s\n", (const char *)report->pdata[i]);
    check->options = settings.options;
    check->options.resolver.bulk_fetch = false;
    settings_clear(&settings);
    return verdict != SETTINGS_BAD || fail_input(error, "the options cannot be used");
}

static bool check_targets(struct check *check, char **words, GError **error)
{
    g_autoptr(GArray) targets = targets_parse(words, error);
    bool passed;

    if (!targets)
        return false;
    check->peer_count = targets->len;
    check->peers = g_new0(struct check_peer, targets->len);
    for (unsigned i = 0; i < targets->len; i++)
        check->peers[i].target = g_array_index(targets, struct ibway_addr, i);
    passed = check_run(check) && check_print_peers(check);
    g_free(check->peers);
    return passed;
}

static bool run(int argc, char **argv, GError **error)
{
    g_auto(Arguments) files = {.address_file = g_strdup("/dev/null"),
                               .start_dir = g_get_current_dir()};
    struct check check = {0};

    if (!parse_arguments(argc, argv, &files, error) || !choose_port(&check, error))
        return false;
    if (flags.version) {
        printf("ibway-check %s\n", ibway_version());
        return true;
    }
    if (!flags.peers)
        return fail_input(error, "name at least one peer; see --help");
    log_set_level(flags.verbose ? 2 : 0);
    return read_options(&check, &files, error) && check_targets(&check, flags.peers, error);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;

    if (run(argc, argv, &error))
        return EXIT_SUCCESS;
    if (!error)
        return EXIT_FAILURE;
    fprintf(stderr, "ibway-check: %s\n", error->message);
    return error->code;
}
