/*
 * Audits. A peer can confirm its LID, but only the SA knows that an SL, MTU or rate has changed,
 * and it tells nobody. So while lookups come in, a port has one path in use asked for again each
 * `verify_interval`. If the answer differs, all of the port's paths become suspect.
 */
#ifndef IBWAY_RESOLVER_AUDIT_H
#define IBWAY_RESOLVER_AUDIT_H

#include "engine/cache/cache.h"

struct endpoint;

/* Classes of service are told apart by a hash of this many values. */
enum { AUDIT_CLASSES = 16 };

/* A path that a lookup has been given. */
struct audit_candidate {
    struct endpoint *ep; /* NULL for none */
    struct ibway_gid gid;
    struct path_key key;
    uint64_t fetched_ns;
};

/* One for each port. All zero is its start. */
struct auditor {
    uint64_t next_ns;
    uint32_t audits;                    /* so far */
    uint32_t last_audit[AUDIT_CLASSES]; /* the number of each class's latest */
    struct audit_candidate best;
};

/* For each cached path that a client is given. The key has the service ID that it asked with. */
void audit_on_use(struct endpoint *ep, const struct peer *peer, const struct path_key *key,
                  const struct cached_path *path);
/* Compares the SA's answer with the cached path, before that is replaced. */
void audit_on_answer(struct endpoint *ep, const struct path_key *key, const struct ibway_path *path,
                     uint64_t asked_ns);
/* For an endpoint that is going away. */
void audit_forget(struct auditor *auditor, const struct endpoint *ep);

#endif
