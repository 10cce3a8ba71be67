/* Reads the preload files, and passes their entries to the resolver. */
#include "hw/daemon/preload.h"

#include "hw/loop/log.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_HOSTS_FILE ((size_t)128 * 1024 * 1024)
#define PIECE_SIZE 65536
/* The kernel gives up after 2 s, and its requests wait while the daemon reads without turning. */
#define HURRY_NS (300 * IBWAY_MS)

/* One pass over the route file. */
struct reading {
    int fd;
    struct ibway_routes *routes;
    struct ibway_problems problems;
};

struct preload {
    struct daemon *daemon;
    char *files;        /* their names, sizes and times when last configured */
    GHashTable *served; /* the ids of ports that have been, or are being, filled */
    GArray *batch;      /* the ids of those that are being filled */
    struct reading reading;
    GPtrArray *report;
    struct loop_timer timer;
};

static void report_unreadable(GPtrArray *report, const char *path)
{
    g_ptr_array_add(report, g_strdup_printf("%s:1: cannot be read: %s", path, g_strerror(errno)));
}

static void begin_reading(struct reading *reading, const char *path, const GArray *guids,
                          GPtrArray *report)
{
    reading->routes = ibway_routes_new(guids ? (const uint64_t *)(void *)guids->data : NULL,
                                       guids ? guids->len : 0, !guids, &reading->problems);
    reading->fd = open(path, O_RDONLY | O_CLOEXEC | (guids ? O_NONBLOCK : 0));
    if (reading->fd < 0)
        report_unreadable(report, path);
}

/* Returns false once there is no more to read, having reported the problems. */
static bool read_piece(struct reading *reading, const char *path, GPtrArray *report)
{
    char piece[PIECE_SIZE];
    ssize_t size = reading->fd < 0 ? 0 : read(reading->fd, piece, sizeof piece);

    if (size > 0 && ibway_routes_feed(reading->routes, piece, (size_t)size))
        return true;
    if (size < 0)
        report_unreadable(report, path);
    ibway_routes_finish(reading->routes);
    settings_report(report, path, &reading->problems);
    return false;
}

static void end_reading(struct reading *reading)
{
    if (reading->routes && reading->fd >= 0)
        close(reading->fd);
    g_clear_pointer(&reading->routes, ibway_routes_free);
    ibway_problems_clear(&reading->problems);
}

static size_t read_hosts(const struct ibway_options *options, struct ibway_host **hosts,
                         GPtrArray *report)
{
    const char *path = options->addr_data_file;
    struct ibway_problems problems = {0};
    size_t size = 0;
    g_autofree char *text =
        options->addr_preload ? settings_read_file(path, MAX_HOSTS_FILE, &size, report) : NULL;
    size_t count = ibway_hosts_read(text, size, hosts, &problems);

    settings_report(report, path, &problems);
    return count;
}

void preload_check(const struct ibway_options *options, GPtrArray *report)
{
    g_autofree struct ibway_host *hosts = NULL;
    struct reading reading = {0};

    read_hosts(options, &hosts, report);
    if (!options->route_preload)
        return;
    begin_reading(&reading, options->route_data_file, NULL, report);
    while (read_piece(&reading, options->route_data_file, report))
        continue;
    end_reading(&reading);
}

static bool find_active_port(const struct preload *preload, uint32_t id,
                             struct ibway_port_status *port)
{
    for (size_t i = 0; ibway_resolver_port(preload->daemon->resolver, i, port); i++)
        if (port->id == id)
            return port->info->active && port->info->gid_count > 0;
    return false;
}

static void fill_port(struct preload *preload, uint32_t id, const struct ibway_host *hosts,
                      size_t host_count)
{
    struct ibway_port_status port;
    struct ibway_path path;
    size_t paths = 0, stale = 0;

    if (!find_active_port(preload, id, &port)) {
        g_hash_table_remove(preload->served, GUINT_TO_POINTER(id));
        return;
    }

    const struct ibway_port_info info = *port.info;
    const struct ibway_gid sgid = info.gids[0];
    const struct ibway_routes *routes = preload->reading.routes;

    for (size_t cursor = 0; routes && ibway_routes_next(routes, &sgid, &cursor, &path); paths++) {
        stale += path.slid != info.lid;
        daemon_step(
            preload->daemon,
            &(struct ibway_event){.type = IBWAY_EVENT_PRELOAD_PATH, .port = id, .path = &path});
    }
    for (size_t i = 0; i < host_count; i++) {
        struct ibway_event event = ibway_host_event(&hosts[i], id);

        daemon_step(preload->daemon, &event);
    }
    if (routes && paths == stale)
        log_warning("%s port %u: the route file has no paths from this port at LID %u", info.device,
                    info.number, info.lid);
    log_notice("%s port %u: preloaded %zu paths and %zu addresses", info.device, info.number,
               paths - stale, host_count);
}

static bool begin_batch(struct preload *preload)
{
    const struct ibway_options *options = &preload->daemon->settings.options;
    g_autoptr(GArray) guids = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    struct ibway_port_status port;

    if (!options->route_preload && !options->addr_preload)
        return false;
    for (size_t i = 0; ibway_resolver_port(preload->daemon->resolver, i, &port); i++) {
        if (port.info->active && port.info->gid_count > 0 &&
            g_hash_table_add(preload->served, GUINT_TO_POINTER(port.id))) {
            uint64_t guid = ibway_gid_guid(&port.info->gids[0]);

            g_array_append_val(preload->batch, port.id);
            g_array_append_val(guids, guid);
        }
    }
    if (guids->len > 0 && options->route_preload)
        begin_reading(&preload->reading, options->route_data_file, guids, preload->report);
    return guids->len > 0;
}

static void drop_batch(struct preload *preload)
{
    end_reading(&preload->reading);
    g_array_set_size(preload->batch, 0);
    g_ptr_array_set_size(preload->report, 0);
}

/* Does one short piece of work, or returns false if there is none. */
static bool advance(struct preload *preload)
{
    const struct ibway_options *options = &preload->daemon->settings.options;

    if (preload->batch->len == 0)
        return begin_batch(preload);
    if (preload->reading.routes &&
        read_piece(&preload->reading, options->route_data_file, preload->report))
        return true;

    g_autofree struct ibway_host *hosts = NULL;
    size_t host_count = read_hosts(options, &hosts, preload->report);

    for (unsigned i = 0; i < preload->report->len; i++)
        log_notice("preload: %s", (const char *)preload->report->pdata[i]);
    for (unsigned i = 0; i < preload->batch->len; i++)
        fill_port(preload, g_array_index(preload->batch, uint32_t, i), hosts, host_count);
    drop_batch(preload);
    return true;
}

static void on_timer(struct loop_timer *timer)
{
    struct preload *preload = IBWAY_OWNER(timer, struct preload, timer);

    if (advance(preload))
        preload_update(preload);
}

void preload_update(struct preload *preload)
{
    loop_timer_set(preload->daemon->loop, &preload->timer, loop_now(preload->daemon->loop));
}

static void describe_file(GString *description, bool used, const char *path)
{
    struct stat status;

    if (used && stat(path, &status) == 0)
        g_string_append_printf(description, "%s %jd %jd.%ld", path, (intmax_t)status.st_size,
                               (intmax_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    g_string_append_printf(description, " %d\n", used);
}

void preload_configure(struct preload *preload)
{
    const struct ibway_options *options = &preload->daemon->settings.options;
    struct loop *loop = preload->daemon->loop;
    g_autoptr(GString) files = g_string_new(NULL);
    uint64_t until_ns = loop_refresh_now(loop) + HURRY_NS;

    describe_file(files, options->route_preload, options->route_data_file);
    describe_file(files, options->addr_preload, options->addr_data_file);
    if (g_strcmp0(files->str, preload->files) != 0) {
        g_free(preload->files);
        preload->files = g_strdup(files->str);
        g_hash_table_remove_all(preload->served);
        drop_batch(preload);
    }
    while (advance(preload) && loop_refresh_now(loop) < until_ns)
        continue;
    preload_update(preload);
}

struct preload *preload_new(struct daemon *daemon)
{
    struct preload *preload = g_new0(struct preload, 1);

    preload->daemon = daemon;
    preload->served = g_hash_table_new(NULL, NULL);
    preload->batch = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    preload->report = g_ptr_array_new_with_free_func(g_free);
    preload->timer.fire = on_timer;
    return preload;
}

void preload_free(struct preload *preload)
{
    loop_timer_set(preload->daemon->loop, &preload->timer, IBWAY_NEVER);
    drop_batch(preload);
    g_hash_table_unref(preload->served);
    g_array_unref(preload->batch);
    g_ptr_array_unref(preload->report);
    g_free(preload->files);
    g_free(preload);
}
