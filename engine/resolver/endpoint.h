/* An endpoint is a port in one partition. It ties together a cache and the query clients. */
#ifndef IBWAY_RESOLVER_ENDPOINT_H
#define IBWAY_RESOLVER_ENDPOINT_H

#include "engine/cache/negative_cache.h"
#include "engine/query/address.h"
#include "engine/query/qos.h"
#include "engine/query/respond.h"
#include "engine/query/table.h"
#include "engine/resolver/audit.h"
#include "engine/resolver/checks.h"
#include "engine/resolver/inspect.h"

struct waiters;

/* What the endpoints of one port share. */
struct port_clients {
    struct local_port local;
    struct sa_client sa;
    struct fabric_size fabric_size;
    struct budget budget;
    struct qos_client qos;
    struct checks checks;
    struct auditor auditor;
    struct preload preload;
};

struct endpoint {
    struct local_endpoint local;
    struct port_clients *port;
    struct waiters *waiters;
    struct endpoint *next_choice;    /* a ring of the port's endpoints, as choices.h orders them */
    struct ibway_conflict *conflict; /* the latest, or NULL */
    GArray *classes;                 /* derive.c's, or NULL */
    struct negative_cache failures;
    struct queue_pair qp;
    struct groups groups;
    struct announcer announcer;
    struct address_client address;
    struct responder responder;
    struct table_client table;
    struct ibway_timer garbage_timer;
};

struct endpoint *endpoint_new(struct port_clients *port, struct waiters *waiters, uint16_t pkey,
                              uint16_t pkey_index);
/* No lookup may be waiting on it. */
void endpoint_free(struct endpoint *ep);
/* Frees a piece of a cache that has been cleared, and starts TIMER_GARBAGE for the next. */
void endpoint_collect(struct endpoint *ep);
/* Whether an address of any type is the endpoint's own. */
bool endpoint_owns(const struct endpoint *ep, const struct ibway_addr *addr);
/* The service ID as part of a path's key: itself, or 0 where it cannot change the path. */
uint64_t endpoint_key_service(const struct endpoint *ep, uint64_t service_id);
/* Gets a queue pair, if it needs one and has none. */
void endpoint_open(struct endpoint *ep);
/* Waiting lookups are kept: they go on with the next queue pair. */
void endpoint_close(struct endpoint *ep);
void endpoint_on_opened(struct endpoint *ep, uint32_t qpn);
void endpoint_on_failed(struct endpoint *ep);
/* Joins its groups afresh. It must have a queue pair. */
void endpoint_join(struct endpoint *ep, uint64_t delay_ns);
void endpoint_on_joined(struct endpoint *ep);

static inline struct endpoint *endpoint_of(const struct query *query)
{
    return IBWAY_OWNER(query->ep, struct endpoint, local);
}

#endif
