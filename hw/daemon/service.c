/* Starts, wires and stops the daemon's parts. */
#include "hw/daemon/service.h"

#include "hw/daemon/cache_file.h"
#include "hw/daemon/clients.h"
#include "hw/daemon/control.h"
#include "hw/daemon/failure.h"
#include "hw/daemon/listener.h"
#include "hw/daemon/names.h"
#include "hw/daemon/preload.h"
#include "hw/daemon/recorder.h"
#include "hw/daemon/reload.h"
#include "hw/daemon/run_dir.h"
#include "hw/daemon/users.h"
#include "hw/loop/log.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* A lookup of a dead host would otherwise hold up a restart for its whole deadline. */
#define DRAIN_NS (3 * IBWAY_SECOND)
#define DRAIN_POLL_NS (2 * IBWAY_MS)
/* At start, new clients wait this long for the preload files, so that they find the cache warm. */
#define PRELOAD_PATIENCE_NS (2 * IBWAY_SECOND)

static void on_notice(void *context, const struct ibway_action *action)
{
    const struct daemon *daemon = context;
    const struct ibway_port_info *port = adapters_port(daemon->driver.adapters, action->port);
    enum ibway_notice what = action->notice.what;
    const char *text = ibway_notice_text(what);
    char addr[IBWAY_ADDR_TEXT_SIZE], gids[2][IBWAY_ADDR_TEXT_SIZE];

    if (!port)
        return;
    if (what == IBWAY_NOTICE_JOINED)
        log_info("%s port %u, pkey 0x%04x: %s (MLID 0x%04x)", port->device, port->number,
                 action->notice.pkey, text, action->notice.value);
    else if (what == IBWAY_NOTICE_JOIN_REFUSED)
        log_warning("%s port %u, pkey 0x%04x: %s (status 0x%04x)", port->device, port->number,
                    action->notice.pkey, text, action->notice.value);
    else if (what == IBWAY_NOTICE_ADDRESS_CONFLICT)
        log_warning("%s port %u, pkey 0x%04x: %s: %s is claimed by %s and by %s", port->device,
                    port->number, action->notice.pkey, text,
                    ibway_addr_format(&action->notice.addr, addr),
                    ibway_gid_format(&action->notice.gids[0], gids[0]),
                    ibway_gid_format(&action->notice.gids[1], gids[1]));
    else if (what == IBWAY_NOTICE_PORT_UP || what == IBWAY_NOTICE_PORT_CHANGED)
        log_notice("%s port %u: %s (LID %u)", port->device, port->number, text, port->lid);
    else
        log_line(what == IBWAY_NOTICE_SA_BACK ? LOG_SEVERITY_NOTICE : LOG_SEVERITY_WARNING,
                 "%s port %u: %s", port->device, port->number, text);
}

static void on_answer(void *context, const struct ibway_answer *given)
{
    const struct daemon *daemon = context;
    struct ibway_answer changed;
    const struct ibway_answer *answer = given;

    /* The status of a port that has gone would blame the caller's source address. */
    if (daemon->giving_up && given->status != IBWAY_OK) {
        changed = *given;
        changed.status = IBWAY_NOT_CONNECTED;
        answer = &changed;
    }
    if (answer->cookie & CONTROL_COOKIE)
        control_answer(daemon->control, answer);
    else
        clients_answer(daemon->clients, answer);
}

static void from_adapters(void *context, const struct ibway_event *event)
{
    struct daemon *daemon = context;

    driver_step(&daemon->driver, event);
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
        driver_step(&daemon->driver, event);
}

static void on_kernel_answered(void *context, const struct ibway_answer *answer, uint64_t took_ns)
{
    const struct daemon *daemon = context;

    clients_count_kernel_answer(daemon->clients, answer, took_ns);
}

static bool divert_to_providers(void *context, const struct ibway_event *event)
{
    return providers_take(((struct daemon *)context)->providers, event);
}

static void perform_for_providers(void *driver, const struct ibway_action *action)
{
    driver_perform(driver, action);
}

static const struct ibway_port_info *read_port_for_providers(void *driver, uint32_t id)
{
    return adapters_port(((struct driver *)driver)->adapters, id);
}

static void load_providers(struct daemon *daemon)
{
    const struct arguments *arguments = daemon->arguments;
    const struct provider_link link = {daemon->loop, daemon->settings.options.resolver,
                                       perform_for_providers, read_port_for_providers,
                                       &daemon->driver};
    g_autofree char *options_file = g_canonicalize_filename(
        arguments->options_file ? arguments->options_file : DEFAULT_OPTIONS_FILE,
        arguments->start_dir);

    daemon->providers = providers_new(&daemon->settings.options, options_file, &link);
    daemon->driver.divert = daemon->providers ? divert_to_providers : NULL;
}

static void check_drained(struct loop_task *task)
{
    struct service *service = IBWAY_OWNER(task, struct service, drain_check);
    struct daemon *daemon = &service->daemon;
    uint64_t now_ns = loop_now(daemon->loop);
    const struct client_counters *clients = clients_counters(daemon->clients);
    /* Under systemd, the next daemon sends what a slow reader has left unsent. */
    uint64_t owed =
        clients->waiting - clients->abandoned + (daemon->arguments->systemd ? 0 : clients->unsent);

    if (now_ns >= service->drain_until_ns || owed + control_waiting(daemon->control) == 0)
        loop_quit(daemon->loop);
    else
        loop_timer_set(daemon->loop, &service->drain, now_ns + DRAIN_POLL_NS);
}

/* Requests that came in this turn are read by a task, and must be counted as owed. */
static void on_drain(struct loop_timer *timer)
{
    struct service *service = IBWAY_OWNER(timer, struct service, drain);

    loop_defer(service->daemon.loop, &service->drain_check);
}

static void begin_stopping(struct service *service)
{
    struct daemon *daemon = &service->daemon;
    uint64_t now_ns = loop_now(daemon->loop);

    if (service->drain_until_ns) {
        service->drain_until_ns = now_ns;
        return;
    }
    log_notice("stopping");
    systemd_notify("STOPPING=1");
    daemon->serving = false;
    service->drain_until_ns = now_ns + DRAIN_NS;
    loop_timer_set(daemon->loop, &service->drain, now_ns + DRAIN_POLL_NS);
}

static void on_signal(struct loop_watch *watch, uint32_t events G_GNUC_UNUSED)
{
    struct service *service = IBWAY_OWNER(watch, struct service, signals);
    struct daemon *daemon = &service->daemon;
    struct signalfd_siginfo signal;

    if (read(watch->fd, &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo == SIGHUP)
        reload_request(daemon->reload, NULL);
    else
        begin_stopping(service);
}

static bool watch_signals(struct service *service, GError **error)
{
    sigset_t signals;

    /* A write that a recording or the log cannot make is an error, not the daemon's end. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    int fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);

    service->signals.ready = on_signal;
    return (fd >= 0 && loop_watch_add(service->daemon.loop, &service->signals, fd, EPOLLIN)) ||
           fail_errno(error, "cannot watch for signals");
}

static void on_watchdog(struct loop_timer *timer)
{
    struct service *service = IBWAY_OWNER(timer, struct service, watchdog);
    struct daemon *daemon = &service->daemon;
    uint64_t interval_ns = systemd_watchdog_interval_ns();

    if (!interval_ns)
        return;
    systemd_notify("WATCHDOG=1");
    loop_timer_set(daemon->loop, timer, loop_now(daemon->loop) + interval_ns);
}

static bool add_listener(struct service *service, int fd, void (*accepted)(void *context, int fd),
                         void *context, GError **error)
{
    struct listener *listener =
        fd < 0 ? NULL : listener_new(service->daemon.loop, fd, accepted, context, error);

    if (listener)
        g_ptr_array_add(service->listeners, listener);
    return listener;
}

static bool open_sockets(struct service *service, GArray *inherited, GError **error)
{
    struct daemon *daemon = &service->daemon;

    if (inherited->len == 0) {
        int fd = run_dir_listen(daemon->run_dir, &daemon->settings.options, error);

        if (fd < 0)
            return false;
        if (daemon->arguments->systemd)
            systemd_store_listener(fd);
        g_array_append_val(inherited, fd);
    }
    for (unsigned i = 0; i < inherited->len; i++)
        if (!add_listener(service, g_array_index(inherited, int, i), clients_accept,
                          daemon->clients, error))
            return false;
    return add_listener(service, run_dir_listen_for_control(daemon->run_dir, error), control_accept,
                        daemon->control, error);
}

static bool open_parts(struct service *service, struct inheritance *inheritance, GError **error)
{
    static const struct driver_calls calls = {on_answer, on_notice, from_adapters, from_host,
                                              on_kernel_answered};
    struct daemon *daemon = &service->daemon;
    const struct ibway_options *options = &daemon->settings.options;

    daemon->run_dir = run_dir_lock(daemon->arguments, options->lock_file, error);
    if (!daemon->run_dir)
        return false;
    reload_open_log(options);
    daemon->loop = daemon->workers.loop = loop_new();
    if (!daemon->loop)
        return fail_errno(error, "cannot make the event loop");
    daemon->started_ns = loop_now(daemon->loop);
    daemon->users = users_new();
    daemon->control = control_new(daemon);
    daemon->names = names_new(daemon);
    daemon->preload = preload_new(daemon);
    daemon->reload = reload_new(daemon);
    daemon->recorder = recorder_new(daemon);
    if (!watch_signals(service, error) ||
        !driver_start(&daemon->driver, daemon->loop, &options->resolver, &calls, daemon, error))
        return false;
    load_providers(daemon);
    daemon->clients = clients_new(daemon, inheritance, error);
    return daemon->clients && open_sockets(service, inheritance->listeners, error);
}

static void await_preload(struct service *service)
{
    struct daemon *daemon = &service->daemon;
    uint64_t until_ns = loop_refresh_now(daemon->loop) + PRELOAD_PATIENCE_NS;

    /* The adapters' own timer ends a turn at least every two seconds. */
    while (reload_is_applying(daemon) && loop_now(daemon->loop) < until_ns &&
           !service->drain_until_ns)
        loop_turn(daemon->loop, true);
}

bool service_start(struct service *service, const struct arguments *arguments,
                   struct settings *settings, struct inheritance *inheritance, GError **error)
{
    struct daemon *daemon = &service->daemon;

    *service = (struct service){
        .daemon = {.arguments = arguments, .settings = *settings},
        .listeners = g_ptr_array_new_with_free_func((GDestroyNotify)listener_free),
        .watchdog.fire = on_watchdog,
        .drain.fire = on_drain,
        .drain_check.run = check_drained,
    };
    *settings = (struct settings){0};
    if (!open_parts(service, inheritance, error))
        return false;
    if (daemon->settings.options.kernel_queries)
        host_serve_kernel(daemon->driver.host, inheritance->kernel_fd);
    else if (inheritance->kernel_fd >= 0)
        host_decline_kernel(inheritance->kernel_fd);
    inheritance->kernel_fd = -1;
    log_notice("ibwayd %s is starting", ibway_version());
    reload_apply(daemon);
    cache_file_restore(daemon);
    if (adapters_counters(daemon->driver.adapters).ports == 0)
        log_warning("there is no port to serve yet; lookups fail until one appears");
    await_preload(service);
    for (unsigned i = 0; i < service->listeners->len; i++)
        listener_start(service->listeners->pdata[i]);
    return true;
}

/* Removing the ports has the resolver fail whatever still waits, the kernel's lookups included. */
static void fail_what_waits(struct daemon *daemon)
{
    struct ibway_port_status port;

    daemon->giving_up = true;
    while (ibway_resolver_port(daemon->driver.resolver, 0, &port))
        driver_step(&daemon->driver,
                    &(struct ibway_event){.type = IBWAY_EVENT_PORT_REMOVED, .port = port.id});
}

void service_run(struct service *service)
{
    struct daemon *daemon = &service->daemon;

    loop_refresh_now(daemon->loop);
    daemon->serving = !service->drain_until_ns;
    if (daemon->serving)
        systemd_notify("READY=1");
    on_watchdog(&service->watchdog);
    loop_run(daemon->loop);
    cache_file_save(daemon);
    fail_what_waits(daemon);
    log_notice("stopped");
}

void service_clear(struct service *service)
{
    struct daemon *daemon = &service->daemon;

    g_ptr_array_unref(service->listeners);
    g_clear_pointer(&daemon->clients, clients_free);
    g_clear_pointer(&daemon->control, control_free);
    g_clear_pointer(&daemon->preload, preload_free);
    workers_stop(&daemon->workers);
    g_clear_pointer(&daemon->recorder, recorder_free);
    g_clear_pointer(&daemon->reload, reload_free);
    g_clear_pointer(&daemon->providers, providers_free);
    driver_clear(&daemon->driver);
    g_clear_pointer(&daemon->names, names_free);
    g_clear_pointer(&daemon->users, users_free);
    if (service->signals.added)
        close(service->signals.fd);
    g_clear_pointer(&daemon->loop, loop_free);
    g_clear_pointer(&daemon->run_dir, run_dir_free);
    settings_clear(&daemon->settings);
}
