/*
 * What a port's hosts and route files say. Files are not cache: this outlasts any flush, eviction
 * or change to the port, and the cache takes copies from it. While the files are being read again,
 * the old reading still counts, so that no lookup falls between the two.
 */
#ifndef IBWAY_CACHE_PRELOAD_H
#define IBWAY_CACHE_PRELOAD_H

#include "engine/cache/keys.h"

struct preloaded_path {
    uint64_t guid;
    uint64_t read_ns;
    uint16_t slid, dlid;
    uint8_t sl, mtu, rate;
};

/* One table of a million addresses would hold up every client for 40 ms each time it grew. */
#define PRELOAD_SHARDS 8

struct preload_reading {
    struct ibway_set *addresses; /* PRELOAD_SHARDS of them, or NULL before the first address */
    uint32_t address_count;
    struct ibway_set paths;        /* by GUID */
    struct ibway_set paths_by_lid; /* owns them */
    struct preload_reading *next;
};

/* With only `secret` set, it is empty. */
struct preload {
    const struct ibway_hash_key *secret;
    struct preload_reading latest, previous;
    struct preload_reading *garbage; /* a list of old readings, which are freed in pieces */
    uint32_t garbage_shard;
    uint32_t garbage_cursor;
};

void preload_begin(struct preload *preload);
/* Forgets whatever has not been added since preload_begin. */
void preload_end(struct preload *preload);
/* Frees a piece of what has been forgotten. True if there is more. */
bool preload_collect(struct preload *preload);
void preload_destroy(struct preload *preload);

/* A later line replaces an earlier one. A pkey of 0 is for every partition. */
void preload_add_address(struct preload *preload, const struct ibway_addr *addr, uint16_t pkey,
                         const struct ibway_gid *gid);
void preload_add_path(struct preload *preload, const struct ibway_path *path, uint64_t now_ns);

/* Each gives NULL if the files say nothing. The target of a path is a GID or a LID. */
const struct ibway_gid *preload_gid(const struct preload *preload, const struct ibway_addr *addr,
                                    uint16_t pkey);
const struct preloaded_path *preload_path(const struct preload *preload,
                                          const struct ibway_addr *target);

/* Calls back with each line of a reading, in an order in which adding them gives the same again. */
void preload_visit(const struct preload *preload, const struct preload_reading *reading,
                   void (*path)(void *context, const struct ibway_path *path, uint64_t read_ns),
                   void (*address)(void *context, const struct ibway_addr *addr, uint16_t pkey,
                                   const struct ibway_gid *gid),
                   void *context);

static inline bool preload_is_empty(const struct preload *preload)
{
    return !(preload->latest.address_count | preload->latest.paths.size |
             preload->previous.address_count | preload->previous.paths.size);
}

#endif
