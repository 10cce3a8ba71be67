/*
 * A waiter is a lookup on its way: accepted, waiting on one query at a time, and answered exactly
 * once. It lives on its caller's stack until it first has to wait.
 */
#ifndef IBWAY_RESOLVER_WAITER_H
#define IBWAY_RESOLVER_WAITER_H

#include "engine/resolver/endpoint.h"

/* One resolver's lookups. */
struct waiters {
    struct context *context;
    size_t for_clients, own; /* how many are waiting */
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
    GList link; /* in its query's waiters */
    GList pin;  /* in its cache's pins */
    struct ibway_timer timer;
    uint64_t cookie; /* for a reply, the request's transaction id */
    uint64_t started_ns;
    uint64_t deadline_ns;
    uint64_t check_until_ns; /* 0 before its first check */
    struct path_key key;
    struct ibway_addr target;
    uint32_t source_hash;
    uint32_t reply_qpn;
    uint8_t reply_group;
    uint8_t role;
    uint8_t rounds; /* how often it has waited */
    uint8_t overdue_cause;
    bool nodelay;
    bool checking;     /* it waits for a check, and goes on without a verdict */
    bool has_fallback; /* it waits for a suspect path, which will do if the SA is away */
};

struct waiter waiter_make(struct endpoint *ep, enum waiter_role role,
                          const struct ibway_addr *target);
/* False if the request table has no room for it to wait. */
bool waiter_has_room(const struct waiter *waiter);
/* Takes a waiter off its query. It must then be attached again, or finished. */
void waiter_detach(struct waiter *waiter);

/* Each of these takes the waiter over: the caller must not touch it again. */
void waiter_attach(struct waiter *waiter, struct query *query);
void waiter_finish(struct waiter *waiter, struct ibway_answer *answer);
void waiter_fail(struct waiter *waiter, enum ibway_cause cause);

/* Answers a lookup that has no endpoint, and so no waiter. */
void waiters_refuse(struct waiters *waiters, uint64_t cookie, enum ibway_cause cause);

#endif
