/* The readers of ibacm's address file, and of the hosts and route files that preload a cache. */
#ifndef IBWAY_FILES_H
#define IBWAY_FILES_H

#include <ibway/resolver.h>

IBWAY_BEGIN_DECLS

#define IBWAY_MAX_LOCAL_ADDRESSES 4096
#define IBWAY_MAX_HOSTS ((size_t)1024 * 1024)

/* One line of ibacm_addr.cfg: `address device port pkey`. */
struct ibway_local_address {
    struct ibway_addr addr;
    char device[IBWAY_DEVICE_NAME_SIZE]; /* compare it without case */
    uint8_t port_number;
    uint16_t pkey; /* 0 for `default` */
    unsigned line;
};

/*
 * Returns the count of good lines; free `*addresses` with free(). A bad line is a skippable
 * error. An IP address is left out, with a warning, unless `allow_ips` (support_ips_in_addr_cfg) is
 * set.
 */
size_t ibway_addresses_read(const char *text, size_t size, bool allow_ips,
                            struct ibway_local_address **addresses,
                            struct ibway_problems *problems);

/*
 * Stands in for a missing address file. The host name, up to its first dot, goes on the first
 * active port, and NAME-N on the Nth. `addresses` needs room for port_count + 1. Returns the count.
 */
size_t ibway_addresses_default(const char *host_name, const struct ibway_port_info *const *ports,
                               size_t port_count, struct ibway_local_address *addresses);

/* One line of ibacm_hosts.data, `address GID`, for IBWAY_EVENT_PRELOAD_ADDRESS. */
struct ibway_host {
    struct ibway_addr addr;
    struct ibway_gid gid;
    uint16_t pkey; /* of the `[pkey = X]` heading above it; 0 for every partition */
};

/* Returns the count; free `*hosts` with free(). A bad line is a warning, and is left out. */
size_t ibway_hosts_read(const char *text, size_t size, struct ibway_host **hosts,
                        struct ibway_problems *problems);
struct ibway_event ibway_host_event(const struct ibway_host *host, uint32_t port);

/*
 * Reads ibacm_route.data, as OpenSM's dump_pr plugin writes it. The file holds every pair of
 * ports and can run to gigabytes, so it is fed in pieces of any size, and only the sections of the
 * given port GUIDs are kept. Rows of other sections are checked only under `check_all`. A bad line
 * is a warning, and is left out. `problems` is borrowed until the reader is finished.
 */
struct ibway_routes;

struct ibway_routes *ibway_routes_new(const uint64_t *port_guids, size_t count, bool check_all,
                                      struct ibway_problems *problems);
/* False, with an error, once the file has proved not to be text. */
bool ibway_routes_feed(struct ibway_routes *routes, const char *bytes, size_t size);
void ibway_routes_finish(struct ibway_routes *routes);
/*
 * After finishing: the paths from the port that has this GID, each for IBWAY_EVENT_PRELOAD_PATH.
 * Start `*cursor` at 0. Returns false after the last.
 */
bool ibway_routes_next(const struct ibway_routes *routes, const struct ibway_gid *sgid,
                       size_t *cursor, struct ibway_path *path);
void ibway_routes_free(struct ibway_routes *routes);

IBWAY_END_DECLS

#endif
