/*
 * What a resolver knows, as events that give the same knowledge to a new one.
 *
 * A daemon saves its cache this way over a restart. A recording starts this way too: the daemon
 * moves to a new resolver, and these events are the first that it records. So whatever is left out
 * here is merely learnt again, and can never make a replay differ.
 */
#ifndef IBWAY_RESOLVER_SAVED_H
#define IBWAY_RESOLVER_SAVED_H

#include "engine/cache/keys.h"
#include "engine/wire/sa.h"

#include <ibway/resolver.h>

IBWAY_BEGIN_DECLS

enum ibway_saved_kind {
    IBWAY_SAVED_PORT,
    IBWAY_SAVED_ENDPOINT,
    IBWAY_SAVED_PEER,
    IBWAY_SAVED_BINDING, /* its peer comes first */
    IBWAY_SAVED_PATH,    /* likewise */
    IBWAY_SAVED_FILE_PATH,
    IBWAY_SAVED_QUEUE_PAIR,
    IBWAY_SAVED_COUNTER, /* an endpoint's, or with no port, the total */
    IBWAY_SAVED_FAILURES,
    IBWAY_SAVED_PATTERN, /* of `route_prot auto`; its key and path are its first sample's */
};

struct ibway_saved_port {
    uint64_t suspect_ns, next_audit_ns;
    uint32_t fabric_ports, last_qp;
    uint16_t highest_lid;
    uint8_t epoch;
    bool qos_known, qos_on, qos_was_off, sa_silent;
    uint64_t sa_latency_ns, sa_answered_ns;
    bool paths_differ;
};

struct ibway_saved_endpoint {
    uint64_t distrust_ns, moved_ns, up_ns;
    uint64_t restored_ns; /* what was last confirmed before this is not served until it is again */
};

struct ibway_saved_peer {
    uint64_t heard_ns, asked_ns;
    uint32_t qpn;
    uint16_t lid;
    uint8_t group, rate_code, mtu_code, epoch;
    bool used, is_physical, is_virtual, first_shared, named_by_lid;
};

struct ibway_saved_binding {
    struct ibway_addr addr;
    uint32_t qpn;
    uint16_t lid;
    bool used, is_alias;
};

struct ibway_saved_queue_pair {
    uint32_t handle, qpn;
    uint32_t mlid;                 /* 0 unless it is attached */
    struct ibway_member groups[2]; /* zero where not joined */
};

struct ibway_saved_pattern {
    uint64_t confirmed_ns;
    uint8_t mtu_ceiling;
    uint8_t highest_rate, highest_mtu;
    bool any_rate;
};

/* One IBWAY_EVENT_RESTORE. The members that its kind does not use are zero. */
struct ibway_saved {
    enum ibway_saved_kind kind;
    uint16_t pkey;
    struct ibway_gid gid;     /* the peer's */
    enum ibway_origin origin; /* these two are a binding's or a path's */
    uint64_t learnt_ns;
    struct ibway_saved_port port;
    struct ibway_saved_endpoint endpoint;
    struct ibway_saved_peer peer;
    struct ibway_saved_binding binding;
    struct path_key key;
    struct ibway_path path;
    uint64_t count;
    struct ibway_saved_queue_pair queue_pair;
    uint32_t index; /* of the counter or the cause that has this count */
    struct ibway_saved_pattern pattern;
};

enum ibway_export {
    /* For another process: PORT and RESTORE events, for the active ports and their caches. */
    IBWAY_EXPORT_CACHE,
    /*
     * For a resolver that takes over at once: also addresses, preloaded lines, open queue pairs,
     * joins, counters and the clients' waiting lookups. Free the old one without taking its
     * actions.
     */
    IBWAY_EXPORT_ALL,
};

/* Changes nothing. Each event is borrowed for its call. */
void ibway_resolver_export(const struct ibway_resolver *resolver, enum ibway_export what,
                           uint64_t now_ns, void (*give)(void *context, const struct ibway_event *),
                           void *context);

IBWAY_END_DECLS

#endif
