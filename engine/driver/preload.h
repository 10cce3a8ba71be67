/* Turns what the route and hosts files say into one port's events, which can be taken in pieces. */
#ifndef IBWAY_PRELOAD_H
#define IBWAY_PRELOAD_H

#include "engine/config/files.h"

IBWAY_BEGIN_DECLS

/* Set the first five, and leave the rest zero. The files are borrowed. */
struct ibway_preload {
    uint32_t port;
    struct ibway_gid gid;
    const struct ibway_routes *routes; /* NULL for none */
    const struct ibway_host *hosts;
    size_t host_count;

    bool begun;
    bool ended;
    size_t route_cursor;
    size_t hosts_given;
    struct ibway_path path;
};

/*
 * The next event, from PRELOAD_BEGIN to PRELOAD_END. It is good until the next call. False after
 * the last. With no files, those two alone make the resolver forget what files said before.
 */
bool ibway_preload_next(struct ibway_preload *preload, struct ibway_event *event);

IBWAY_END_DECLS

#endif
