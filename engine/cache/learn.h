/*
 * Folding what packets, the SA, the neighbour table and files say into the cache. News may come in
 * any order, so each function compares times, and keeps whichever fact is newer. `wanted` is as in
 * evict.h.
 */
#ifndef IBWAY_CACHE_LEARN_H
#define IBWAY_CACHE_LEARN_H

#include "engine/cache/cache.h"
#include "engine/wire/acm.h"

/* A packet's sender. */
struct sender {
    struct ibway_gid gid;
    uint64_t heard_ns;
    uint32_t qpn;
    uint16_t lid;
    uint8_t group; /* as in struct peer */
    struct ibway_acm_port port;
};

enum learnt {
    LEARNT_NOTHING, /* it was old news, or there was no room for it */
    LEARNT_PEER,
    LEARNT_PEER_CHANGED, /* its port has changed, so answers on their way may be out of date */
};

/* `addr` is a name or IP address that the sender owns, or NULL. */
enum learnt learn_sender(struct cache *cache, const struct sender *from,
                         const struct ibway_addr *addr, bool announced, bool wanted);
/* Whether a packet that is delivered late says nothing that the cache has not heard since. */
bool learn_is_old_news(const struct cache *cache, const struct sender *from,
                       const struct ibway_addr *addr);
/* Whether something heard since `asked_ns` contradicts this response, which may be the older. */
bool learn_is_outdated(const struct cache *cache, const struct sender *from, uint64_t asked_ns);

/* A path record from the SA. */
struct path_news {
    const struct ibway_path *path;
    struct path_key key;
    uint64_t asked_ns;
    enum ibway_origin origin;
    bool names_lid; /* its DGID is the one that the SA gives for its DLID */
    bool wanted;
};

/* False, storing nothing, if the path may already be out of date. */
bool learn_path(struct cache *cache, const struct path_news *news);
/* Whether the SA has changed its word on a path that still has the same two ends. */
bool learn_path_differs(const struct cached_path *cached, const struct cached_path *fresh);
/* The SA gave no path to the peer. That sends it, and every address bound to it, back to INIT. */
void learn_absent(struct cache *cache, struct peer *peer, uint64_t now_ns);
/* The answer to a program's own query is not cached, but may show that a peer has left its LID. */
void learn_contradiction(struct cache *cache, const struct ibway_path *path, uint64_t asked_ns);
void learn_neighbour(struct cache *cache, const struct ibway_addr *addr,
                     const struct ibway_gid *gid, uint64_t now_ns);
/*
 * Copies what the files say of a target, unless the fabric has said otherwise. True if it did.
 * `lapsed` if the fabric no longer confirms the target's binding.
 */
bool learn_from_files(struct cache *cache, const struct ibway_addr *target, bool lapsed);
void learn_binding_is_wrong(struct cache *cache, const struct ibway_addr *addr, uint64_t now_ns);
/* Our port or the SM has changed. If the port has `moved`, no cached path can still be right. */
void learn_distrust(struct cache *cache, bool moved, uint64_t now_ns);
/* Forgets one destination, or all of them for IBWAY_ADDR_NONE. */
void learn_forget(struct cache *cache, const struct ibway_addr *addr);

#endif
