/* Asking the SA for one path. */
#ifndef IBWAY_QUERY_PATH_H
#define IBWAY_QUERY_PATH_H

#include "engine/query/sa_client.h"

enum path_outcome {
    PATH_PENDING, /* the response was of no use, and the query will be resent */
    PATH_FOUND,
    PATH_NONE,
    PATH_REFUSED,
};

struct path_completion {
    enum path_outcome outcome;
    enum ibway_status status; /* of a refusal */
    struct ibway_path path;
};

/* Starts a query for the path to a GID or LID. There must be none yet. */
struct query *path_query_new(struct sa_client *sa, struct local_endpoint *ep,
                             const struct ibway_addr *addr, const struct path_key *key);
/* Starts a query with a program's own fields, which no other lookup shares. */
struct query *path_query_direct(struct sa_client *sa, struct local_endpoint *ep,
                                const struct ibway_path *fields);
const struct ibway_path *path_query_direct_fields(const struct query *query);
/* Asks again for the paths to this peer, as an answer on its way may describe it as it was. */
void path_on_peer_changed(struct sa_client *sa, struct local_endpoint *ep,
                          const struct ibway_gid *gid);
struct sa_request path_request(const struct query *query);
struct path_completion path_complete(const struct sa_response *response);
/* Whether a record leads from our port, as we know it, to a port that can be reached. */
bool path_is_usable(const struct local_endpoint *ep, const struct ibway_path *path);

#endif
