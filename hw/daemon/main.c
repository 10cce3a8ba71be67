/* ibwayd's command line, its --check, and going into the background. */
#include "hw/daemon/check.h"
#include "hw/daemon/failure.h"
#include "hw/daemon/service.h"
#include "hw/daemon/sockets.h"
#include "hw/loop/log.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define CARRY_ON (-1)

static int parse_arguments(struct arguments *arguments, int argc, char **argv)
{
    gboolean background = FALSE, version = FALSE;
    const GOptionEntry entries[] = {
        {"background", 'D', 0, G_OPTION_ARG_NONE, &background,
         "Go into the background once serving (the default)", NULL},
        {"foreground", 'P', 0, G_OPTION_ARG_NONE, &arguments->foreground, "Stay in the foreground",
         NULL},
        {"address-file", 'A', 0, G_OPTION_ARG_FILENAME, &arguments->address_file,
         "This host's addresses (" DEFAULT_ADDRESS_FILE ")", "FILE"},
        {"options-file", 'O', 0, G_OPTION_ARG_FILENAME, &arguments->options_file,
         "The options (" DEFAULT_OPTIONS_FILE ")", "FILE"},
        {"systemd", 0, 0, G_OPTION_ARG_NONE, &arguments->systemd,
         "Run as a systemd service, and keep clients across restarts", NULL},
        {"check", 0, 0, G_OPTION_ARG_NONE, &arguments->check,
         "Report every problem in the files, and exit", NULL},
        {"check-start", 0, 0, G_OPTION_ARG_NONE, &arguments->check_start,
         "The same, but fail only if the daemon would not start", NULL},
        {"run-dir", 0, 0, G_OPTION_ARG_FILENAME, &arguments->run_dir,
         "Where the sockets and the lock file go (" DEFAULT_RUN_DIR ")", "DIR"},
        {"version", 0, 0, G_OPTION_ARG_NONE, &version, "Show the version", NULL},
        {0},
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_autoptr(GError) error = NULL;

    g_option_context_set_summary(context,
                                 "Resolves names and addresses to InfiniBand paths for librdmacm, "
                                 "ib_acme and the kernel,\nin place of ibacm.");
    g_option_context_set_description(
        context, "SIGHUP rereads the files. SIGTERM answers what is in flight, and stops.\n");
    g_option_context_add_main_entries(context, entries, NULL);
    if (g_option_context_parse(context, &argc, &argv, &error) && argc > 1)
        fail_input(&error, "unexpected argument '%s'", argv[1]);
    if (error) {
        g_autofree char *message = log_escape(error->message);

        fprintf(stderr, "ibwayd: %s; see --help\n", message);
        return EXIT_BAD_INPUT;
    }
    arguments->foreground |= arguments->systemd;
    if (!version)
        return CARRY_ON;
    printf("ibwayd %s\n", ibway_version());
    return EXIT_SUCCESS;
}

static void print_report(const GPtrArray *report)
{
    for (unsigned i = 0; i < report->len; i++)
        fprintf(stderr, "%s\n", (const char *)report->pdata[i]);
}

static int check(const struct settings *settings, const struct arguments *arguments,
                 enum settings_verdict verdict, GPtrArray *report)
{
    unsigned before = report->len;

    if (!arguments->check_start)
        check_named_files(settings, report);

    bool good = verdict == SETTINGS_GOOD && report->len == before;

    check_devices(settings, arguments, report);
    print_report(report);
    if (arguments->check_start ? verdict == SETTINGS_BAD : !good)
        return EXIT_BAD_INPUT;
    puts(arguments->check_start ? "The daemon would start." : "The configuration is good.");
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
                 struct inheritance *inheritance, const GPtrArray *warnings)
{
    g_autoptr(GError) error = NULL;
    struct service service;
    int ready_fd = -1;
    int status = arguments->foreground ? CARRY_ON : fork_child(&ready_fd);

    if (status != CARRY_ON)
        return status;
    if (service_start(&service, arguments, settings, inheritance, &error)) {
        if (g_path_is_absolute(service.daemon.settings.options.log_file))
            for (unsigned i = 0; i < warnings->len; i++)
                log_notice("%s", (const char *)warnings->pdata[i]);
        if (ready_fd >= 0)
            detach(ready_fd);
        service_run(&service);
    } else {
        fprintf(stderr, "ibwayd: %s\n", error->message);
    }
    service_clear(&service);
    log_close();
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run(const struct arguments *arguments)
{
    g_autoptr(GPtrArray) report = g_ptr_array_new_with_free_func(g_free);
    struct inheritance inheritance;
    struct settings settings;
    enum settings_verdict verdict = settings_read(&settings, arguments, report);
    int status = EXIT_BAD_INPUT;

    if (arguments->check || arguments->check_start) {
        status = check(&settings, arguments, verdict, report);
    } else {
        print_report(report);
        systemd_inherit(&inheritance);
        if (verdict != SETTINGS_BAD)
            status = serve(arguments, &settings, &inheritance, report);
        /* systemd keeps its socket open while it retries, and the kernel would wait on it. */
        if (status != EXIT_SUCCESS && inheritance.kernel_fd >= 0)
            host_decline_kernel(inheritance.kernel_fd);
        inheritance_clear(&inheritance);
    }
    settings_clear(&settings);
    return status;
}

int main(int argc, char **argv)
{
    g_auto(Arguments) arguments = {.start_dir = g_get_current_dir()};
    int status = parse_arguments(&arguments, argc, argv);

    if (status != CARRY_ON)
        return status;
    fill_standard_descriptors();
    /* Left to itself, glibc raises this after one large buffer, and then keeps all later ones. */
    mallopt(M_MMAP_THRESHOLD, 128 * 1024);
    /* It would also put off merging small blocks, and merge all of a flushed cache in one pause. */
    mallopt(M_MXFAST, 0);
    return run(&arguments);
}
