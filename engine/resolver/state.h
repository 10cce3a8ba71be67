/* The resolver's private structures, and what its files offer one another. */
#ifndef IBWAY_RESOLVER_STATE_H
#define IBWAY_RESOLVER_STATE_H

#include "engine/base/random.h"
#include "engine/base/timers.h"
#include "engine/resolver/cache.h"
#include "engine/resolver/inspect.h"
#include "engine/resolver/probes.h"
#include "engine/wire/acm.h"
#include "engine/wire/sa.h"

#include <string.h>

enum { ROCE_HOP_LIMIT = 64 };

enum timer_kind {
    TIMER_WAITER,
    TIMER_RESEND,
    TIMER_CREDIT,
    TIMER_MAY_SEND,
    TIMER_REOPEN,
    TIMER_ANNOUNCE,
    TIMER_TABLE_HOLD,
};

struct ibway_resolver {
    struct ibway_resolver_options options;
    struct ibway_random random;
    uint64_t now_ns;
    struct ibway_timers timers;
    GPtrArray *ports;
    GHashTable *attempts; /* by the low half of their transaction ids */
    uint64_t last_tid;
    uint64_t last_query;
    uint32_t last_qp;
    bool may_send; /* something was queued or a credit came back, during this step */

    struct ibway_action *actions;
    size_t action_count, actions_taken, action_capacity;

    size_t client_waiters, own_waiters;
    uint64_t counters[IBWAY_COUNTER_COUNT];
    uint64_t failures[IBWAY_CAUSE_COUNT];
    uint64_t probes[PROBE_COUNT];
};

/* A port's dealings with the SA. */
struct sa_link {
    GQueue urgent; /* joins and tables, each of which many lookups may be waiting for */
    GQueue paths;
    GQueue in_flight; /* the attempts that hold credits, oldest first */
    uint32_t queries;
    uint64_t latency_ns;
    uint64_t answered_ns;
    bool away;     /* a query that still waits is overdue, and nothing has come since it was sent */
    bool reported; /* its silence is in the log */
    uint32_t silent_rounds; /* resends since it went away */
    uint64_t next_resend_ns;
    uint32_t fabric_size;
    uint64_t next_sizing_ns;
    uint64_t next_check_ns;
};

struct port_address {
    struct ibway_addr addr;
    uint16_t pkey;
};

struct port {
    struct ibway_resolver *resolver;
    uint32_t id;
    struct ibway_port_info info; /* owns its tables; keeps the last active reading while down */
    GArray *addresses;           /* struct port_address */
    GPtrArray *endpoints;
    struct sa_link sa;
    uint64_t budget_full_ns; /* when the multicast bucket will have refilled */
    struct ibway_timer budget_timer;
    uint32_t turn; /* the endpoint that has first call on the budget */
};

struct group {
    struct ibway_member record; /* as asked for, and then as granted */
    bool joined;
    bool refused;
};

enum urgency { ANNOUNCE_NOTHING, ANNOUNCE_SPREAD, ANNOUNCE_QUICKLY };

struct announcement {
    uint64_t due_ns;
    bool repeat;
    bool is_new; /* added while running, and not yet told to a group that we had joined */
};

struct bulk {
    uint32_t misses;
    uint64_t window_ns; /* when the counting of misses began */
    uint64_t not_before_ns;
    GQueue held; /* path queries that the table on its way should answer */
    struct ibway_timer hold_timer;
};

/* A port in one partition. */
struct endpoint {
    struct ibway_resolver *resolver;
    struct port *port;
    uint16_t pkey;
    uint16_t pkey_index;
    GArray *addresses;     /* struct ibway_addr */
    GArray *announcements; /* struct announcement, one for each address */

    uint32_t qp;  /* the handle; 0 if closed */
    uint32_t qpn; /* 0 until it is open */
    uint32_t qp_failures;
    uint64_t qp_opened_ns;
    struct ibway_timer reopen_timer;

    struct group groups[IBWAY_MAX_ENDPOINT_GROUPS]; /* only the first carries requests */
    uint8_t group_count;
    uint16_t mlid;
    bool attached;
    bool ever_joined;
    struct ibway_timer settle_timer; /* multicasts wait while it runs */
    enum urgency urgency;            /* of the announcements that follow the next join */
    struct ibway_timer announce_timer;

    GQueue unicasts, first_multicasts, later_multicasts; /* address queries that await a credit */
    uint32_t requests_in_flight;
    uint32_t requests_posted; /* sends not yet completed, which can outlast their credits */
    GQueue responses;
    uint32_t responses_in_flight;

    struct cache cache;
    GHashTable *queries;  /* by key */
    GHashTable *setbacks; /* by key */
    uint64_t setbacks_swept_ns;
    uint64_t distrust_ns; /* what is older than this must be confirmed, if it can be */
    uint64_t moved_ns;    /* what is older than this was about another local LID or GID */
    uint64_t arrival_ns;  /* when a new or changed peer last announced itself */
    struct bulk bulk;
    uint64_t counters[IBWAY_COUNTER_COUNT];
};

enum query_kind {
    QUERY_ADDRESS, /* who has this name or IP; or, for a GID, is that peer still there */
    QUERY_PATH,
    QUERY_DIRECT, /* a client's own question, passed to the SA */
    QUERY_JOIN,
    QUERY_LINK,
    QUERY_SWITCH,
    QUERY_TABLE,
    QUERY_CHECK, /* only as the key of a setback: a check of an address went unanswered */
};

struct query_key {
    struct path_key path;
    struct ibway_addr addr;
    uint8_t kind;
};

/* What an address query sends next. */
enum address_step {
    ASK_OWNER,       /* unicast to where the address was */
    ASK_GROUP,       /* multicast */
    ASK_OWNER_ALIVE, /* unicast for the old owner's GID, which every ibway host answers */
};

/* One question to the fabric, shared by all who wait for it. */
struct query {
    struct query_key key;
    struct endpoint *ep;
    GQueue waiters;
    GQueue *queue; /* the credit queue that it is in, if any */
    GList link;
    struct attempt *attempts; /* newest first */
    struct ibway_timer timer;
    uint64_t serial; /* its place in the order in which queries began */
    uint64_t started_ns;
    uint32_t tries;
    union {
        struct {
            uint32_t source_hash;
            uint8_t next; /* enum address_step */
            bool owner_asked, owner_probed, owner_alive;
            uint64_t multicast_ns;
        } address;
        struct ibway_path *direct;
    };
};

/* One packet of a query. It keeps its credit until it is answered or overdue, wanted or not. */
struct attempt {
    uint64_t tid;
    uint64_t sent_ns;
    struct port *port;
    struct endpoint *ep; /* NULL if it went to the SA */
    struct query *query; /* NULL once its answer is of no use */
    struct attempt *older;
    struct ibway_timer timer;
    GList link;        /* in its port's `in_flight`, if it went to the SA */
    bool overtaken;    /* a later one has been answered, so it is probably lost */
    bool parked;       /* overdue, but another is asking whether the SA is there */
    bool released;     /* it has given its credit back */
    bool names_target; /* whoever answers owns the query's address */
};

enum waiter_role {
    FOR_CLIENT,
    FOR_CACHE,   /* a NODELAY lookup, carried on after its answer */
    FOR_REFRESH, /* keeps one query going, and ends with it */
    FOR_REPLY,   /* the way back to a peer that has asked for us */
};

/* A lookup. It is on the stack until it has to wait. */
struct waiter {
    struct endpoint *ep;
    struct query *query;
    GList link;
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

/* A packet's sender. */
struct origin {
    struct ibway_gid gid;
    uint64_t heard_ns;
    uint32_t qpn;
    uint16_t lid;
    uint8_t group; /* as in struct peer */
};

#define port_at(resolver, i) ((struct port *)g_ptr_array_index((resolver)->ports, i))
#define endpoint_at(port, i) ((struct endpoint *)g_ptr_array_index((port)->endpoints, i))
#define address_at(ep, i) (&g_array_index((ep)->addresses, struct ibway_addr, i))

static inline uint64_t time_now(const struct endpoint *ep)
{
    return ep->resolver->now_ns;
}

static inline void tally(struct endpoint *ep, enum ibway_counter counter)
{
    ep->counters[counter]++;
    ep->resolver->counters[counter]++;
}

static inline void probe(struct ibway_resolver *resolver, enum probe which)
{
    resolver->probes[which]++;
}

static inline uint16_t lmc_mask(const struct port *port)
{
    return (uint16_t)((1U << port->info.lmc) - 1);
}

/* resolver.c. An emitted action is valid until the next is. */
struct ibway_action *resolver_emit(struct ibway_resolver *resolver, enum ibway_action_type type,
                                   uint32_t port, uint32_t qp);
void resolver_notice(const struct port *port, enum ibway_notice what, uint16_t pkey,
                     uint32_t value);
void resolver_start_timer(struct ibway_resolver *resolver, struct ibway_timer *timer,
                          enum timer_kind kind, uint64_t delay_ns);
/* `first_ns` doubled `tries` times but at most `cap_ns`, and then up to a quarter more. */
uint64_t resolver_backoff_ns(struct ibway_resolver *resolver, uint64_t first_ns, uint32_t tries,
                             uint64_t cap_ns);

/* port.c */
struct port *port_find(const struct ibway_resolver *resolver, uint32_t id);
struct endpoint *port_endpoint(const struct port *port, uint16_t pkey);
void port_on_reading(struct ibway_resolver *resolver, uint32_t id,
                     const struct ibway_port_info *info, enum ibway_port_prompt prompt);
void port_on_address(struct port *port, const struct ibway_addr *addr, uint16_t pkey, bool added);
void port_on_options(struct port *port, const struct ibway_resolver_options *old);
void port_remove(struct port *port);
bool port_has_gid(const struct port *port, const struct ibway_gid *gid);
bool port_has_lid(const struct port *port, uint16_t lid);
bool port_has_sa(const struct port *port);
uint64_t port_deadline_ns(const struct port *port);

/* endpoint.c */
struct endpoint *endpoint_new(struct port *port, uint16_t pkey, uint16_t pkey_index);
void endpoint_free(struct endpoint *ep, enum ibway_cause cause);
struct endpoint *endpoint_of_qp(const struct ibway_resolver *resolver, uint32_t qp);
int endpoint_address_index(const struct endpoint *ep, const struct ibway_addr *addr);
bool endpoint_owns(const struct endpoint *ep, const struct ibway_addr *addr);
void endpoint_add_address(struct endpoint *ep, const struct ibway_addr *addr);
void endpoint_remove_address(struct endpoint *ep, unsigned index);
void endpoint_open(struct endpoint *ep);
void endpoint_close(struct endpoint *ep);
void endpoint_on_opened(struct endpoint *ep, uint32_t qpn);
void endpoint_on_failed(struct endpoint *ep);
void endpoint_distrust(struct endpoint *ep, bool moved);

/* group.c */
void group_plan(struct endpoint *ep);
void group_join_all(struct endpoint *ep, uint64_t delay_ns);
void group_ask(const struct query *query, struct ibway_sa_header *header, uint8_t *record);
void group_on_response(struct query *query, uint16_t status, const uint8_t *record, size_t size);
/* 1 + the index of the last of a message's groups that is ours too, or 0. */
uint8_t group_best_shared(const struct endpoint *ep, const struct ibway_acm_message *message,
                          bool joined_only);
bool group_path(const struct endpoint *ep, const struct peer *peer, struct ibway_path *path);
struct ibway_route group_route(const struct endpoint *ep, const struct ibway_gid *dgid,
                               uint16_t dlid, uint32_t qpn);

/* announce.c */
void announce_plan(struct endpoint *ep);
void announce_new_address(struct endpoint *ep);
void announce_cancel(struct endpoint *ep);
void announce_set_timer(struct endpoint *ep);
int announce_due(const struct endpoint *ep);
void announce_sent(struct endpoint *ep, unsigned index);

/* query.c */
struct query_key query_key_of(enum query_kind kind, const struct ibway_addr *addr,
                              const struct path_key *path);
GHashTable *query_table_new(GDestroyNotify free_entry);
struct query *query_find(const struct endpoint *ep, enum query_kind kind,
                         const struct ibway_addr *addr, const struct path_key *path);
struct query *query_new(struct endpoint *ep, enum query_kind kind, const struct ibway_addr *addr,
                        const struct path_key *path);
/* A copy of the endpoint's queries of one kind; free it with g_list_free. */
GList *query_list(const struct endpoint *ep, enum query_kind kind);
GList *query_sort(GList *queries);
void query_enqueue(struct query *query, GQueue *queue, bool at_head);
void query_dequeue(struct query *query);
/* Answers to what it has sent so far will be ignored. */
void query_disown_attempts(struct query *query);
/* Frees the query, and hands over its waiters. */
GQueue query_end(struct query *query);
void query_fail_all(struct endpoint *ep, enum ibway_cause cause);
struct attempt *attempt_new(struct query *query, uint64_t hold_ns);
struct attempt *attempt_find(const struct ibway_resolver *resolver, uint32_t low_tid);
/* Gives its credit back. That frees it if its query has gone. */
void attempt_release(struct attempt *attempt);
/* Frees every attempt from this endpoint's queue pair, or with no endpoint, to the port's SA. */
void attempt_drop_all(struct port *port, struct endpoint *ep);

/* setback.c */
void setback_record(struct endpoint *ep, const struct query_key *key);
bool setback_is_recent(struct endpoint *ep, const struct query_key *key);
/* How many times in a row it has happened, with no word from the peer in between. */
unsigned setback_streak(const struct endpoint *ep, const struct query_key *key);

/* waiter.c */
void lookup_start(struct ibway_resolver *resolver, const struct ibway_lookup *lookup);
void lookup_start_reply(struct endpoint *ep, const struct origin *from, uint64_t tid,
                        uint8_t group);
void lookup_on_timer(struct waiter *waiter);
/* Each ends a query: its waiters look at the cache again, fail, or get a path. */
void lookup_resume_all(struct query *query);
void lookup_fail_all(struct query *query, enum ibway_cause cause, enum ibway_status status);
void lookup_answer_all(struct query *query, const struct ibway_path *path);
void lookup_on_sa_away(struct endpoint *ep);

/* select.c */
struct endpoint *select_endpoint(const struct ibway_resolver *resolver,
                                 const struct ibway_lookup *lookup, enum ibway_cause *cause);
struct ibway_addr select_target(const struct ibway_lookup *lookup);
struct path_key select_key(const struct endpoint *ep, const struct ibway_path *hint);

/* learn.c */
struct peer *learn_peer(struct endpoint *ep, const struct origin *from, bool wanted);
void learn_from_packet(struct endpoint *ep, const struct origin *from,
                       const struct ibway_addr *addr, bool announced);
bool learn_is_outdated(const struct endpoint *ep, const struct origin *from, uint64_t asked_ns);
bool learn_path(struct endpoint *ep, const struct ibway_path *path, const struct path_key *key,
                uint64_t asked_ns, enum ibway_origin origin, bool wanted);
void learn_absent(struct endpoint *ep, struct peer *peer);
void learn_neighbour(struct endpoint *ep, const struct ibway_addr *addr,
                     const struct ibway_gid *gid);
void learn_preloaded_address(struct endpoint *ep, const struct ibway_addr *addr,
                             const struct ibway_gid *gid);
void learn_preloaded_path(struct endpoint *ep, const struct ibway_path *given);
void learn_binding_is_wrong(struct endpoint *ep, const struct ibway_addr *addr);
void learn_forget(struct endpoint *ep, const struct ibway_addr *addr);
bool binding_holds(const struct endpoint *ep, const struct binding *binding);
void path_pack(const struct endpoint *ep, struct cached_path *cached, const struct ibway_path *path,
               enum ibway_origin origin, uint64_t fetched_ns);
void path_unpack(const struct endpoint *ep, const struct peer *peer,
                 const struct cached_path *cached, struct ibway_path *path);

/* address.c */
struct query *address_query(struct endpoint *ep, const struct ibway_addr *addr,
                            uint32_t source_hash);
void address_restart_all(struct endpoint *ep);
void address_on_timer(struct query *query);
void address_on_overdue(struct attempt *attempt);
void address_on_check_over(struct query *query);
void address_on_response(struct endpoint *ep, const struct ibway_acm_message *message,
                         const struct origin *from);
void address_on_sent(struct endpoint *ep, uint64_t token, bool ok);
void address_send(struct port *port);

/* respond.c */
#define RESPONSE_TOKEN 0
void respond_on_packet(struct endpoint *ep, const struct ibway_packet *packet);
void respond_queue(struct endpoint *ep, uint64_t tid, uint8_t group, const struct ibway_route *to);
void respond_send(struct endpoint *ep);

/* sa.c */
void sa_enqueue(struct query *query);
void sa_restart(struct port *port);
void sa_on_timer(struct query *query);
void sa_on_overdue(struct attempt *attempt);
void sa_on_response(struct port *port, const uint8_t *bytes, size_t size);
void sa_send(struct port *port);

/* route.c */
struct query *route_query(struct endpoint *ep, const struct ibway_addr *addr,
                          const struct path_key *key);
struct query *route_direct_query(struct endpoint *ep, const struct ibway_path *question);
void route_on_peer_changed(struct endpoint *ep, const struct peer *peer);
bool route_is_from_here(const struct endpoint *ep, const struct ibway_path *path);
bool route_has_destination(const struct endpoint *ep, const struct ibway_path *path);
void route_ask(const struct query *query, struct ibway_sa_header *header, uint8_t *record);
void route_on_response(struct query *query, uint64_t asked_ns, uint16_t status,
                       const uint8_t *record, size_t size);

/* bulk.c */
uint32_t bulk_fabric_size(const struct port *port);
void bulk_on_miss(struct endpoint *ep);
bool bulk_holds(struct query *query);
void bulk_release(struct endpoint *ep);
void bulk_on_hold_over(struct endpoint *ep);
void bulk_give_up(struct query *query);
void bulk_ask(const struct query *query, struct ibway_sa_header *header, uint8_t *record);
void bulk_on_response(struct query *query, uint64_t asked_ns, const struct ibway_sa_header *header,
                      const uint8_t *records, size_t size);

#endif
