/* ibwayd's command line, its --check, and going into the background. */
#include "hw/daemon/daemon.h"
#include "hw/daemon/failure.h"
#include "hw/daemon/preload.h"
#include "hw/daemon/sockets.h"
#include "hw/loop/log.h"

#include <fcntl.h>
#include <getopt.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define CARRY_ON (-1)

static const char usage[] =
    "usage: ibwayd [-D] [-P] [-A ADDR_FILE] [-O OPTS_FILE] [--systemd] [--check] [--run-dir DIR]\n";

static const char help[] =
    "\n"
    "Resolves names and addresses to InfiniBand paths for librdmacm, ib_acme and the kernel,\n"
    "in place of ibacm.\n"
    "\n"
    "  -D             go into the background once serving (the default)\n"
    "  -P             stay in the foreground\n"
    "  -A ADDR_FILE   this host's addresses (" DEFAULT_ADDRESS_FILE ")\n"
    "  -O OPTS_FILE   the options (" DEFAULT_OPTIONS_FILE ")\n"
    "  --systemd      run as a systemd service, and keep clients across restarts\n"
    "  --check        report every problem in the files, and exit\n"
    "  --run-dir DIR  where the sockets and the lock file go (" DEFAULT_RUN_DIR ")\n"
    "  -h, --help     show this help\n"
    "  --version      show the version\n"
    "\n"
    "SIGHUP rereads the files. SIGTERM answers what is in flight, and stops.\n";

static int parse_arguments(struct arguments *arguments, int argc, char **argv)
{
    static const struct option flags[] = {
        {"systemd", no_argument, NULL, 's'},       {"check", no_argument, NULL, 'c'},
        {"run-dir", required_argument, NULL, 'r'}, {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},       {0},
    };

    for (int flag; (flag = getopt_long(argc, argv, "DPA:O:h", flags, NULL)) != -1;) {
        switch (flag) {
        case 'D':
            break;
        case 'P':
            arguments->foreground = true;
            break;
        case 'A':
            arguments->address_file = optarg;
            break;
        case 'O':
            arguments->options_file = optarg;
            break;
        case 's':
            arguments->systemd = arguments->foreground = true;
            break;
        case 'c':
            arguments->check = true;
            break;
        case 'r':
            arguments->run_dir = optarg;
            break;
        case 'h':
            printf("%s%s", usage, help);
            return EXIT_SUCCESS;
        case 'v':
            printf("ibwayd %s\n", ibway_version());
            return EXIT_SUCCESS;
        default:
            fputs(usage, stderr);
            return EXIT_BAD_INPUT;
        }
    }
    if (optind == argc)
        return CARRY_ON;
    fprintf(stderr, "ibwayd: unexpected argument '%s'\n%s", argv[optind], usage);
    return EXIT_BAD_INPUT;
}

static void print_report(const GPtrArray *report)
{
    for (unsigned i = 0; i < report->len; i++)
        fprintf(stderr, "%s\n", (const char *)report->pdata[i]);
}

static int check(const struct settings *settings, enum settings_verdict verdict, GPtrArray *report)
{
    unsigned before = report->len;

    preload_check(&settings->options, report);
    print_report(report);
    if (verdict != SETTINGS_GOOD || report->len > before)
        return EXIT_BAD_INPUT;
    puts("The configuration is good.");
    return EXIT_SUCCESS;
}

/*
 * The parent stays until the child serves or fails, so that its exit status tells which. Returns
 * that status in the parent. The child carries on, and passes `*ready_fd` to detach().
 */
static int fork_child(int *ready_fd)
{
    int ends[2], status;
    char byte;
    pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();

    if (child < 0) {
        perror("ibwayd: cannot go into the background");
        return EXIT_FAILURE;
    }
    close(ends[child == 0 ? 0 : 1]);
    if (child == 0) {
        setsid();
        *ready_fd = ends[1];
        return CARRY_ON;
    }
    if (read(ends[0], &byte, 1) == 1)
        return EXIT_SUCCESS;
    return waitpid(child, &status, 0) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

/* Lets go of terminals and pipes, whose owners would wait for us. Files may go on being logs. */
static void detach(int ready_fd)
{
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct stat status;

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && nowhere >= 0; fd++)
        if (fd == STDIN_FILENO || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
            dup2(nowhere, fd);
    if (nowhere >= 0)
        close(nowhere);
    if (chdir("/") < 0 || write(ready_fd, "", 1) < 0)
        log_warning("cannot detach from the parent process");
    close(ready_fd);
}

/* A socket that landed on a closed standard descriptor would be sent log lines. */
static void fill_standard_descriptors(void)
{
    int fd;

    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    if (fd >= 0)
        close(fd);
}

static int serve(const struct arguments *arguments, struct settings *settings,
                 const GPtrArray *warnings)
{
    g_autoptr(GError) error = NULL;
    struct daemon daemon;
    int ready_fd = -1;
    int status = arguments->foreground ? CARRY_ON : fork_child(&ready_fd);

    if (status != CARRY_ON)
        return status;
    if (daemon_start(&daemon, arguments, settings, &error)) {
        if (g_path_is_absolute(daemon.settings.options.log_file))
            for (unsigned i = 0; i < warnings->len; i++)
                log_notice("%s", (const char *)warnings->pdata[i]);
        if (ready_fd >= 0)
            detach(ready_fd);
        daemon_run(&daemon);
    } else {
        fprintf(stderr, "ibwayd: %s\n", error->message);
    }
    daemon_clear(&daemon);
    log_close();
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    g_autoptr(GPtrArray) report = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *start_dir = g_get_current_dir();
    struct arguments arguments = {.start_dir = start_dir};
    struct settings settings;
    int status = parse_arguments(&arguments, argc, argv);

    if (status != CARRY_ON)
        return status;
    fill_standard_descriptors();
    /* Left to itself, glibc raises this after one large buffer, and then keeps all later ones. */
    mallopt(M_MMAP_THRESHOLD, 128 * 1024);

    enum settings_verdict verdict = settings_read(&settings, &arguments, report);

    if (arguments.check) {
        status = check(&settings, verdict, report);
    } else {
        print_report(report);
        status = verdict == SETTINGS_BAD ? EXIT_BAD_INPUT : serve(&arguments, &settings, report);
    }
    settings_clear(&settings);
    return status;
}
