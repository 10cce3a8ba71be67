/*
 * A query is one question to the fabric, shared by all who wait for it. Each kind has a client,
 * which sends it and turns the response into a completion. The resolver then ends it.
 */
#ifndef IBWAY_QUERY_QUERY_H
#define IBWAY_QUERY_QUERY_H

#include "engine/base/turns.h"
#include "engine/query/local.h"

enum query_kind {
    QUERY_ADDRESS, /* who has this name or IP; or, for a GID, is that peer still there */
    QUERY_PATH,
    QUERY_DIRECT, /* a program's own question, passed to the SA */
    QUERY_JOIN,
    QUERY_LINK,
    QUERY_SWITCH,
    QUERY_TABLE,
    QUERY_QOS,
};

/* Beside users and the kernel, the resolver takes a turn for what it asks of its own accord. */
#define OWNER_RESOLVER (IBWAY_OWNER_KERNEL - 1)

struct query {
    struct question key;
    struct local_endpoint *ep;
    GQueue waiters;           /* the resolver's: no client looks at them */
    struct ibway_turn turn;   /* where it awaits a credit, if it does */
    uint32_t owner;           /* whose turn it goes in */
    struct attempt *attempts; /* newest first */
    struct ibway_timer timer; /* for its resend; it is stopped while the query is in a queue */
    uint64_t serial;          /* its place in the order in which queries began */
    uint64_t started_ns;
    uint32_t tries;
    bool off_link; /* its address is behind an IP gateway */
};

struct query *query_find(const struct local_endpoint *ep, enum query_kind kind,
                         const struct ibway_addr *addr, const struct path_key *path);
/* No such query may exist. `size` is that of the client's structure, which begins with a query. */
struct query *query_new(struct local_endpoint *ep, size_t size, enum query_kind kind,
                        const struct ibway_addr *addr, const struct path_key *path);
bool query_is_for_path(const struct query *query);
/* Whether it asks for a path of no particular class, as a table holds them. */
bool query_is_plain_path(const struct query *query);
/* The endpoint's queries, or those of one kind, oldest first. Free the list with g_list_free. */
GList *query_list_all(const struct local_endpoint *ep);
GList *query_list(const struct local_endpoint *ep, enum query_kind kind);
/* Sorts a list of queries, oldest first. */
GList *query_sort(GList *queries);
void query_enqueue(struct query *query, struct ibway_turns *queue, enum ibway_place place);
void query_set_owner(struct query *query, uint32_t owner);
/* Takes it out of its queue, to wait for its timer instead. */
void query_resend_after(struct query *query, uint64_t delay_ns);
/* Frees a query that has no waiters. Its packets keep their credits until they are answered. */
void query_end(struct query *query);

#endif
