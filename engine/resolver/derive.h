/*
 * `route_prot auto`. An endpoint samples a few paths of each class from the SA, and if they agree
 * it derives the rest. Every later answer of the SA, an audit's included, is held to the pattern,
 * and at the first that disagrees the port goes back to the SA for good.
 */
#ifndef IBWAY_RESOLVER_DERIVE_H
#define IBWAY_RESOLVER_DERIVE_H

#include "engine/cache/find.h"
#include "engine/cache/pattern.h"
#include "engine/resolver/waiter.h"

enum derivation {
    DERIVE_NEVER,    /* the path must come from the SA */
    DERIVE_SAMPLING, /* so must this one, and it will count as a sample */
    DERIVE_DOUBTFUL, /* the same, but there is a pattern from before a change to fall back on */
    DERIVE_NOW,
};

/* Sets `path` for the last two. It changes nothing. */
enum derivation derive_path(const struct endpoint *ep, const struct found *found,
                            struct cached_path *path);
/* The last sample's query, if enough are out already, so that a lookup need only wait for them. */
struct query *derive_awaited_sample(const struct endpoint *ep, const struct path_key *key);
/* For each query that is started as a sample. */
void derive_on_asked(struct endpoint *ep, const struct peer *peer, const struct path_key *key);
/* For each path that has been learnt from the SA. False if it has no bearing on any pattern. */
bool derive_on_answer(struct endpoint *ep, const struct path_key *key,
                      const struct ibway_path *path, uint64_t asked_ns);

/* Each pattern that paths are derived from in turn, then NULL. Start `cursor` at 0. */
const struct pattern *derive_next_pattern(const struct endpoint *ep, unsigned *cursor,
                                          struct path_key *key);
/* Takes one of those from an earlier resolver, unless this one has samples of its own. */
void derive_restore(struct endpoint *ep, const struct path_key *key, const struct pattern *pattern);
/* Drops every sample. */
void derive_forget(struct endpoint *ep);

#endif
