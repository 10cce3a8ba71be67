/* Reads the settings again, and puts them into force. */
#include "hw/daemon/reload.h"

#include "hw/daemon/names.h"
#include "hw/daemon/preload.h"
#include "hw/daemon/run_dir.h"
#include "hw/daemon/systemd.h"
#include "hw/loop/log.h"

/* A reload is reported once the preload files are in the cache, or after this long. */
#define PRELOAD_PATIENCE_NS (5 * IBWAY_SECOND)
#define PRELOAD_POLL_NS (2 * IBWAY_MS)

struct reload {
    struct daemon *daemon;
    GQueue waiting; /* for the reload that is under way */
    GQueue next;    /* for the one after it */
    bool wanted;

    GPtrArray *report; /* NULL unless one is under way. While `job` runs, it has the next two. */
    struct settings fresh;
    bool good;
    struct job job;
    struct loop_timer poll;
    uint64_t until_ns;
};

void reload_open_log(const struct ibway_options *options)
{
    g_autoptr(GError) error = NULL;

    log_set_level(options->log_level);
    if (!log_open(options->log_file, &error))
        log_warning("%s; logging here instead", error->message);
}

void reload_apply(struct daemon *daemon)
{
    host_want_kernel(daemon->driver.host, daemon->settings.options.kernel_queries);
    providers_set_log_level(daemon->settings.options.log_level);
    adapters_configure(daemon->driver.adapters, &daemon->settings.options);
    names_update(daemon->names);
    names_warn_of_strays(daemon->names);
    preload_configure(daemon->preload);
    run_dir_publish(daemon->run_dir, !daemon->settings.options.acme_plus_kernel_only);
}

bool reload_is_applying(const struct daemon *daemon)
{
    return names_are_busy(daemon->names) || preload_is_busy(daemon->preload);
}

static void keep_until_restart(struct ibway_options *fresh, const struct ibway_options *old,
                               GPtrArray *report)
{
    if (fresh->server_mode != old->server_mode || fresh->server_port != old->server_port ||
        !g_str_equal(fresh->lock_file, old->lock_file))
        g_ptr_array_add(report, g_strdup("server_mode, server_port and lock_file keep their old "
                                         "values until the daemon is restarted"));
    if (!providers_are_the_same(fresh, old))
        g_ptr_array_add(report, g_strdup("provider and provider_lib_path keep their old values "
                                         "until the daemon is restarted"));
    fresh->providers = old->providers;
    g_strlcpy(fresh->provider_lib_path, old->provider_lib_path, sizeof fresh->provider_lib_path);
    fresh->server_mode = old->server_mode;
    fresh->server_port = old->server_port;
    g_strlcpy(fresh->lock_file, old->lock_file, sizeof fresh->lock_file);
}

static void begin(struct reload *reload)
{
    reload->wanted = false;
    while (reload->next.head) {
        GList *link = g_queue_pop_head_link(&reload->next);

        IBWAY_OWNER(link, struct reload_waiter, link)->queue = &reload->waiting;
        g_queue_push_tail_link(&reload->waiting, link);
    }
    if (reload->daemon->arguments->systemd && reload->daemon->serving)
        systemd_notify("RELOADING=1\nMONOTONIC_USEC=%" G_GINT64_FORMAT, g_get_monotonic_time());
    reload->report = g_ptr_array_new_with_free_func(g_free);
    workers_run(&reload->daemon->workers, &reload->job);
}

static void read_files(struct job *job)
{
    struct reload *reload = IBWAY_OWNER(job, struct reload, job);

    reload->good =
        settings_read(&reload->fresh, reload->daemon->arguments, reload->report) < SETTINGS_SKIPPED;
}

static void finish(struct loop_timer *timer)
{
    struct reload *reload = IBWAY_OWNER(timer, struct reload, poll);
    struct daemon *daemon = reload->daemon;
    uint64_t now_ns = loop_now(daemon->loop);

    if (reload->good && reload_is_applying(daemon) && now_ns < reload->until_ns) {
        loop_timer_set(daemon->loop, timer, now_ns + PRELOAD_POLL_NS);
        return;
    }
    if (reload->good) {
        daemon->reloads++;
        log_notice("reloaded");
    } else {
        daemon->failed_reloads++;
        log_error("not reloaded: the old settings stay in force");
    }
    if (daemon->serving)
        systemd_notify("READY=1");
    while (reload->waiting.head) {
        struct reload_waiter *waiter =
            IBWAY_OWNER(reload->waiting.head, struct reload_waiter, link);

        reload_forget(waiter);
        waiter->done(waiter, reload->good, reload->report);
    }
    g_clear_pointer(&reload->report, g_ptr_array_unref);
    if (reload->wanted)
        begin(reload);
}

static void on_files_read(struct job *job)
{
    struct reload *reload = IBWAY_OWNER(job, struct reload, job);
    struct daemon *daemon = reload->daemon;

    if (daemon->workers.stopping)
        return;
    if (reload->good) {
        struct settings old = daemon->settings;

        keep_until_restart(&reload->fresh.options, &old.options, reload->report);
        daemon->settings = reload->fresh;
        reload->fresh = old;
    }
    settings_clear(&reload->fresh);
    /* Even after a bad file, so that rotating the log always works. */
    reload_open_log(&daemon->settings.options);
    for (unsigned i = 0; i < reload->report->len; i++)
        log_notice("%s", (const char *)reload->report->pdata[i]);
    if (reload->good) {
        driver_step(&daemon->driver,
                    &(struct ibway_event){.type = IBWAY_EVENT_OPTIONS,
                                          .options = &daemon->settings.options.resolver});
        reload_apply(daemon);
    }
    reload->until_ns = loop_now(daemon->loop) + PRELOAD_PATIENCE_NS;
    loop_timer_set(daemon->loop, &reload->poll, 0);
}

void reload_request(struct reload *reload, struct reload_waiter *waiter)
{
    if (waiter) {
        waiter->queue = &reload->next;
        g_queue_push_tail_link(&reload->next, &waiter->link);
    }
    reload->wanted = true;
    if (!reload->report)
        begin(reload);
}

void reload_forget(struct reload_waiter *waiter)
{
    if (waiter->queue)
        g_queue_unlink(g_steal_pointer(&waiter->queue), &waiter->link);
}

struct reload *reload_new(struct daemon *daemon)
{
    struct reload *reload = g_new0(struct reload, 1);

    reload->daemon = daemon;
    reload->job = (struct job){read_files, on_files_read};
    reload->poll.fire = finish;
    return reload;
}

void reload_free(struct reload *reload)
{
    loop_timer_set(reload->daemon->loop, &reload->poll, IBWAY_NEVER);
    settings_clear(&reload->fresh);
    g_clear_pointer(&reload->report, g_ptr_array_unref);
    g_free(reload);
}
