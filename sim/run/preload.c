/* Preloading a simulated daemon's cache from the files that its options name. */
#include "sim/run/preload.h"

#include "engine/driver/preload.h"
#include "sim/input.h"

#include <stdlib.h>
#include <string.h>

#define MAX_FILE_SIZE ((size_t)1024 * 1024 * 1024)

struct files {
    uint64_t guid;
    struct ibway_routes *routes;
    struct ibway_host *hosts;
    size_t host_count;
};

static void read_hosts(struct files *files, const char *text, size_t size,
                       struct ibway_problems *problems)
{
    files->host_count = ibway_hosts_read(text, size, &files->hosts, problems);
}

static void read_routes(struct files *files, const char *text, size_t size,
                        struct ibway_problems *problems)
{
    files->routes = ibway_routes_new(&files->guid, 1, false, problems);
    ibway_routes_feed(files->routes, text, size);
    ibway_routes_finish(files->routes);
}

/* The daemon would skip a bad line. Here it is bad input: the point is to try the file out. */
static bool load(struct daemon_port *port, const char *name, struct files *files,
                 void (*reader)(struct files *, const char *, size_t, struct ibway_problems *),
                 GError **error)
{
    g_autofree char *path = scenario_path(port->daemon->run->scenario, name);
    struct ibway_problems problems = {0};
    const char *given =
        scenario_file(port->daemon->run->scenario, name, port->daemon->run->journal.line);
    size_t size = given ? strlen(given) : 0;
    g_autofree char *text = given ? g_strdup(given) : input_read(path, MAX_FILE_SIZE, &size, error);

    if (!text)
        return false;
    reader(files, text, size, &problems);
    if (!problems.count)
        return true;
    input_report(error, path, &problems);
    return false;
}

bool daemon_preload(struct daemon_port *port, GError **error)
{
    const struct ibway_options *options = port->daemon->options;

    if (port->preloaded || !port->port->active || daemon_is_paused(port->daemon))
        return true;
    port->preloaded = true;
    if (!options->route_preload && !options->addr_preload)
        return true;

    struct files files = {ibway_gid_guid(&port->port->gid)};
    bool good =
        (!options->route_preload ||
         load(port, options->route_data_file, &files, read_routes, error)) &&
        (!options->addr_preload || load(port, options->addr_data_file, &files, read_hosts, error));
    struct ibway_preload preload = {port->port->ordinal, port->port->gid, files.routes, files.hosts,
                                    files.host_count};

    for (struct ibway_event event; good && ibway_preload_next(&preload, &event);)
        daemon_step(port->daemon, &event);
    g_clear_pointer(&files.routes, ibway_routes_free);
    free(files.hosts);
    return good;
}

bool daemon_reload(struct daemon *daemon, GError **error)
{
    for (uint32_t i = 0; daemon->resolver && i < daemon->host->port_count; i++) {
        daemon->ports[i].preloaded = false;
        if (!daemon_preload(&daemon->ports[i], error))
            return false;
    }
    return true;
}
