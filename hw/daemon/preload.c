/* Reads the preload files, and passes their entries to the resolver. */
#include "hw/daemon/preload.h"

#include "engine/driver/preload.h"
#include "hw/loop/log.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_HOSTS_FILE ((size_t)128 * 1024 * 1024)
#define PIECE_SIZE 65536
#define SLICE_NS (2 * IBWAY_MS)
#define EVENTS_BETWEEN_CLOCKS 64

/* One pass over the files, for the ports that were waiting for it. */
struct pass {
    struct job job;
    struct preload *preload; /* NULL once it is abandoned */
    int abandoned;           /* the same, for the thread */
    bool reading;            /* the thread has all that follows */
    struct ibway_options options;
    GArray *ports; /* of struct ibway_preload */
    GArray *guids; /* theirs; NULL to check every section of the route file */
    struct ibway_routes *routes;
    struct ibway_host *hosts;
    size_t host_count;
    GPtrArray *report;
    size_t paths; /* of the first port, so far */
};

struct preload {
    struct daemon *daemon;
    char *files;        /* their names, sizes and times when last configured */
    GHashTable *served; /* the ids of ports that have been, or are being, filled */
    bool used;          /* files have been named, so the resolver must also hear that none is now */
    struct pass *pass;
    struct loop_timer timer;
};

static void read_routes(struct pass *pass)
{
    const char *path = pass->options.route_data_file;
    const GArray *guids = pass->guids;
    struct ibway_problems problems = {0};
    int fd = settings_open_file(path, pass->report);
    char piece[PIECE_SIZE];
    ssize_t size;

    if (fd < 0)
        return;
    pass->routes = ibway_routes_new(guids ? (const uint64_t *)(void *)guids->data : NULL,
                                    guids ? guids->len : 0, !guids, &problems);
    while ((size = read(fd, piece, sizeof piece)) > 0 && !g_atomic_int_get(&pass->abandoned) &&
           ibway_routes_feed(pass->routes, piece, (size_t)size))
        continue;
    if (size < 0)
        settings_report_unreadable(pass->report, path, g_strerror(errno));
    close(fd);
    ibway_routes_finish(pass->routes);
    settings_report(pass->report, path, &problems);
}

static void read_hosts(struct pass *pass)
{
    const char *path = pass->options.addr_data_file;
    struct ibway_problems problems = {0};
    size_t size = 0;
    g_autofree char *text = settings_read_file(path, MAX_HOSTS_FILE, &size, pass->report);

    pass->host_count = ibway_hosts_read(text, size, &pass->hosts, &problems);
    settings_report(pass->report, path, &problems);
}

static void read_files(struct job *job)
{
    struct pass *pass = IBWAY_OWNER(job, struct pass, job);

    if (pass->options.addr_preload)
        read_hosts(pass);
    if (pass->options.route_preload)
        read_routes(pass);
}

static void drop_contents(struct pass *pass)
{
    g_clear_pointer(&pass->routes, ibway_routes_free);
    g_free(pass->hosts);
}

void preload_check(const struct ibway_options *options, GPtrArray *report)
{
    struct pass pass = {.options = *options, .report = report};

    read_files(&pass.job);
    drop_contents(&pass);
}

static void free_pass(struct pass *pass)
{
    drop_contents(pass);
    g_array_unref(pass->ports);
    g_array_unref(pass->guids);
    g_ptr_array_unref(pass->report);
    g_free(pass);
}

static void end_pass(struct preload *preload)
{
    struct pass *pass = g_steal_pointer(&preload->pass);

    if (pass && pass->reading) {
        pass->preload = NULL;
        g_atomic_int_set(&pass->abandoned, 1);
    } else if (pass) {
        free_pass(pass);
    }
}

static void on_files_read(struct job *job)
{
    struct pass *pass = IBWAY_OWNER(job, struct pass, job);

    if (!pass->preload) {
        free_pass(pass);
        return;
    }
    pass->reading = false;
    for (unsigned i = 0; i < pass->report->len; i++)
        log_notice("preload: %s", (const char *)pass->report->pdata[i]);
    for (unsigned i = 0; i < pass->ports->len; i++) {
        struct ibway_preload *port = &g_array_index(pass->ports, struct ibway_preload, i);

        port->routes = pass->routes;
        port->hosts = pass->hosts;
        port->host_count = pass->host_count;
    }
    preload_update(pass->preload);
}

static void begin_pass(struct preload *preload)
{
    struct daemon *daemon = preload->daemon;
    const struct ibway_options *options = &daemon->settings.options;
    g_autoptr(GArray) ports = g_array_new(FALSE, FALSE, sizeof(struct ibway_preload));
    g_autoptr(GArray) guids = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    struct ibway_port_status port;

    preload->used |= options->route_preload || options->addr_preload;
    if (!preload->used)
        return;
    for (size_t i = 0; ibway_resolver_port(daemon->driver.resolver, i, &port); i++) {
        if (port.info->active && g_hash_table_add(preload->served, GUINT_TO_POINTER(port.id))) {
            g_array_append_vals(ports, &(struct ibway_preload){port.id, port.info->gids[0]}, 1);
            g_array_append_vals(guids, &(uint64_t){ibway_gid_guid(port.info->gids)}, 1);
        }
    }
    if (!ports->len)
        return;
    preload->pass = g_new(struct pass, 1);
    *preload->pass = (struct pass){.job = {read_files, on_files_read},
                                   .preload = preload,
                                   .reading = true,
                                   .options = *options,
                                   .ports = g_steal_pointer(&ports),
                                   .guids = g_steal_pointer(&guids),
                                   .report = g_ptr_array_new_with_free_func(g_free)};
    workers_run(&daemon->workers, &preload->pass->job);
}

/* Gives the first port a few events. False once it wants no more. */
static bool feed_port(struct preload *preload, struct ibway_preload *port)
{
    struct driver *driver = &preload->daemon->driver;
    const struct ibway_port_info *info = adapters_port(driver->adapters, port->port);
    struct pass *pass = preload->pass;
    struct ibway_event event;

    if (!info || !info->active) {
        g_hash_table_remove(preload->served, GUINT_TO_POINTER(port->port));
        return false;
    }
    for (unsigned count = 1; ibway_preload_next(port, &event); count++) {
        pass->paths += event.type == IBWAY_EVENT_PRELOAD_PATH && event.path->slid == info->lid;
        driver_step(driver, &event);
        if (count == EVENTS_BETWEEN_CLOCKS)
            return true;
    }
    if (pass->options.route_preload && !pass->paths)
        log_warning("%s port %u: the route file has no paths from this port at LID %u",
                    info->device, info->number, info->lid);
    log_notice("%s port %u: preloaded %zu paths and %zu addresses", info->device, info->number,
               pass->paths, pass->host_count);
    return false;
}

static void advance(struct loop_timer *timer)
{
    struct preload *preload = IBWAY_OWNER(timer, struct preload, timer);
    struct loop *loop = preload->daemon->loop;
    uint64_t until_ns = loop_refresh_now(loop) + SLICE_NS;
    struct pass *pass = preload->pass;

    if (!pass)
        begin_pass(preload);
    if (!pass || pass->reading)
        return;
    while (pass->ports->len && loop_refresh_now(loop) < until_ns) {
        if (!feed_port(preload, &g_array_index(pass->ports, struct ibway_preload, 0))) {
            g_array_remove_index(pass->ports, 0);
            pass->paths = 0;
        }
    }
    if (!pass->ports->len)
        end_pass(preload);
    preload_update(preload);
}

void preload_update(struct preload *preload)
{
    loop_timer_set(preload->daemon->loop, &preload->timer, 0);
}

bool preload_is_busy(const struct preload *preload)
{
    return preload->pass || ibway_timer_running(&preload->timer.queued);
}

static void describe_file(GString *description, bool used, const char *path)
{
    struct stat status;

    if (used && stat(path, &status) == 0)
        g_string_append_printf(description, "%s %ju %jd %jd.%ld", path, (uintmax_t)status.st_ino,
                               (intmax_t)status.st_size, (intmax_t)status.st_ctim.tv_sec,
                               status.st_ctim.tv_nsec);
    g_string_append_printf(description, " %d\n", used);
}

void preload_configure(struct preload *preload)
{
    const struct ibway_options *options = &preload->daemon->settings.options;
    g_autoptr(GString) files = g_string_new(NULL);

    describe_file(files, options->route_preload, options->route_data_file);
    describe_file(files, options->addr_preload, options->addr_data_file);
    if (g_strcmp0(files->str, preload->files) != 0) {
        g_free(preload->files);
        preload->files = g_strdup(files->str);
        g_hash_table_remove_all(preload->served);
        end_pass(preload);
    }
    preload_update(preload);
}

struct preload *preload_new(struct daemon *daemon)
{
    struct preload *preload = g_new0(struct preload, 1);

    preload->daemon = daemon;
    preload->served = g_hash_table_new(NULL, NULL);
    preload->timer.fire = advance;
    return preload;
}

void preload_free(struct preload *preload)
{
    loop_timer_set(preload->daemon->loop, &preload->timer, IBWAY_NEVER);
    end_pass(preload);
    g_hash_table_unref(preload->served);
    g_free(preload->files);
    g_free(preload);
}
