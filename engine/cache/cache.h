/*
 * What an endpoint knows of other hosts: addresses are bound to peers, and peers have a LID, a
 * QPN and paths. Each fact carries its time, and the newest wins in whatever order they come.
 *
 * This is the storage. learn.h has the rules for changing it, find.h those for reading it, and
 * evict.h keeps it within its size. A pointer to a record holds until the next record is added.
 */
#ifndef IBWAY_CACHE_CACHE_H
#define IBWAY_CACHE_CACHE_H

#include "engine/base/tally.h"
#include "engine/cache/keys.h"
#include "engine/cache/preload.h"

#include <glib.h>
#include <ibway/resolver.h>

/* A path record, less what its endpoint, peer and key already say. */
struct cached_path {
    uint64_t fetched_ns;
    uint32_t flow_label : 20, hop_limit : 8, origin : 4; /* IBWAY_ORIGIN_NONE: there is no path */
    uint16_t dlid;
    uint16_t pkey;
    uint16_t qos_class : 12, sl : 4;
    uint8_t reversible : 1, source_bits : 7;
    uint8_t traffic_class;
    uint8_t mtu, rate, packet_life;
    uint8_t preference;
};

struct peer {
    struct ibway_gid gid;
    uint64_t heard_ns;       /* when a packet last told its LID and QPN */
    uint64_t asked_ns;       /* when the SA was last asked, and told its LID or that it has none */
    uint32_t alias;          /* the hash of an address that it answers to, should it be an ibacm */
    uint32_t holders : 31;   /* the bindings and pins that point to it */
    uint32_t was_sought : 1; /* the group has been asked for it, in vain */
    struct cached_path path;
    uint32_t qpn : 24; /* 0 if unknown */
    uint32_t used : 1, has_keyed_paths : 1, pinned : 1;
    uint32_t removed : 1;      /* it is in no table, and is freed when its last holder lets go */
    uint32_t is_physical : 1;  /* it is known to be the port that its LID names */
    uint32_t is_virtual : 1;   /* it has said that it is not */
    uint32_t first_shared : 1; /* our partitions that come before this one have no path to it */
    uint32_t check_queued : 1;
    uint16_t lid;       /* 0 if unknown */
    uint16_t group : 2; /* 1 + the index of the best shared group; 0 if unknown */
    uint16_t rate_code : 5, mtu_code : 3, epoch : 6; /* as in struct ibway_acm_port */
};

/*
 * A binding keeps the LID and QPN that its peer had when it was heard, and holds only while they
 * last. Otherwise an address that has moved could be joined to its old owner's new LID, to give an
 * answer that was never true.
 */
struct binding {
    struct peer *peer;
    uint64_t heard_ns;
    uint32_t qpn : 24, origin : 4, used : 1; /* IBWAY_ORIGIN_NONE: known to be wrong */
    uint32_t contested : 1; /* it has moved since it was last used, perhaps between two claimants */
    uint16_t lid;
    uint8_t addr[]; /* a struct ibway_addr, cut off at its length */
};

/* With the first six set and the rest zero, it is empty. */
struct cache {
    const struct ibway_resolver_options *options;
    const struct ibway_port_info *port; /* where its paths start */
    struct tally *tally;
    const struct ibway_hash_key *secret;
    const struct preload *preload;
    const uint16_t *pkey;

    struct ibway_set peers;       /* by GID */
    struct ibway_set lids;        /* one peer for each LID: its physical port, if that is known */
    struct ibway_set bindings;    /* by address */
    struct ibway_set keyed_paths; /* those without the plain key, by GID and key */
    struct ibway_set keyed_lists; /* the first of each peer's list of those, by GID */
    uint32_t used_peers;
    uint32_t used_bindings;
    uint32_t evictions; /* of slices of peers, so far */
    GQueue garbage;

    uint64_t distrust_ns; /* what is older than this must be confirmed, if it can be */
    uint64_t moved_ns;    /* what is older than this was about another local LID or GID */
    uint64_t up_ns;       /* when the port last came up in this partition */
    uint64_t restored_ns; /* what is older than this is from a saved cache, and never served so */
    uint64_t arrival_ns;  /* when a new or changed peer last announced itself */
};

/* Empties the cache. Its records are freed by cache_collect. */
void cache_clear(struct cache *cache);
/* Frees a piece of what has been cleared. True if there is more. */
bool cache_collect(struct cache *cache);

/* Each gives NULL if there is none. */
struct peer *cache_peer(const struct cache *cache, const struct ibway_gid *gid);
struct peer *cache_peer_at(const struct cache *cache, uint16_t lid);
/* The peer that an address of any type was last known to name. */
struct peer *cache_peer_named(const struct cache *cache, const struct ibway_addr *addr);
struct binding *cache_binding(const struct cache *cache, const struct ibway_addr *addr);
struct cached_path *cache_path(const struct cache *cache, struct peer *peer,
                               const struct path_key *key);

/* An address that the peer has answered to, and still has. */
const struct binding *cache_alias(const struct cache *cache, const struct peer *peer);
void cache_set_alias(const struct cache *cache, struct peer *peer, const struct ibway_addr *addr);

/* Each binding in turn, then NULL. Start `cursor` at 0. */
const struct binding *cache_next_binding(const struct cache *cache, uint32_t *cursor);
/* Calls back with each path in one slice of those that have not the plain key. */
void cache_visit_keyed_paths(const struct cache *cache, uint32_t slices, uint32_t slice,
                             void (*visit)(void *context, const struct peer *peer,
                                           const struct path_key *key),
                             void *context);
/* Each path that has not the plain key in turn, then NULL. Start `cursor` at 0. */
const struct cached_path *cache_next_keyed_path(const struct cache *cache, uint32_t *cursor,
                                                const struct peer **peer, struct path_key *key);

/* These two add a record that is not there, whatever the cache's size. */
struct peer *cache_insert_peer(struct cache *cache, const struct ibway_gid *gid);
struct binding *cache_insert_binding(struct cache *cache, const struct ibway_addr *addr,
                                     struct peer *peer);
/* Finds or adds the place for a path. */
struct cached_path *cache_add_path(struct cache *cache, struct peer *peer,
                                   const struct path_key *key);

/* Marks a record as one that a lookup has used, so that it is the last to be evicted. */
void cache_use_peer(struct cache *cache, struct peer *peer);
void cache_use_binding(struct cache *cache, struct binding *binding);
/* Gives the peer a LID, which others may share, or 0. Its paths are dropped. */
void cache_set_lid(struct cache *cache, struct peer *peer, uint16_t lid);
/* Makes it the peer that is found by its LID. */
void cache_name_by_lid(struct cache *cache, struct peer *peer);
void cache_drop_paths(struct cache *cache, struct peer *peer);
void cache_drop_all_paths(struct cache *cache);
/* The peer's bindings can no longer be found, but stay in their table until they are removed. */
void cache_remove_peer(struct cache *cache, struct peer *peer);
void cache_remove_binding(struct cache *cache, struct binding *binding);
/* Removes all of a peer's bindings, which takes a search of the table. */
void cache_remove_bindings(struct cache *cache, const struct peer *peer);
/* Undoes `peer->holders++`. That may free a peer that has been removed. */
void peer_release(struct peer *peer);

struct ibway_addr binding_addr(const struct binding *binding);
void binding_set_peer(struct binding *binding, struct peer *peer);
/* False if the binding is known to be wrong, or its peer or our port has changed since. */
bool binding_holds(const struct cache *cache, const struct binding *binding);

/* What the files say of a name or an IP address, and of a GID or LID. False if they say nothing. */
bool cache_preloaded_gid(const struct cache *cache, const struct ibway_addr *addr,
                         struct ibway_gid *gid);
bool cache_preloaded_path(const struct cache *cache, const struct ibway_addr *target,
                          struct ibway_gid *dgid, struct cached_path *cached);

void path_pack(const struct cache *cache, struct cached_path *cached, const struct ibway_path *path,
               enum ibway_origin origin, uint64_t fetched_ns);
void path_unpack(const struct cache *cache, const struct peer *peer, const struct path_key *key,
                 const struct cached_path *cached, struct ibway_path *path);

#define LINK_LOCAL_PREFIX UINT64_C(0xfe80000000000000)

/* The link-local prefix, fe80::, stands for the prefix of whichever subnet the port is on. */
struct ibway_gid gid_on_subnet(const struct ibway_port_info *port, const struct ibway_gid *gid);
/* The same for an address, which is left alone unless it is a GID. */
struct ibway_addr addr_on_subnet(const struct ibway_port_info *port, const struct ibway_addr *addr);

/* The bits of a LID that choose among the paths to one port. */
static inline uint16_t lmc_mask(const struct ibway_port_info *port)
{
    return (uint16_t)((1U << port->lmc) - 1);
}

static inline bool path_is_from_sa(const struct cached_path *path)
{
    return path->origin == IBWAY_ORIGIN_SA || path->origin == IBWAY_ORIGIN_TABLE;
}

static inline bool path_is_built(const struct cached_path *path)
{
    return path->origin == IBWAY_ORIGIN_GROUP || path->origin == IBWAY_ORIGIN_DERIVED;
}

static inline uint64_t peer_confirmed_ns(const struct peer *peer)
{
    return MAX(peer->heard_ns, peer->asked_ns);
}

#endif
