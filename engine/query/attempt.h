/*
 * An attempt is one packet of a query. It has a transaction id of its own: the kernel refuses a
 * second SA request with an id that is outstanding, and an answer is only as fresh as the packet
 * that it answers. It holds a credit until it is answered or overdue, even if its query has ended.
 */
#ifndef IBWAY_QUERY_ATTEMPT_H
#define IBWAY_QUERY_ATTEMPT_H

#include "engine/query/query.h"

/* The credits of one queue pair, or of one port at the SA. */
struct credits {
    GQueue held; /* the attempts that hold one, oldest first */
};

struct attempt {
    uint64_t tid;
    uint64_t sent_ns;
    struct credits *credits;
    struct query *query; /* NULL once its answer is of no use */
    struct attempt *older;
    struct ibway_timer timer; /* for when it is overdue */
    GList link;               /* in `credits->held` */
    bool released;            /* it has given its credit back */
    bool overtaken;           /* to the SA: a later one has been answered, so it is probably lost */
    bool parked;       /* to the SA: overdue, but another is asking whether the SA is there */
    bool optional;     /* to the SA: lookups can do without it, and it may be dropped by policy */
    bool names_target; /* to a host: whoever answers owns the query's address */
};

/* Takes a credit, which the caller has seen to be free. */
struct attempt *attempt_new(struct query *query, struct credits *credits, uint64_t hold_ns);
struct attempt *attempt_find(const struct context *context, uint32_t low_tid);
/* Gives its credit back, if it has not yet. That frees it if its query has gone. */
void attempt_release(struct context *context, struct attempt *attempt);
/* Answers to what the query has sent so far will be ignored. */
void attempt_disown_all(struct query *query);
/* Frees every attempt that took one of these credits. */
void attempt_drop_all(struct context *context, struct credits *credits);

#endif
