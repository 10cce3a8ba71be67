/* Looking into a resolver. Nothing here changes it; pointers hold until its next step. */
#ifndef IBWAY_INSPECT_H
#define IBWAY_INSPECT_H

#include "engine/base/counters.h"
#include "engine/query/table_state.h"
#include "engine/resolver/states.h"
#include "engine/wire/client.h"

#include <ibway/resolver.h>

IBWAY_BEGIN_DECLS

struct ibway_counter_info {
    const char *name; /* such as "route_hits" */
    const char *meaning;
};

const struct ibway_counter_info *ibway_counter_info(enum ibway_counter counter);

struct ibway_resolver_status {
    const uint64_t *counters; /* by enum ibway_counter, since the start */
    const uint64_t *failures; /* by enum ibway_cause */
    size_t ports;
    size_t waiting; /* lookups, the resolver's own included */
};

void ibway_resolver_status(const struct ibway_resolver *resolver,
                           struct ibway_resolver_status *status);

/* Whether the SA has said that it applies a QoS policy. */
enum ibway_qos { IBWAY_QOS_UNKNOWN, IBWAY_QOS_OFF, IBWAY_QOS_ON };

struct ibway_port_status {
    uint32_t id;
    const struct ibway_port_info *info;
    uint64_t lookup_deadline_ns; /* the longest that a lookup waits here */
    bool sa_silent;
    uint64_t sa_latency_ns;  /* a moving average; 0 before the first response */
    uint64_t sa_answered_ns; /* when it last did, or IBWAY_NEVER */
    uint32_t sa_in_flight;   /* credits taken, of sa_depth */
    uint32_t sa_queued;
    uint32_t fabric_size; /* 0 while unknown */
    enum ibway_tables tables;
    enum ibway_qos qos;
    bool paths_differ; /* `route_prot auto` has gone back to the SA for good */
};

/* Ports are in the order in which they were added. False past the last. */
bool ibway_resolver_port(const struct ibway_resolver *resolver, size_t index,
                         struct ibway_port_status *status);

#define IBWAY_MAX_ENDPOINT_GROUPS 2

/* Two hosts that claim one address. */
struct ibway_conflict {
    struct ibway_addr addr; /* IBWAY_ADDR_NONE if there has been none */
    struct ibway_gid gids[2];
    uint64_t at_ns;
};

struct ibway_endpoint_status {
    uint32_t port;
    const struct ibway_port_info *info;
    uint16_t pkey;
    uint32_t qpn; /* 0 without a queue pair; an endpoint gets one with its first address */
    const struct ibway_addr *addresses;
    size_t address_count;
    struct {
        struct ibway_gid mgid;
        uint16_t mlid;
        bool joined;
    } groups[IBWAY_MAX_ENDPOINT_GROUPS];
    size_t group_count;
    const uint64_t *counters; /* by enum ibway_counter */
    size_t peers;
    size_t bindings;
    uint32_t requests_in_flight; /* credits taken, of resolve_depth */
    uint32_t requests_queued;
    uint32_t responses_in_flight; /* of send_depth */
    uint32_t responses_queued;
    struct ibway_conflict conflict; /* the latest */
};

/* Endpoints are in order of port, then pkey index, ports that are down included. */
bool ibway_resolver_endpoint(const struct ibway_resolver *resolver, size_t index,
                             struct ibway_endpoint_status *status);

/* Whether a COUNTERS or ENDPOINT request names it. Offer each in turn, with `*number` 0 at first.
 */
bool ibway_client_names_endpoint(const struct ibway_client_request *request,
                                 const struct ibway_endpoint_status *endpoint, unsigned *number);

/* "INIT", "QUERY_ADDR" and so on. */
const char *ibway_state_name(enum ibway_state state);

/* The state of a lookup's destination, on the endpoint that the lookup would use. */
enum ibway_state ibway_resolver_state(const struct ibway_resolver *resolver, uint64_t now_ns,
                                      const struct ibway_lookup *lookup);

struct ibway_entry {
    uint32_t port;
    uint16_t pkey;
    struct ibway_addr addr; /* a name or IP address, or the GID for the peer's own entry */
    enum ibway_state state;
    enum ibway_origin origin;    /* of the binding, or of the path in a GID's entry */
    uint64_t age_ns;             /* since it was last confirmed */
    uint64_t path_age_ns;        /* since its path was fetched, which a peer cannot confirm */
    uint32_t qpn;                /* 0 if unknown */
    struct ibway_path path;      /* the DGID and DLID once resolved; the rest when READY */
    uint8_t asked_traffic_class; /* with the path's service ID and QoS class, what chooses it */
};

/*
 * A copy of the cache, which is made a piece at a time so that clients need not wait for it. It has
 * all entries, or if `target` is not NULL, those of the peer that it names.
 */
struct ibway_listing *ibway_listing_new(const struct ibway_addr *target);
void ibway_listing_free(struct ibway_listing *listing);
/* Copies one more piece. The resolver may step in between. False if there was none left to copy. */
bool ibway_listing_gather(struct ibway_listing *listing, const struct ibway_resolver *resolver,
                          uint64_t now_ns);
/* Once all is copied, gives each entry in order of endpoint and address. False after the last. */
bool ibway_listing_next(struct ibway_listing *listing, struct ibway_entry *entry);

/* Named probes count the rare paths taken, so that a test can tell which it never reached. */
size_t ibway_resolver_probe_count(void);
const char *ibway_resolver_probe_name(size_t probe);
uint64_t ibway_resolver_probe_hits(const struct ibway_resolver *resolver, size_t probe);

IBWAY_END_DECLS

#endif
