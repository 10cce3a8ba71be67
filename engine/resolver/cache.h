/*
 * What an endpoint knows of other hosts: addresses are bound to peers, and peers have a LID, a
 * QPN and paths. Each fact carries its time, and the newest wins in whatever order they come.
 */
#ifndef IBWAY_RESOLVER_CACHE_H
#define IBWAY_RESOLVER_CACHE_H

#include <glib.h>
#include <ibway/resolver.h>

struct endpoint;

/* What tells two paths to one peer apart. Nearly all paths have the plain key, all zero. */
struct path_key {
    uint64_t service_id;
    uint16_t qos_class;
    uint8_t traffic_class;
    uint8_t source_bits; /* the LIDs' low bits, where the LMC is not 0 */
    uint8_t target_bits;
};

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
    uint64_t heard_ns;     /* when a packet last told its LID and QPN */
    uint64_t asked_ns;     /* when the SA was last asked, and told its LID or that it has none */
    struct binding *alias; /* an address that it answers to, should it be an ibacm */
    struct cached_path path;
    uint32_t qpn : 24; /* 0 if unknown */
    uint32_t used : 1, has_keyed_paths : 1, pinned : 1, doomed : 1;
    uint16_t lid;  /* 0 if unknown */
    uint8_t group; /* 1 + the index of the best shared group; 0 if unknown */
};

/*
 * A binding keeps the LID and QPN that its peer had when it was heard, and holds only while they
 * last. Otherwise an address that has moved could be joined to its old owner's new LID, to give an
 * answer that was never true.
 */
struct binding {
    struct peer *peer;
    uint64_t heard_ns;
    uint32_t qpn : 24, origin : 4, used : 1, doomed : 1; /* IBWAY_ORIGIN_NONE: known to be wrong */
    uint16_t lid;
    uint8_t addr[]; /* a struct ibway_addr, cut off at its length */
};

struct cache {
    GHashTable *peers;       /* by GID */
    GHashTable *lids;        /* the same peers, by LID */
    GHashTable *bindings;    /* by address */
    GHashTable *keyed_paths; /* those without the plain key */
    uint32_t used_peers;
    uint32_t used_bindings;
};

bool path_key_equal(const struct path_key *a, const struct path_key *b);
bool path_key_is_plain(const struct path_key *key);
uint32_t path_key_hash(const struct path_key *key);

void cache_init(struct cache *cache);
void cache_destroy(struct cache *cache);

struct peer *cache_peer(const struct cache *cache, const struct ibway_gid *gid);
struct peer *cache_peer_at(const struct cache *cache, uint16_t lid);
struct binding *cache_binding(const struct cache *cache, const struct ibway_addr *addr);
/* The peer that an address of any type was last known to name. */
struct peer *cache_peer_named(const struct cache *cache, const struct ibway_addr *addr);
struct cached_path *cache_path(const struct cache *cache, struct peer *peer,
                               const struct path_key *key);
struct binding *binding_of_key(void *key);
struct ibway_addr binding_addr(const struct binding *binding);

/* These find or add. What no lookup wants is not added, giving NULL, at the cost of what is used.
 */
struct peer *cache_add_peer(struct endpoint *ep, const struct ibway_gid *gid, bool wanted);
struct binding *cache_add_binding(struct endpoint *ep, const struct ibway_addr *addr,
                                  struct peer *peer, bool wanted);
struct cached_path *cache_add_path(struct endpoint *ep, struct peer *peer,
                                   const struct path_key *key);

void cache_use_peer(struct cache *cache, struct peer *peer);
void cache_use_binding(struct cache *cache, struct binding *binding);
void binding_set_peer(struct binding *binding, struct peer *peer);
/* Gives the peer a LID that no other has, or 0. Its paths are dropped. */
void cache_set_lid(struct cache *cache, struct peer *peer, uint16_t lid);
void cache_drop_paths(struct cache *cache, struct peer *peer);
void cache_drop_all_paths(struct cache *cache);
/* Frees the peers and bindings marked as doomed, and all that hangs on those peers. */
void cache_sweep(struct cache *cache);

/* evict.c. False if there is no room for a record that nothing wants. */
bool evict_peers(struct endpoint *ep, bool wanted);
bool evict_bindings(struct endpoint *ep, bool wanted);

static inline uint64_t peer_confirmed_ns(const struct peer *peer)
{
    return MAX(peer->heard_ns, peer->asked_ns);
}

#endif
