/* An endpoint's multicast groups: joining them, and the paths and routes that they give. */
#ifndef IBWAY_QUERY_GROUP_H
#define IBWAY_QUERY_GROUP_H

#include "engine/query/queue_pair.h"
#include "engine/query/sa_client.h"

enum { MAX_GROUPS = 2 };

struct group {
    struct ibway_member record; /* as asked for, and then as granted */
    bool joined;
    bool refused;
};

struct groups {
    struct local_endpoint *ep;
    struct group all[MAX_GROUPS]; /* only the first carries requests */
    uint8_t count;
    uint16_t mlid;
    bool attached; /* the queue pair receives from the first group */
    bool ever_joined;
    struct ibway_timer settle_timer; /* multicasts wait while it runs */
};

/* Decides which groups the endpoint should be in, and forgets any joins. */
void groups_plan(struct groups *groups);
/*
 * Starts the planned joins, each of which is resent until it is granted. Meanwhile the old MLID
 * stays in use: it often still works, and does no harm if not.
 */
void groups_join(struct groups *groups, uint64_t delay_ns);
struct sa_request groups_request(struct groups *groups, const struct query *query);
/* Ends the response's query if the join is granted. True if that was the first group's. */
bool groups_complete(struct groups *groups, const struct sa_response *response);
/* Has the queue pair receive from the first group, which has been joined or needs no join. */
void groups_attach(struct groups *groups, const struct queue_pair *qp);
/* The queue pair is gone. */
void groups_detach(struct groups *groups);
/* 1 + the index of the last of a message's groups that is ours too, or 0. */
uint8_t groups_best_shared(const struct groups *groups, const struct ibway_acm_message *message,
                           bool joined_only);
/* The path to a peer, by the best group that we share. False if it must come from the SA. */
bool groups_path(const struct groups *groups, const struct peer *peer, struct ibway_path *path);
/* The way to any member of the first group, all of whom can take its rate. */
struct ibway_route groups_route(const struct groups *groups, const struct ibway_gid *dgid,
                                uint16_t dlid, uint32_t qpn);

#endif
