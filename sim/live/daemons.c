/* The daemons that `live` starts: their starting, stopping, pausing and reloading. */
#include "sim/live/daemons.h"

#include "sim/live/connections.h"
#include "sim/live/files.h"
#include "sim/live/namespaces.h"
#include "sim/live/system.h"
#include "sim/terminal.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOG_FILE "ibwayd.log"
#define START_PATIENCE_NS (120 * IBWAY_SECOND)
#define STOP_PATIENCE_NS (15 * IBWAY_SECOND)
#define SHUTDOWN_PATIENCE_NS (5 * IBWAY_SECOND)

static void set_timer(struct live_host *host, struct fabric_timer *timer,
                      void (*fire)(struct fabric_timer *), uint64_t after_ns)
{
    struct fabric *fabric = host->live->fabric;

    timer->fire = fire;
    fabric_timer_set(fabric, timer, fire ? fabric_now(fabric) + after_ns : IBWAY_NEVER);
}

static void note_failure(struct live_host *host, char *text)
{
    g_free(host->daemon.failure);
    host->daemon.failure = text;
}

static char *describe_end(const struct live_host *host, const char *program, int status)
{
    g_autofree char *path = host_path(host->live, host->model, LOG_FILE), *log = NULL;
    g_autofree char *how = WIFEXITED(status)
                               ? g_strdup_printf("exited with status %d", WEXITSTATUS(status))
                               : g_strdup_printf("was killed by signal %d", WTERMSIG(status));
    const char *last = "";

    if (g_file_get_contents(path, &log, NULL, NULL))
        last = strrchr(g_strchomp(log), '\n') ? strrchr(log, '\n') + 1 : log;
    return g_strdup_printf("%s on %s %s; %s ends: %s", program, host->model->name, how, path, last);
}

static _Noreturn void run_child(const struct live_host *host, const char *const *command,
                                pid_t parent)
{
    g_autofree char *log = host_path(host->live, host->model, LOG_FILE);
    g_autofree char *folder = host_path(host->live, host->model, NULL);
    g_autoptr(GError) error = NULL;
    int log_fd = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);

    /* It ends with the server, however that ends, and a terminal's signals do not reach it. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent || setsid() < 0)
        _exit(1);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(log_fd, STDOUT_FILENO);
    dup2(log_fd, STDERR_FILENO);
    sigprocmask(SIG_SETMASK, &host->live->caller_signals, NULL);
    g_setenv("NOTIFY_SOCKET", "/run/" LIVE_NOTIFY, TRUE);
    /* The server's own folder is by now /, where a relative log_file or lock_file must not go. */
    if (chdir(folder) < 0) {
        system_fail(&error, "cannot enter %s", folder);
    } else if (enter_host(host->namespaces, host->model->name, &error)) {
        execv(command[0], (char **)command);
        system_fail(&error, "cannot run %s", command[0]);
    }
    terminal_print(stderr, "%s\n", error->message);
    _exit(1);
}

/* Fills in command[0]. Returns 0 after noting a failure. */
static pid_t spawn(struct live_host *host, enum companion program, const char **command)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *path = find_companion(program, &error);
    pid_t parent = getpid(), child = -1;

    command[0] = path;
    if (path && namespaces_make(host, &error) && (child = fork()) < 0)
        system_fail(&error, "cannot start %s", path);
    if (child == 0)
        run_child(host, command, parent);
    if (error)
        note_failure(host, g_strdup(error->message));
    return MAX(child, 0);
}

static void on_patience_over(struct fabric_timer *timer)
{
    struct live_host *host = IBWAY_OWNER(timer, struct live_host, daemon.patience);

    kill(host->daemon.pid, SIGKILL);
}

void daemon_start(struct live_host *host)
{
    struct daemon *daemon = &host->daemon;
    g_autofree char *options = host_path(host->live, host->model, OPTIONS_FILE);
    g_autofree char *addresses = host_path(host->live, host->model, ADDRESS_FILE);
    const char *command[] = {NULL, "-P", "-O", options, "-A", addresses, NULL};

    daemon->managed = daemon->wanted = true;
    if (daemon->phase != DAEMON_STOPPED)
        return;
    daemon->stale = false;
    daemon->pid = spawn(host, COMPANION_DAEMON, command);
    if (daemon->pid) {
        daemon->phase = DAEMON_STARTING;
        set_timer(host, &daemon->patience, on_patience_over, START_PATIENCE_NS);
    }
}

static void resume(struct fabric_timer *timer)
{
    struct live_host *host = IBWAY_OWNER(timer, struct live_host, daemon.resume);

    if (host->daemon.paused && host->daemon.pid)
        kill(host->daemon.pid, SIGCONT);
    host->daemon.paused = false;
    set_timer(host, timer, NULL, 0);
}

void daemon_stop(struct live_host *host)
{
    struct daemon *daemon = &host->daemon;

    daemon->wanted = false;
    resume(&daemon->resume);
    if (daemon->phase == DAEMON_STOPPED)
        return;
    kill(daemon->pid, SIGTERM);
    daemon->phase = DAEMON_STOPPING;
    set_timer(host, &daemon->patience, on_patience_over,
              host->live->stopping ? SHUTDOWN_PATIENCE_NS : STOP_PATIENCE_NS);
}

void daemon_pause(struct live_host *host, uint64_t duration_ns)
{
    struct daemon *daemon = &host->daemon;

    if (daemon->phase != DAEMON_RUNNING)
        return;
    kill(daemon->pid, SIGSTOP);
    daemon->paused = true;
    set_timer(host, &daemon->resume, resume, duration_ns);
}

void daemon_flush(struct live_host *host)
{
    const char *command[] = {NULL, "flush", NULL};

    if (host->daemon.phase == DAEMON_RUNNING && !host->daemon.flusher)
        host->daemon.flusher = spawn(host, COMPANION_CONTROL, command);
}

static void on_daemon_ended(struct live_host *host, int status)
{
    struct daemon *daemon = &host->daemon;
    enum daemon_phase phase = daemon->phase;
    bool as_asked =
        phase == DAEMON_STOPPING && (status == 0 || (WIFSIGNALED(status) && status == SIGTERM));

    daemon->pid = 0;
    daemon->phase = DAEMON_STOPPED;
    resume(&daemon->resume);
    set_timer(host, &daemon->patience, NULL, 0);
    if (phase == DAEMON_STARTING) {
        note_failure(host, describe_end(host, "ibwayd", status));
    } else if (!as_asked) {
        g_autofree char *text = describe_end(host, "ibwayd", status);

        daemon->crashes++;
        terminal_print(stderr, "ibway-sim live: %s\n", text);
    }
    if (phase == DAEMON_STOPPING && daemon->wanted)
        daemon_start(host);
}

/* It waits only for its own, as other parts may have children too. */
void daemons_reap(struct live *live)
{
    for (unsigned i = 0; i < live->hosts->len; i++) {
        struct live_host *host = live->hosts->pdata[i];
        int status;

        if (host->daemon.pid && waitpid(host->daemon.pid, &status, WNOHANG) > 0)
            on_daemon_ended(host, status);
        if (host->daemon.flusher && waitpid(host->daemon.flusher, &status, WNOHANG) > 0) {
            host->daemon.flusher = 0;
            if (status != 0)
                note_failure(host, describe_end(host, "ibwayctl", status));
        }
        if (host->daemon.reloader && waitpid(host->daemon.reloader, NULL, WNOHANG) > 0)
            host->daemon.reloader = 0;
    }
}

static void on_ready(struct live *live, pid_t pid)
{
    for (unsigned i = 0; i < live->hosts->len; i++) {
        struct live_host *host = live->hosts->pdata[i];

        if (host->daemon.pid == pid && host->daemon.phase == DAEMON_STARTING) {
            host->daemon.phase = DAEMON_RUNNING;
            set_timer(host, &host->daemon.patience, NULL, 0);
        }
    }
    daemons_reload(live);
}

/* There is room for credentials alone, so the kernel closes any descriptors sent for keeping. */
static void on_notice(struct watch *watch, uint32_t events)
{
    char text[1024] = {0};
    _Alignas(struct cmsghdr) char control[CMSG_LEN(sizeof(struct ucred))];
    struct msghdr in = {.msg_iov = &(struct iovec){text, sizeof(text) - 1},
                        .msg_iovlen = 1,
                        .msg_control = control,
                        .msg_controllen = sizeof(control)};
    struct ucred sender;

    (void)events;
    if (recvmsg(watch->fd, &in, MSG_DONTWAIT) <= 0 || !strstr(text, "READY=1") ||
        !CMSG_FIRSTHDR(&in))
        return;
    memcpy(&sender, CMSG_DATA((struct cmsghdr *)control), sizeof(sender));
    on_ready(IBWAY_OWNER(watch, struct live, notices), sender.pid);
}

bool daemons_listen(struct live *live, GError **error)
{
    struct sockaddr_un address = socket_address(live->dir_fd, LIVE_NOTIFY);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    unlinkat(live->dir_fd, LIVE_NOTIFY, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return system_fail(error, "cannot make a socket in %s", live->dir);
    live->notices = (struct watch){fd, on_notice};
    loop_watch(live, &live->notices, EPOLLIN);
    return true;
}

/* A field of /proc/PID/status, or NULL if the process has gone. */
static char *process_field(pid_t pid, const char *field)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/status", pid), *status = NULL;
    const char *line =
        g_file_get_contents(path, &status, NULL, NULL) ? strstr(status, field) : NULL;

    if (!line)
        return NULL;
    line += strlen(field);
    return g_strstrip(g_strndup(line, strcspn(line, "\n")));
}

static void hang_up(struct live_host *host, pid_t pid)
{
    if (kill(pid, SIGHUP) == 0)
        g_array_append_vals(host->live->reloading, &(struct reloading){host, pid}, 1);
}

/* One that the user started is known by its name. SIGHUP would end ibacm, or any other program. */
static bool is_users_daemon(const struct connection *program)
{
    if (!program->host || !program->host->daemon.stale || program->peer.pid <= 0 ||
        program->peer.pid == program->host->daemon.pid)
        return false;

    g_autofree char *name = process_field(program->peer.pid, "Name:");

    return g_strcmp0(name, "ibwayd") == 0;
}

void daemons_reload(struct live *live)
{
    for (GList *link = live->connections.head; link; link = link->next) {
        const struct connection *program = link->data;

        if (is_users_daemon(program))
            hang_up(program->host, program->peer.pid);
    }
    for (unsigned i = 0; i < live->hosts->len; i++) {
        struct live_host *host = live->hosts->pdata[i];

        if (host->daemon.stale && host->daemon.phase == DAEMON_RUNNING)
            hang_up(host, host->daemon.pid);
        host->daemon.stale &= host->daemon.phase == DAEMON_STARTING;
    }
}

/*
 * A daemon that has taken SIGHUP serves on while a thread reads its files, and only `ibwayctl
 * reload` can tell when they are in force. So that follows the signal, unless the daemon is stopped
 * or has gone. Returns false while it cannot be started yet.
 */
static bool follow_signal(const struct reloading *reloading)
{
    struct daemon *daemon = &reloading->host->daemon;
    g_autofree char *state = process_field(reloading->pid, "State:");
    g_autofree char *pending = process_field(reloading->pid, "ShdPnd:");
    const char *command[] = {NULL, "reload", NULL};

    if (!state || !pending || !strchr("RSD", state[0]))
        return true;
    if (daemon->reloader || (g_ascii_strtoull(pending, NULL, 16) & 1U << (SIGHUP - 1)))
        return false;
    daemon->reloader = spawn(reloading->host, COMPANION_CONTROL, command);
    return true;
}

bool daemons_settled(struct live *live)
{
    while (!live->stopping && live->reloading->len > 0) {
        if (!follow_signal(&g_array_index(live->reloading, struct reloading, 0)))
            return false;
        g_array_remove_index_fast(live->reloading, 0);
    }
    for (unsigned i = 0; i < live->hosts->len; i++) {
        const struct daemon *daemon = &((struct live_host *)live->hosts->pdata[i])->daemon;

        if (daemon->phase == DAEMON_STARTING || daemon->phase == DAEMON_STOPPING ||
            daemon->flusher || daemon->reloader)
            return false;
    }
    return true;
}

char *daemons_take_failures(struct live *live)
{
    GString *text = g_string_new(NULL);

    for (unsigned i = 0; i < live->hosts->len; i++) {
        struct live_host *host = live->hosts->pdata[i];

        if (host->daemon.failure)
            g_string_append_printf(text, "%s%s", text->len ? "\n" : "", host->daemon.failure);
        note_failure(host, NULL);
    }
    return g_string_free(text, text->len == 0);
}
