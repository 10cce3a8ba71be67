/* Storing the files' lines, and waking the lookups that they answer. */
#include "engine/resolver/from_files.h"

#include "engine/resolver/wake.h"

/*
 * A lookup copies what it needs into the cache. While there is plenty of room that is done at once
 * too, so that an operator sees the entries there.
 */
static void copy_early(struct cache *cache, const struct ibway_addr *target)
{
    uint32_t room = (uint32_t)cache->options->cache_size / 2;

    if (cache->peers.size < room && cache->bindings.size < room)
        learn_from_files(cache, target, false);
}

void on_preload_timer(struct port *port)
{
    if (preload_collect(&port->clients.preload))
        context_start_timer(port->waiters->context, &port->preload_timer, TIMER_PRELOAD, IBWAY_MS);
}

void on_preload(struct port *port, const struct ibway_event *event)
{
    struct preload *preload = &port->clients.preload;
    struct ibway_addr target;

    if (event->type == IBWAY_EVENT_PRELOAD_PATH) {
        target = ibway_addr_of_gid(&event->path->dgid);
        preload_add_path(preload, event->path, port->waiters->context->now_ns);
    } else if (event->type == IBWAY_EVENT_PRELOAD_ADDRESS) {
        target = event->neighbour.addr;
        preload_add_address(preload, &target, event->neighbour.pkey, &event->neighbour.gid);
    } else {
        (event->type == IBWAY_EVENT_PRELOAD_BEGIN ? preload_begin : preload_end)(preload);
        on_preload_timer(port);
        return;
    }
    for (unsigned i = 0; i < port->endpoints->len; i++) {
        struct endpoint *ep = endpoint_at(port, i);

        copy_early(&ep->local.cache, &target);
        if (event->type == IBWAY_EVENT_PRELOAD_ADDRESS)
            wake_for_address(ep, &target);
    }
}
