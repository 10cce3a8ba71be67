/* The command line of ibway-check, which ci/check-hardware builds and runs. */
#include "hw/check/check.h"
#include "hw/ctl/targets.h"
#include "hw/daemon/failure.h"
#include "hw/daemon/settings.h"
#include "hw/loop/log.h"

#include <getopt.h>
#include <stdio.h>

#define USAGE \
    "usage: ci/check-hardware [-d DEVICE] [-p PORT] [--pkey PKEY] [-O OPTS_FILE] [-v] PEER..."

static const char help[] = USAGE
    "\n"
    "Resolves each peer through ibway's backend, asks the SA for the same path directly, and\n"
    "compares the two. It can run beside ibacm or ibwayd, and needs root.\n"
    "\n"
    "  -d DEVICE, -p PORT  the port to use (the first that is active)\n"
    "  --pkey PKEY         the partition (the port's default)\n"
    "  -O OPTS_FILE        the cluster's options (" DEFAULT_OPTIONS_FILE ")\n"
    "  -v                  log what the backend does\n"
    "\n"
    "A PEER is a name, an IP address, a LID, a GID, or a host list such as node[1-8]. A name "
    "needs\n"
    "ibacm or ibwayd on that peer. The exit status is 0 only if every path agrees.\n";

enum { FLAG_PKEY = 256, FLAG_VERSION };

static bool set_flag(struct check *check, struct arguments *files, int flag, GError **error)
{
    uint64_t number;

    switch (flag) {
    case 'd':
        check->device = optarg;
        return true;
    case 'p':
        if (!ibway_parse_number(optarg, UINT8_MAX, &number) || !number)
            return fail_input(error, "-p must be from 1 to 255, not '%s'", optarg);
        check->port_number = (int)number;
        return true;
    case FLAG_PKEY:
        if (!ibway_parse_hex(optarg, UINT16_MAX, &number) || !(number & IBWAY_PKEY_DEFAULT))
            return fail_input(error, "--pkey must be from 0x0001 to 0xffff, not '%s'", optarg);
        check->pkey = (uint16_t)number;
        return true;
    case 'O':
        files->options_file = optarg;
        return true;
    case 'v':
        log_set_level(2);
        return true;
    default:
        return fail_input(error, USAGE);
    }
}

/* They name the multicast group that the peers are in, and say where paths come from. */
static bool read_options(struct check *check, struct arguments *files, GError **error)
{
    g_autoptr(GPtrArray) report = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *here = g_get_current_dir();
    struct settings settings;
    enum settings_verdict verdict;

    files->start_dir = here;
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
    static const struct option flags[] = {
        {"pkey", required_argument, NULL, FLAG_PKEY},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, FLAG_VERSION},
        {0},
    };
    struct arguments files = {.address_file = "/dev/null"};
    struct check check = {0};

    for (int flag; (flag = getopt_long(argc, argv, "d:p:O:vh", flags, NULL)) != -1;) {
        if (flag == 'h')
            fputs(help, stdout);
        else if (flag == FLAG_VERSION)
            printf("ibway-check %s\n", ibway_version());
        else if (set_flag(&check, &files, flag, error))
            continue;
        return !*error;
    }
    if (optind == argc)
        return fail_input(error, "name at least one peer; see --help");
    return read_options(&check, &files, error) && check_targets(&check, argv + optind, error);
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
