/* Preloading a simulated daemon's cache from the files that its options name. */
#include "sim/run/preload.h"

#include "engine/config/files.h"
#include "sim/input.h"

#include <stdlib.h>

#define MAX_FILE_SIZE ((size_t)1024 * 1024 * 1024)

static void load_hosts(struct daemon_port *port, const char *text, size_t size,
                       struct ibway_problems *problems)
{
    struct ibway_host *hosts = NULL;
    size_t count = ibway_hosts_read(text, size, &hosts, problems);

    for (size_t i = 0; i < count; i++) {
        struct ibway_event event = ibway_host_event(&hosts[i], port->port->ordinal);

        daemon_step(port->daemon, &event);
    }
    free(hosts);
}

static void load_routes(struct daemon_port *port, const char *text, size_t size,
                        struct ibway_problems *problems)
{
    uint64_t guid = ibway_gid_guid(&port->port->gid);
    struct ibway_routes *routes = ibway_routes_new(&guid, 1, false, problems);
    struct ibway_path path;

    ibway_routes_feed(routes, text, size);
    ibway_routes_finish(routes);
    for (size_t cursor = 0; ibway_routes_next(routes, &port->port->gid, &cursor, &path);)
        daemon_step(port->daemon, &(struct ibway_event){IBWAY_EVENT_PRELOAD_PATH,
                                                        port->port->ordinal, .path = &path});
    ibway_routes_free(routes);
}

/* The daemon would skip a bad line. Here it is bad input: the point is to try the file out. */
static bool load(struct daemon_port *port, const char *name,
                 void (*reader)(struct daemon_port *, const char *, size_t,
                                struct ibway_problems *),
                 GError **error)
{
    g_autofree char *path = scenario_path(port->daemon->run->scenario, name);
    struct ibway_problems problems = {0};
    size_t size;
    g_autofree char *text = input_read(path, MAX_FILE_SIZE, &size, error);

    if (!text)
        return false;
    reader(port, text, size, &problems);
    if (!problems.count)
        return true;
    input_report(error, path, &problems);
    return false;
}

/* Once in a daemon's life for each port, when it is first active. */
bool daemon_preload(struct daemon_port *port, GError **error)
{
    const struct ibway_options *options = port->daemon->options;

    if (port->preloaded || !port->port->active || daemon_is_paused(port->daemon))
        return true;
    port->preloaded = true;
    return (!options->route_preload || load(port, options->route_data_file, load_routes, error)) &&
           (!options->addr_preload || load(port, options->addr_data_file, load_hosts, error));
}
