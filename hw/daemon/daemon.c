/* Starts, wires, reloads and stops the daemon's parts. */
#include "hw/daemon/daemon.h"

#include "hw/daemon/clients.h"
#include "hw/daemon/control.h"
#include "hw/daemon/failure.h"
#include "hw/daemon/listener.h"
#include "hw/daemon/names.h"
#include "hw/daemon/preload.h"
#include "hw/daemon/run_dir.h"
#include "hw/daemon/sockets.h"
#include "hw/daemon/users.h"
#include "hw/host/host.h"
#include "hw/loop/log.h"
#include "hw/verbs/verbs.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* A lookup of a dead host would otherwise hold up a restart for its whole deadline. */
#define DRAIN_NS (3 * IBWAY_SECOND)
#define DRAIN_POLL_NS (2 * IBWAY_MS)

static void log_notice_action(const struct daemon *daemon, const struct ibway_action *action)
{
    const struct ibway_port_info *port = verbs_port(daemon->verbs, action->port);
    enum ibway_notice what = action->notice.what;
    const char *text = ibway_notice_text(what);

    if (!port)
        return;
    if (what == IBWAY_NOTICE_JOINED)
        log_info("%s port %u, pkey 0x%04x: %s (MLID 0x%04x)", port->device, port->number,
                 action->notice.pkey, text, action->notice.value);
    else if (what == IBWAY_NOTICE_JOIN_REFUSED)
        log_warning("%s port %u, pkey 0x%04x: %s (status 0x%04x)", port->device, port->number,
                    action->notice.pkey, text, action->notice.value);
    else if (what == IBWAY_NOTICE_PORT_UP || what == IBWAY_NOTICE_PORT_CHANGED)
        log_notice("%s port %u: %s (LID %u)", port->device, port->number, text, port->lid);
    else
        log_line(what == IBWAY_NOTICE_SA_BACK ? LOG_SEVERITY_NOTICE : LOG_SEVERITY_WARNING,
                 "%s port %u: %s", port->device, port->number, text);
}

static void perform(struct daemon *daemon, const struct ibway_action *action)
{
    if (action->type == IBWAY_ACTION_ANSWER && action->answer.cookie < CONTROL_COOKIE)
        clients_answer(daemon->clients, &action->answer);
    else if (action->type == IBWAY_ACTION_NOTICE)
        log_notice_action(daemon, action);
    else if (!verbs_perform(daemon->verbs, action) && !host_perform(daemon->host, action))
        control_answer(daemon->control, &action->answer);
}

void daemon_step(struct daemon *daemon, const struct ibway_event *event)
{
    struct ibway_action action;

    ibway_resolver_step(daemon->resolver, loop_now(daemon->loop), event);
    if (daemon->performing)
        return;
    daemon->performing = true;
    while (ibway_resolver_take(daemon->resolver, &action))
        perform(daemon, &action);
    daemon->performing = false;

    uint64_t deadline_ns = ibway_resolver_deadline(daemon->resolver);

    if (deadline_ns != daemon->deadline_ns) {
        daemon->deadline_ns = deadline_ns;
        loop_timer_set(daemon->loop, &daemon->deadline, deadline_ns);
    }
}

static void on_deadline(struct loop_timer *timer)
{
    struct daemon *daemon = IBWAY_OWNER(timer, struct daemon, deadline);

    daemon->deadline_ns = IBWAY_NEVER;
    daemon_step(daemon, &(struct ibway_event){.type = IBWAY_EVENT_TICK});
}

static void from_adapters(void *context, const struct ibway_event *event)
{
    struct daemon *daemon = context;

    host_observe(daemon->host, event);
    daemon_step(daemon, event);
    if (event->type == IBWAY_EVENT_PORT_REMOVED)
        names_forget_port(daemon->names, event->port);
    if (event->type == IBWAY_EVENT_PORT || event->type == IBWAY_EVENT_PORT_REMOVED) {
        names_update(daemon->names);
        preload_update(daemon->preload);
    }
}

static void from_host(void *context, const struct ibway_event *event)
{
    struct daemon *daemon = context;

    if (event->type == IBWAY_EVENT_ADDRESS_ADDED || event->type == IBWAY_EVENT_ADDRESS_REMOVED)
        names_count(daemon->names, event);
    else
        daemon_step(daemon, event);
}

static void open_log(const struct ibway_options *options)
{
    g_autoptr(GError) error = NULL;

    log_set_level(options->log_level);
    if (!log_open(options->log_file, &error))
        log_warning("%s; logging here instead", error->message);
}

static void apply_settings(struct daemon *daemon)
{
    verbs_configure(daemon->verbs, &daemon->settings.options);
    names_update(daemon->names);
    names_warn_of_strays(daemon->names);
    preload_configure(daemon->preload);
    run_dir_publish(daemon->run_dir, !daemon->settings.options.acme_plus_kernel_only);
}

static void keep_until_restart(struct ibway_options *fresh, const struct ibway_options *old,
                               GPtrArray *report)
{
    if (fresh->server_mode != old->server_mode || fresh->server_port != old->server_port ||
        !g_str_equal(fresh->lock_file, old->lock_file))
        g_ptr_array_add(report, g_strdup("server_mode, server_port and lock_file keep their old "
                                         "values until the daemon is restarted"));
    fresh->server_mode = old->server_mode;
    fresh->server_port = old->server_port;
    g_strlcpy(fresh->lock_file, old->lock_file, sizeof fresh->lock_file);
}

bool daemon_reload(struct daemon *daemon, GPtrArray *report)
{
    struct settings fresh;

    if (daemon->arguments->systemd)
        systemd_notify("RELOADING=1\nMONOTONIC_USEC=%" G_GINT64_FORMAT, g_get_monotonic_time());

    bool good = settings_read(&fresh, daemon->arguments, report) != SETTINGS_BAD;

    if (good) {
        keep_until_restart(&fresh.options, &daemon->settings.options, report);
        settings_clear(&daemon->settings);
        daemon->settings = fresh;
    } else {
        settings_clear(&fresh);
    }
    /* Even after a bad file, so that rotating the log always works. */
    open_log(&daemon->settings.options);
    for (unsigned i = 0; i < report->len; i++)
        log_notice("%s", (const char *)report->pdata[i]);

    if (good) {
        daemon_step(daemon, &(struct ibway_event){.type = IBWAY_EVENT_OPTIONS,
                                                  .options = &daemon->settings.options.resolver});
        apply_settings(daemon);
        daemon->reloads++;
        log_notice("reloaded");
    } else {
        daemon->failed_reloads++;
        log_error("not reloaded: the old settings stay in force");
    }
    if (!daemon->drain_until_ns)
        systemd_notify("READY=1");
    return good;
}

static void on_drain(struct loop_timer *timer)
{
    struct daemon *daemon = IBWAY_OWNER(timer, struct daemon, drain);
    uint64_t now_ns = loop_now(daemon->loop);
    const struct client_counters *clients = clients_counters(daemon->clients);
    /* Under systemd, the next daemon sends what a slow reader has left unsent. */
    uint64_t owed =
        clients->waiting - clients->abandoned + (daemon->arguments->systemd ? 0 : clients->unsent);

    if (now_ns >= daemon->drain_until_ns || owed + control_waiting(daemon->control) == 0)
        loop_quit(daemon->loop);
    else
        loop_timer_set(daemon->loop, timer, now_ns + DRAIN_POLL_NS);
}

static void begin_stopping(struct daemon *daemon)
{
    uint64_t now_ns = loop_now(daemon->loop);

    if (daemon->drain_until_ns) {
        daemon->drain_until_ns = now_ns;
        return;
    }
    log_notice("stopping");
    systemd_notify("STOPPING=1");
    daemon->drain_until_ns = now_ns + DRAIN_NS;
    loop_timer_set(daemon->loop, &daemon->drain, now_ns + DRAIN_POLL_NS);
}

static void on_signal(struct loop_watch *watch, uint32_t events G_GNUC_UNUSED)
{
    struct daemon *daemon = IBWAY_OWNER(watch, struct daemon, signals);
    g_autoptr(GPtrArray) report = g_ptr_array_new_with_free_func(g_free);
    struct signalfd_siginfo signal;

    if (read(watch->fd, &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo == SIGHUP)
        daemon_reload(daemon, report);
    else
        begin_stopping(daemon);
}

static bool watch_signals(struct daemon *daemon, GError **error)
{
    sigset_t signals;

    signal(SIGPIPE, SIG_IGN);
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    int fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);

    daemon->signals.ready = on_signal;
    return (fd >= 0 && loop_watch_add(daemon->loop, &daemon->signals, fd, EPOLLIN)) ||
           fail_errno(error, "cannot watch for signals");
}

static void on_watchdog(struct loop_timer *timer)
{
    struct daemon *daemon = IBWAY_OWNER(timer, struct daemon, watchdog);
    uint64_t interval_ns = systemd_watchdog_interval_ns();

    if (!interval_ns)
        return;
    systemd_notify("WATCHDOG=1");
    loop_timer_set(daemon->loop, timer, loop_now(daemon->loop) + interval_ns);
}

static bool add_listener(struct daemon *daemon, int fd, void (*accepted)(void *context, int fd),
                         void *context, GError **error)
{
    struct listener *listener =
        fd < 0 ? NULL : listener_new(daemon->loop, fd, accepted, context, error);

    if (listener)
        g_ptr_array_add(daemon->listeners, listener);
    return listener;
}

static bool open_sockets(struct daemon *daemon, GArray *inherited, GError **error)
{
    if (inherited->len == 0) {
        int fd = run_dir_listen(daemon->run_dir, &daemon->settings.options, error);

        if (fd < 0)
            return false;
        if (daemon->arguments->systemd)
            systemd_store_listener(fd);
        g_array_append_val(inherited, fd);
    }
    for (unsigned i = 0; i < inherited->len; i++)
        if (!add_listener(daemon, g_array_index(inherited, int, i), clients_accept, daemon->clients,
                          error))
            return false;
    return add_listener(daemon, run_dir_listen_for_control(daemon->run_dir, error), control_accept,
                        daemon->control, error);
}

static bool open_parts(struct daemon *daemon, struct inheritance *inheritance, GError **error)
{
    const struct ibway_options *options = &daemon->settings.options;
    uint64_t seed = (uint64_t)g_random_int() << 32;

    daemon->run_dir = run_dir_lock(daemon->arguments, options->lock_file, error);
    if (!daemon->run_dir)
        return false;
    open_log(options);
    daemon->loop = loop_new();
    if (!daemon->loop)
        return fail_errno(error, "cannot make the event loop");
    daemon->started_ns = loop_now(daemon->loop);
    daemon->resolver = ibway_resolver_new(&options->resolver, seed | g_random_int());
    daemon->users = users_new();
    daemon->control = control_new(daemon);
    daemon->names = names_new(daemon);
    daemon->preload = preload_new(daemon);
    if (!watch_signals(daemon, error))
        return false;
    daemon->host = host_new(daemon->loop, from_host, daemon, error);
    if (!daemon->host)
        return false;
    host_serve_kernel(daemon->host, inheritance->kernel_fd);
    daemon->verbs = verbs_new(daemon->loop, from_adapters, daemon);
    daemon->clients = clients_new(daemon, inheritance, error);
    return daemon->clients && open_sockets(daemon, inheritance->listeners, error);
}

bool daemon_start(struct daemon *daemon, const struct arguments *arguments,
                  struct settings *settings, GError **error)
{
    struct inheritance inheritance;

    *daemon = (struct daemon){
        .arguments = arguments,
        .settings = *settings,
        .listeners = g_ptr_array_new_with_free_func((GDestroyNotify)listener_free),
        .deadline.fire = on_deadline,
        .deadline_ns = IBWAY_NEVER,
        .watchdog.fire = on_watchdog,
        .drain.fire = on_drain,
    };
    *settings = (struct settings){0};
    systemd_inherit(&inheritance);

    bool opened = open_parts(daemon, &inheritance, error);

    inheritance_clear(&inheritance);
    if (!opened)
        return false;
    log_notice("ibwayd %s is starting", ibway_version());
    apply_settings(daemon);
    if (verbs_counters(daemon->verbs)->ports == 0)
        log_warning("there is no port to serve yet; lookups fail until one appears");
    return true;
}

/* Removing the ports has the resolver fail whatever still waits, the kernel's lookups included. */
static void fail_what_waits(struct daemon *daemon)
{
    struct ibway_port_status port;

    daemon->giving_up = true;
    while (ibway_resolver_port(daemon->resolver, 0, &port))
        daemon_step(daemon,
                    &(struct ibway_event){.type = IBWAY_EVENT_PORT_REMOVED, .port = port.id});
}

void daemon_run(struct daemon *daemon)
{
    loop_refresh_now(daemon->loop);
    systemd_notify("READY=1");
    on_watchdog(&daemon->watchdog);
    loop_run(daemon->loop);
    fail_what_waits(daemon);
    log_notice("stopped");
}

void daemon_clear(struct daemon *daemon)
{
    g_ptr_array_unref(daemon->listeners);
    g_clear_pointer(&daemon->clients, clients_free);
    g_clear_pointer(&daemon->control, control_free);
    g_clear_pointer(&daemon->verbs, verbs_free);
    g_clear_pointer(&daemon->host, host_free);
    g_clear_pointer(&daemon->preload, preload_free);
    g_clear_pointer(&daemon->names, names_free);
    g_clear_pointer(&daemon->users, users_free);
    g_clear_pointer(&daemon->resolver, ibway_resolver_free);
    if (daemon->signals.added)
        close(daemon->signals.fd);
    g_clear_pointer(&daemon->loop, loop_free);
    g_clear_pointer(&daemon->run_dir, run_dir_free);
    settings_clear(&daemon->settings);
}
