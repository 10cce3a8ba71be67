/*
 * Asking other hosts who owns an address. The last known owner is asked first, by unicast, and then
 * the group. A query goes on until the resolver ends it.
 */
#ifndef IBWAY_QUERY_ADDRESS_H
#define IBWAY_QUERY_ADDRESS_H

#include "engine/query/announce.h"
#include "engine/query/budget.h"
#include "engine/query/group.h"

/* A multicast that has been answered. A second answer, from another host, shows a conflict. */
struct claim {
    uint64_t tid;
    struct ibway_gid gid;
    struct ibway_addr addr;
};

struct address_client {
    struct local_endpoint *ep;
    struct queue_pair *qp;
    const struct groups *groups;
    struct announcer *announcer;
    struct ibway_turns unicasts, multicasts; /* queries that await a credit */
    bool unicast_was_last;
    struct credits credits;
    uint32_t posted;      /* sends not yet completed, which can outlast their credits */
    struct claim *claims; /* a ring of the latest few, or NULL before the first */
    uint32_t claim_count;
};

struct address_completion {
    bool heard;                /* the sender's GID, LID and QPN can be believed */
    struct ibway_addr owned;   /* the address that it answered for, or IBWAY_ADDR_NONE */
    const struct claim *rival; /* another host that answered the same request before, or NULL */
};

/* Finds or starts the query. It speaks as the own address that has `source_hash`, if one has. */
struct query *address_query(struct address_client *client, const struct ibway_addr *addr,
                            uint32_t source_hash);
/* Starts a query that asks the whole group at once. There must be none for the address. */
struct query *address_query_group(struct address_client *client, const struct ibway_addr *addr);
/* Whether the last owner has shown that it is there, without answering for the address. */
bool address_is_disowned(const struct query *query);
/* Whether the group has yet to be asked, only because other queries have come first. */
bool address_is_queued(const struct address_client *client, const struct query *query);
/* Starts over what went out before a join, which may have reached nobody. */
void address_restart_all(struct address_client *client);
/* The queue pair is gone. Queries are kept for the next one. */
void address_on_closed(struct address_client *client);
void address_destroy(struct address_client *client);
/* For TIMER_ADDRESS_QUERY and TIMER_ADDRESS_ATTEMPT. */
void address_resend(struct address_client *client, struct query *query);
void address_on_overdue(struct address_client *client, struct attempt *attempt);
void address_on_sent(struct address_client *client, uint64_t token, bool ok);
struct address_completion address_complete(struct address_client *client,
                                           const struct ibway_acm_message *response,
                                           const struct sender *from);
/*
 * Sends one request or announcement. False if there is none, or none may go yet. Unicasts and
 * multicasts take turns, so that a flood of either leaves credits for the other.
 */
bool address_send(struct address_client *client, struct budget *budget);

#endif
