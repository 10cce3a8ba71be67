/* The paths of the route file, and then the addresses of the hosts file. */
#include "engine/driver/preload.h"

bool ibway_preload_next(struct ibway_preload *preload, struct ibway_event *event)
{
    *event = (struct ibway_event){.port = preload->port};
    if (preload->ended)
        return false;
    if (!preload->begun) {
        event->type = IBWAY_EVENT_PRELOAD_BEGIN;
        preload->begun = true;
    } else if (preload->routes && !preload->hosts_given &&
               ibway_routes_next(preload->routes, &preload->gid, &preload->route_cursor,
                                 &preload->path)) {
        event->type = IBWAY_EVENT_PRELOAD_PATH;
        event->path = &preload->path;
    } else if (preload->hosts_given < preload->host_count) {
        *event = ibway_host_event(&preload->hosts[preload->hosts_given++], preload->port);
    } else {
        event->type = IBWAY_EVENT_PRELOAD_END;
        preload->ended = true;
    }
    return true;
}
