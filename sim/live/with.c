/* `ibway-sim with`: starts a fabric, runs one command on a host of it, and leaves nothing behind.
 */
#include "sim/commands.h"
#include "sim/live/system.h"
#include "sim/terminal.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEFAULT_HOSTS 2
#define SIGNAL_STATUS 128

struct job {
    sigset_t signals; /* blocked here, and waited for */
    sigset_t caller_signals;
    pid_t fabric; /* 0 once it has ended */
};

static int exit_status_of(int status)
{
    return WIFEXITED(status) ? WEXITSTATUS(status) : SIGNAL_STATUS + WTERMSIG(status);
}

/* Runs this program again. With an `output`, it is also kept from a terminal's signals. */
static pid_t spawn(const struct job *job, GStrvBuilder *arguments, int output, GError **error)
{
    g_auto(GStrv) argv = g_strv_builder_end(arguments);
    pid_t parent = getpid(), child = fork();

    if (child < 0)
        system_fail(error, "cannot start a process");
    if (child != 0)
        return MAX(child, 0);
    if (output >= 0 && (dup2(output, STDOUT_FILENO) < 0 || setsid() < 0))
        _exit(STATUS_FAILED);
    sigprocmask(SIG_SETMASK, &job->caller_signals, NULL);
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == parent)
        execv("/proc/self/exe", argv);
    _exit(STATUS_FAILED);
}

/* Returns the status of a fabric that ended before it was ready, which has said why. */
static int start_fabric(struct job *job, GStrvBuilder *arguments, GError **error)
{
    int said[2], status = 0;
    char line[sizeof "ready\n"];

    if (pipe2(said, O_CLOEXEC) < 0) {
        system_fail(error, "cannot make a pipe");
        return STATUS_FAILED;
    }
    job->fabric = spawn(job, arguments, said[1], error);
    close(said[1]);

    bool ready = read(said[0], line, sizeof line) > 0;

    close(said[0]);
    if (ready)
        return STATUS_OK;
    if (job->fabric)
        waitpid(job->fabric, &status, 0);
    job->fabric = 0;
    return MAX(exit_status_of(status), STATUS_FAILED);
}

/* A terminal signals the command as well, so only what another process sends is passed on. */
static int await_command(struct job *job, pid_t command, GError **error)
{
    for (;;) {
        siginfo_t signal;
        int status;

        if (sigwaitinfo(&job->signals, &signal) > 0 && signal.si_signo != SIGCHLD &&
            signal.si_code != SI_KERNEL)
            kill(command, signal.si_signo);
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
            if (ended == command)
                return exit_status_of(status);
            if (ended == job->fabric) {
                job->fabric = 0;
                g_set_error(error, LIVE_ERROR, 0, "the fabric stopped before the command did");
                return STATUS_FAILED;
            }
        }
    }
}

/* Whatever the command left running has become a child of this process, as will its own. */
static void end_leftovers(const struct job *job)
{
    for (bool found = true; found;) {
        g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);

        found = false;
        for (const char *name; processes && (name = g_dir_read_name(processes));) {
            pid_t pid = (pid_t)g_ascii_strtoll(name, NULL, 10);

            /* Waiting fails for a process that is not our child. */
            if (pid <= 0 || pid == job->fabric || waitpid(pid, NULL, WNOHANG) != 0 ||
                kill(pid, SIGKILL) < 0)
                continue;
            waitpid(pid, NULL, 0);
            found = true;
        }
    }
}

static int run_job(GStrvBuilder *live, GStrvBuilder *exec, GError **error)
{
    static const int taken[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT};
    struct job job;

    sigemptyset(&job.signals);
    for (size_t i = 0; i < G_N_ELEMENTS(taken); i++)
        sigaddset(&job.signals, taken[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &job.signals, &job.caller_signals);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    int status = start_fabric(&job, live, error), fabric_status = 0;

    if (status != STATUS_OK)
        return status;

    pid_t command = spawn(&job, exec, -1, error);

    status = command ? await_command(&job, command, error) : STATUS_FAILED;
    end_leftovers(&job);
    if (job.fabric && kill(job.fabric, SIGTERM) == 0)
        waitpid(job.fabric, &fabric_status, 0);
    return status ? status : exit_status_of(fabric_status);
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status,
                        G_GNUC_UNUSED int type, G_GNUC_UNUSED struct FTW *walk)
{
    remove(path);
    return 0;
}

/* The list ends in NULL. */
static void add_words(GStrvBuilder *arguments, const char *const *words)
{
    while (*words)
        g_strv_builder_add(arguments, *words++);
}

static void add_flag(GStrvBuilder *arguments, const char *flag, const char *value)
{
    if (value)
        add_words(arguments, (const char *[]){flag, value, NULL});
}

/* With no scenario named, one of a single line is written. */
static bool add_scenario(GStrvBuilder *arguments, const char *named, const char *scratch, int hosts,
                         GError **error)
{
    g_autofree char *path = g_build_filename(scratch, ".fabric.scn", NULL);
    g_autofree char *text = g_strdup_printf("fabric fat-tree hosts=%d\n", hosts);

    g_strv_builder_add(arguments, named ? named : path);
    return named || g_file_set_contents(path, text, -1, error);
}

int with_command(int argc, char **argv)
{
    g_autofree char *dir = NULL, *host = NULL, *start = NULL, *fabric = NULL, *pcap = NULL;
    gboolean strict = FALSE, ipoib = FALSE;
    int hosts = DEFAULT_HOSTS, own = 1;
    const GOptionEntry flags[] = {
        {"hosts", 0, 0, G_OPTION_ARG_INT, &hosts, "With no file, a fat tree of so many (default 2)",
         "N"},
        {"on", 0, 0, G_OPTION_ARG_FILENAME, &host, "Run the command here (default: the first)",
         "HOST"},
        {"dir", 0, 0, G_OPTION_ARG_FILENAME, &dir, "Keep the hosts' files and logs here", "DIR"},
        {"start", 0, 0, G_OPTION_ARG_FILENAME, &start, "As for `live`", "HOSTS"},
        {"fabric", 0, 0, G_OPTION_ARG_FILENAME, &fabric, "As for `live`", "FILE"},
        {"pcap", 0, 0, G_OPTION_ARG_FILENAME, &pcap, "As for `live`", "FILE"},
        {"strict", 0, 0, G_OPTION_ARG_NONE, &strict, "As for `live`", NULL},
        {"ipoib", 0, 0, G_OPTION_ARG_NONE, &ipoib, "As for `live`", NULL},
        {NULL},
    };

    while (own < argc && !g_str_equal(argv[own], "--"))
        own++;

    char **command = argv + MIN(own + 1, argc);

    if (!command_parse(&own, &argv, flags))
        return STATUS_BAD_INPUT;
    if (!*command || own > 2)
        return command_misused("name at most one scenario, then -- and a command");
    if (hosts < 1 || (hosts != DEFAULT_HOSTS && (own == 2 || fabric)))
        return command_misused("--hosts takes a number from 1, in place of a file");

    g_autoptr(GError) error = NULL;
    g_autoptr(GStrvBuilder) live = g_strv_builder_new(), exec = g_strv_builder_new();
    g_autofree char *scratch = g_dir_make_tmp("ibway-XXXXXX", &error);
    const char *folder = dir ? dir : scratch;
    int status = STATUS_FAILED;

    add_words(live, (const char *[]){"ibway-sim", "live", "--dir", folder, NULL});
    add_flag(live, "--start", start);
    add_flag(live, "--fabric", fabric);
    add_flag(live, "--pcap", pcap);
    add_words(live, (const char *[]){strict ? "--strict" : NULL, NULL});
    add_words(live, (const char *[]){ipoib ? "--ipoib" : NULL, NULL});
    add_words(exec, (const char *[]){"ibway-sim", "exec", "--dir", folder, NULL});
    add_flag(exec, host ? host : "@1", "--");
    add_words(exec, (const char **)command);
    if (scratch && add_scenario(live, own == 2 ? argv[1] : NULL, scratch, hosts, &error))
        status = run_job(live, exec, &error);
    if (scratch)
        nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    if (error)
        terminal_print(stderr, "ibway-sim with: %s\n", error->message);
    return status;
}
