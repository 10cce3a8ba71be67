/* What the cache can say of a destination right now. Lookups and state reports both start here. */
#ifndef IBWAY_RESOLVER_SURVEY_H
#define IBWAY_RESOLVER_SURVEY_H

#include "engine/resolver/state.h"

struct survey {
    bool needs_address;   /* a name or IP with no binding that holds; nothing below is set */
    bool binding_expired; /* these two are the reason, where it is age */
    bool path_expired;
    struct binding *binding; /* NULL for a GID, a LID or the endpoint's own address */
    struct peer *peer;       /* NULL if the GID or LID is unknown */
    struct path_key key;
    struct cached_path *path; /* NULL if there is none that may be served */
    bool suspect;             /* the path is from before a change to our port or the SM */
    bool ask_by_lid;
};

/* What was learnt at or after `since_ns` counts as not expired, so that a timeout of 0 can end. */
struct survey survey_take(const struct endpoint *ep, const struct ibway_addr *target,
                          const struct path_key *key, uint64_t since_ns, uint64_t now_ns);
/* The GID or LID that the SA would be asked for. */
struct ibway_addr survey_route_addr(const struct survey *survey, const struct ibway_addr *target);

#endif
