/* `ibway-sim live`: its start and end, and the loop that runs the fabric in real time. */
#include "sim/commands.h"
#include "sim/input.h"
#include "sim/live/daemons.h"
#include "sim/live/files.h"
#include "sim/live/kernel/calls.h"
#include "sim/live/kernel/kernel.h"
#include "sim/live/namespaces.h"
#include "sim/live/network.h"
#include "sim/live/orders.h"
#include "sim/live/outside_sa.h"
#include "sim/live/statements.h"
#include "sim/live/system.h"
#include "sim/report/pcap.h"
#include "sim/scenario/outputs.h"
#include "sim/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define RXE_DRIVER_FILE "/etc/libibverbs.d/rxe.driver"
#define MAX_OVERDUE_EVENTS 256

struct server_options {
    const char *sa_path;
    gboolean strict;
    gboolean ipoib;
};

struct server {
    struct live live;
    struct watch signals;
    uint64_t origin_ns;
    struct server_options options;
    struct pcap_writer *pcap; /* NULL without --pcap */
};

static void host_free(void *data)
{
    struct live_host *host = data;

    fabric_timer_set(host->live->fabric, &host->daemon.patience, IBWAY_NEVER);
    fabric_timer_set(host->live->fabric, &host->daemon.resume, IBWAY_NEVER);
    namespaces_free(host);
    g_free(host->daemon.failure);
    g_free(host);
}

static uint64_t monotonic_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * IBWAY_SECOND + (uint64_t)now.tv_nsec;
}

/*
 * Where the model has more to do than fits in real time, its clock is held back. Otherwise each
 * turn would leave more overdue than the last, and no program would be answered again.
 */
static void catch_up(struct server *server)
{
    struct fabric *fabric = server->live.fabric;
    uint64_t real_ns = monotonic_ns() - server->origin_ns, now_ns = real_ns;

    for (unsigned done = 1; fabric_run_one(fabric, now_ns); done++)
        if (done == MAX_OVERDUE_EVENTS)
            now_ns = fabric_now(fabric);
    server->origin_ns += real_ns - now_ns;
    fabric_set_time(fabric, now_ns);
}

/* epoll's own timeout is in milliseconds, which would be most of a packet's journey. */
static void wait_for_work(const struct server *server)
{
    uint64_t due_ns = fabric_deadline(server->live.fabric);
    uint64_t now_ns = monotonic_ns() - server->origin_ns;
    uint64_t wait_ns = due_ns > now_ns ? due_ns - now_ns : 0;
    struct timespec limit = {(time_t)(wait_ns / IBWAY_SECOND), (long)(wait_ns % IBWAY_SECOND)};

    if (wait_ns > 0)
        ppoll(&(struct pollfd){.fd = server->live.epoll_fd, .events = POLLIN}, 1,
              due_ns == IBWAY_NEVER ? NULL : &limit, NULL);
}

static void turn(struct server *server)
{
    struct live *live = &server->live;

    wait_for_work(server);
    /* In this order, no request is given a time from before it was made. */
    loop_poll(live);
    catch_up(server);
    loop_dispatch();
    catch_up(server);
    if (server->pcap)
        pcap_flush(server->pcap);
    orders_advance(live);
    connections_flush(live);
}

static void on_signals(struct watch *watch, uint32_t events)
{
    struct live *live = &IBWAY_OWNER(watch, struct server, signals)->live;
    struct signalfd_siginfo signal;

    (void)events;
    while (read(watch->fd, &signal, sizeof(signal)) == sizeof(signal))
        live->stopping |= signal.ssi_signo != SIGCHLD && signal.ssi_signo != SIGPIPE;
    daemons_reap(live);
}

static bool watch_signals(struct server *server, GError **error)
{
    static const int from_terminal[] = {SIGINT, SIGHUP};
    sigset_t wanted;

    sigemptyset(&wanted);
    sigaddset(&wanted, SIGTERM);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGPIPE);
    signal(SIGCHLD, SIG_DFL);
    /* Under nohup, or in a script's background, these are meant to be ignored. */
    for (size_t i = 0; i < G_N_ELEMENTS(from_terminal); i++) {
        struct sigaction action;

        if (sigaction(from_terminal[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&wanted, from_terminal[i]);
    }
    sigprocmask(SIG_BLOCK, &wanted, &server->live.caller_signals);
    server->signals = (struct watch){signalfd(-1, &wanted, SFD_NONBLOCK | SFD_CLOEXEC), on_signals};
    server->live.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (server->signals.fd < 0 || server->live.epoll_fd < 0)
        return system_fail(error, "cannot set up the event loop");
    loop_watch(&server->live, &server->signals, EPOLLIN);
    return true;
}

static bool claim_folder(struct live *live, const char *dir, GError **error)
{
    if (g_mkdir_with_parents(dir, 0777) < 0 || !(live->dir = realpath(dir, NULL)))
        return system_fail(error, "cannot make the folder %s", dir);
    live->dir_fd = open(live->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (live->dir_fd < 0)
        return system_fail(error, "cannot open %s", dir);
    /* Some network file systems have no locks, which is no reason to stop. */
    if (flock(live->dir_fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return true;
    g_set_error(error, LIVE_ERROR, 0, "a fabric is already running in %s", dir);
    return false;
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static bool choose_hosts(struct host_set *hosts, const struct scenario *scenario, const char *list,
                         GError **error)
{
    uint32_t count = scenario->topology->host_count;
    struct ibway_problems problems = {0};

    if (!list && count > LIVE_DEFAULT_DAEMONS)
        fprintf(stderr, "ibway-sim live: with %u hosts, daemons start only where --start says\n",
                count);
    if (list ? g_ascii_strcasecmp(list, "none") == 0 : count > LIVE_DEFAULT_DAEMONS)
        return true;
    if (!host_set_parse(hosts, list ? list : "all", scenario->topology, 0, &problems)) {
        input_fail(error, "ibway-sim live: --start: %s", problems.items[0].message);
        ibway_problems_clear(&problems);
        return false;
    }
    return hosts->count <= LIVE_MAX_DAEMONS ||
           input_fail(error, "ibway-sim live: --start names %u hosts, and the limit is %d",
                      hosts->count, LIVE_MAX_DAEMONS);
}

/* A host answers ARP only once it has its namespaces, so under --ipoib all get them at once. */
static bool bring_up_interfaces(struct live *live, GError **error)
{
    uint32_t count = fabric_host_count(live->fabric);

    for (uint32_t i = 0; live->ipoib && count <= LIVE_MAX_DAEMONS && i < count; i++)
        if (!namespaces_make(live_host(live, fabric_host(live->fabric, i)), error))
            return false;
    return true;
}

static bool start_daemons(struct server *server, const struct host_set *hosts, GError **error)
{
    struct live *live = &server->live;

    if (hosts->count > 0 && live->no_namespaces) {
        g_propagate_error(error, g_error_copy(live->no_namespaces));
        return false;
    }
    for (uint32_t i = 0; i < hosts->count; i++) {
        uint32_t index = host_set_at(hosts, i);
        struct live_host *host = live_host(live, fabric_host(live->fabric, index));

        host->daemon.managed = true;
        if (!host_set_has(&live->scenario->stopped, index))
            daemon_start(host);
    }
    while (!live->stopping && !daemons_settled(live))
        turn(server);

    g_autofree char *failures = daemons_take_failures(live);

    if (failures)
        g_set_error_literal(error, LIVE_ERROR, 0, failures);
    return !failures;
}

/* The fabric runs on meanwhile, so that daemons can answer their clients and leave their groups. */
static void stop_daemons(struct server *server)
{
    struct live *live = &server->live;

    live->stopping = true;
    for (unsigned i = 0; i < live->hosts->len; i++)
        daemon_stop(live->hosts->pdata[i]);
    while (!daemons_settled(live))
        turn(server);
}

static void on_connection_closing(struct connection *connection)
{
    orders_drop(connection->live, connection);
    if (connection->process)
        process_end(connection->process);
}

static const struct connection_calls connection_calls = {
    .forms = {[LIVE_ENTER] = {on_enter, FROM_OWNER},
              [LIVE_DO] = {on_do, FROM_OWNER},
              [LIVE_HELLO] = {on_hello, FROM_ANYONE, sizeof(struct live_hello)},
              [LIVE_OPEN... LIVE_NOTHING] = {on_system_call, FROM_PROGRAM}},
    .closing = on_connection_closing,
};

static bool serve(struct server *server, const char *dir, const struct host_set *hosts,
                  GError **error)
{
    struct live *live = &server->live;

    raise_descriptor_limit();
    if (!(live->preload_path = find_companion(COMPANION_PRELOAD, error)) ||
        !watch_signals(server, error) || !claim_folder(live, dir, error) ||
        (server->options.sa_path && !outside_sa_begin(live, server->options.sa_path, error)) ||
        !files_write(live, error) || !kernel_begin(live, server->options.strict, error))
        return false;

    bool started =
        connections_listen(live, &connection_calls, error) && daemons_listen(live, error);

    if (access(RXE_DRIVER_FILE, F_OK) < 0 && !g_getenv("RDMAV_DRIVERS"))
        fputs("ibway-sim live: there is no " RXE_DRIVER_FILE ", so programs may find no device; "
              "install ibverbs-providers\n",
              stderr);
    if (started) {
        namespaces_begin(live);
        statements_begin(live);
        server->origin_ns = monotonic_ns() - fabric_now(live->fabric);
        started = bring_up_interfaces(live, error) && start_daemons(server, hosts, error);
    }
    if (started && !live->stopping) {
        puts("ready");
        fflush(stdout);
    }
    while (started && !live->stopping)
        turn(server);

    stop_daemons(server);
    connections_end(live);
    unlinkat(live->dir_fd, LIVE_SOCKET, 0);
    unlinkat(live->dir_fd, LIVE_NOTIFY, 0);
    return started;
}

static bool run_scenario(struct scenario *scenario, const char *dir, const struct host_set *hosts,
                         struct server_options options, struct pcap_writer *pcap, GError **error)
{
    struct server server = {.live = {
                                .scenario = scenario,
                                .fabric = scenario_build(scenario),
                                .hosts = g_ptr_array_new_with_free_func(host_free),
                                .far_ips = g_array_new(FALSE, FALSE, sizeof(struct ibway_addr)),
                                .reloading = g_array_new(FALSE, FALSE, sizeof(struct reloading)),
                            }};
    struct live *live = &server.live;

    server.options = options;
    live->ipoib = options.ipoib;
    server.pcap = pcap;
    live->captures = pcap;
    if (pcap)
        pcap_record(pcap, live->fabric);
    live->agents = agents_new(live->fabric, kernel_collect, live);
    if (scenario->statement_count > 0)
        terminal_print(stderr,
                       "ibway-sim live: leaving out the %zu timed lines of %s; `do` applies one\n",
                       scenario->statement_count, scenario->name);

    g_autofree char *scenario_path = g_canonicalize_filename(scenario->name, NULL);

    live->scenario_dir = g_path_get_dirname(scenario_path);

    bool served = serve(&server, dir, hosts, error);

    kernel_end(live);
    g_ptr_array_unref(live->hosts);
    network_end(live);
    outside_sa_end(live);
    files_end(live);
    agents_free(live->agents);
    fabric_free(live->fabric);
    g_array_unref(live->far_ips);
    g_array_unref(live->reloading);
    g_clear_error(&live->no_namespaces);
    g_free(live->preload_path);
    free(live->dir);
    g_free(live->scenario_dir);
    return served;
}

static bool open_capture(const char *path, struct scenario *scenario, struct pcap_writer **pcap,
                         GError **error)
{
    return !path || (outputs_are_safe(&path, 1, (struct scenario *[]){scenario, NULL}, error) &&
                     (*pcap = pcap_open(path, error)));
}

int live_command(int argc, char **argv)
{
    g_autofree char *dir = NULL, *start = NULL, *fabric_file = NULL, *sa_path = NULL;
    g_autofree char *pcap_path = NULL;
    gboolean strict = FALSE, ipoib = FALSE;
    const GOptionEntry flags[] = {
        {"dir", 0, 0, G_OPTION_ARG_FILENAME, &dir, "Keep sockets and hosts' files here", "DIR"},
        {"start", 0, 0, G_OPTION_ARG_FILENAME, &start,
         "Start ibwayd on these, or 'none' (default: all, on up to 64 hosts)", "HOSTS"},
        {"fabric", 0, 0, G_OPTION_ARG_FILENAME, &fabric_file,
         "Use this topology in place of the file's fabric line", "FILE"},
        {"sa", 0, 0, G_OPTION_ARG_FILENAME, &sa_path,
         "Take the SA's answers from the program that listens here", "SOCKET"},
        {"pcap", 0, 0, G_OPTION_ARG_FILENAME, &pcap_path,
         "Write datagrams and CM messages for Wireshark", "FILE"},
        {"strict", 0, 0, G_OPTION_ARG_NONE, &strict,
         "Abort programs that free or change what posted work still uses", NULL},
        {"ipoib", 0, 0, G_OPTION_ARG_NONE, &ipoib,
         "Show each host's eth0 as the IPoIB interface of its first port", NULL},
        {NULL},
    };
    g_autoptr(GError) error = NULL;
    struct host_set hosts = {0};
    struct pcap_writer *pcap = NULL;

    if (!command_parse(&argc, &argv, flags))
        return STATUS_BAD_INPUT;
    if (argc != 2 || !dir)
        return command_misused(argc != 2 ? "name one scenario file" : "--dir is missing");

    struct scenario *scenario = scenario_load(argv[1], fabric_file, &error);

    if (scenario && choose_hosts(&hosts, scenario, start, &error) &&
        open_capture(pcap_path, scenario, &pcap, &error))
        run_scenario(scenario, dir, &hosts, (struct server_options){sa_path, strict, ipoib}, pcap,
                     &error);
    if (pcap)
        pcap_close(pcap, error ? NULL : &error);
    host_set_clear(&hosts);
    g_clear_pointer(&scenario, scenario_free);
    if (!error)
        return STATUS_OK;

    bool bad_input = error->domain == INPUT_ERROR;

    terminal_print(stderr, "%s%s\n",
                   bad_input ? "" : "ibway-sim live: ", g_strchomp(error->message));
    return bad_input ? STATUS_BAD_INPUT : STATUS_FAILED;
}
