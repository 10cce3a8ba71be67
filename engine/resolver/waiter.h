/*
 * A waiter is a lookup on its way: accepted, waiting on one query at a time, and answered exactly
 * once. It lives on its caller's stack until it first has to wait.
 */
#ifndef IBWAY_RESOLVER_WAITER_H
#define IBWAY_RESOLVER_WAITER_H

#include "engine/resolver/endpoint.h"
#include "engine/resolver/shares.h"

/* One resolver's lookups. */
struct waiters {
    struct context *context;
    GPtrArray *ports;               /* the resolver's */
    struct shares for_clients, own; /* those that are waiting */
    uint64_t failures[IBWAY_CAUSE_COUNT];
};

enum waiter_role {
    FOR_CLIENT,
    FOR_CACHE,   /* a NODELAY lookup, carried on after its answer */
    FOR_REFRESH, /* keeps one query going, and ends with it */
    FOR_REPLY,   /* the way back to a peer that has asked for us */
};

struct waiter {
    struct endpoint *ep;
    struct query *query;
    GList link;       /* in its query's waiters */
    struct peer *pin; /* that it keeps from eviction, or NULL */
    struct ibway_timer timer;
    uint64_t cookie; /* for a reply, the request's transaction id */
    uint64_t started_ns;
    uint64_t deadline_ns;
    uint64_t check_until_ns; /* 0 before its first check */
    uint64_t sa_heard_ns;    /* when the SA last answered a query that it waited for */
    uint64_t service_id;     /* as asked, even if it is no part of the key */
    uint64_t source_guid;    /* of the GID that the key's index stood for */
    struct path_key key;
    struct ibway_addr target;
    uint8_t role;
    uint8_t rounds; /* how often it has waited */
    uint32_t owner;
    uint32_t source_hash;
    uint32_t reply_qpn : 24, reply_group : 8;
    uint16_t moves, refusals; /* between endpoints, and by them */
    uint8_t overdue_cause;
    bool nodelay : 1, confirm : 1;        /* the lookup's flags */
    bool any_partition : 1, any_port : 1; /* see choices.h */
    bool link_local : 1;   /* its GID was given with fe80::, which stands for any subnet's prefix */
    bool checking : 1;     /* it waits for a check, and goes on without a verdict */
    bool has_fallback : 1; /* it has a doubtful path, and waits only until the SA is away */
    bool awaits_sample : 1; /* the query is for another path, so its failure is not this one's */
    bool sa_overdue : 1;    /* it left a query that the SA had had ample time to answer */
    bool sa_failed : 1;     /* its query could not be sent */
};

struct waiter waiter_make(struct endpoint *ep, enum waiter_role role,
                          const struct ibway_addr *target);
/* False if the request table has no room for it to wait. */
bool waiter_has_room(const struct waiter *waiter);
/* Takes a waiter off its query. It must then be attached again, or finished. */
void waiter_detach(struct waiter *waiter);

/* Hands a waiter that is on no query to another endpoint, where its target is `target`. */
void waiter_move(struct waiter *waiter, struct endpoint *ep, const struct ibway_addr *target);
/* Has a waiter that is on a query woken after this long, or at its deadline if that is sooner. */
void waiter_wake_in(struct waiter *waiter, uint64_t delay_ns);

/* Each of these takes the waiter over: the caller must not touch it again. */
void waiter_attach(struct waiter *waiter, struct query *query, uint64_t at_most_ns);
void waiter_finish(struct waiter *waiter, struct ibway_answer *answer);
void waiter_fail(struct waiter *waiter, enum ibway_cause cause);

/* Answers a lookup that has no endpoint, and so no waiter. */
void waiters_refuse(struct waiters *waiters, uint64_t cookie, enum ibway_cause cause);

#endif
