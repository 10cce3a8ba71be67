/* The paths of the route file, and then the addresses of the hosts file. */
#include "engine/driver/preload.h"

bool ibway_preload_next(struct ibway_preload *preload, struct ibway_event *event)
{
    if (preload->routes &&
        ibway_routes_next(preload->routes, &preload->gid, &preload->route_cursor, &preload->path)) {
        *event =
            (struct ibway_event){IBWAY_EVENT_PRELOAD_PATH, preload->port, .path = &preload->path};
        return true;
    }
    preload->routes = NULL;
    if (preload->hosts_given == preload->host_count)
        return false;
    *event = ibway_host_event(&preload->hosts[preload->hosts_given++], preload->port);
    return true;
}
