/* The resolver's rare paths. The seeded search fails if it never takes one of them. */
#ifndef IBWAY_BASE_PROBES_H
#define IBWAY_BASE_PROBES_H

#define RESOLVER_PROBES(X) \
    X(ADDRESS_CONTESTED, "address-contested") \
    X(ADDRESS_DISOWNED, "address-disowned") \
    X(ADDRESS_MOVED, "address-moved") \
    X(ADDRESS_RESPONSE_OUTDATED, "address-response-outdated") \
    X(AUDIT_SENT, "audit-sent") \
    X(BINDING_EXPIRED, "binding-expired") \
    X(BUDGET_EMPTY, "multicast-budget-empty") \
    X(CHECK_QUEUED, "check-queued") \
    X(CHECK_SILENT, "check-silent") \
    X(CHECK_THROUGH_SA, "check-through-sa") \
    X(EVICTED_USED, "evicted-used-entry") \
    X(FAILURE_REMEMBERED, "failure-remembered") \
    X(JOIN_RESENT, "join-resent") \
    X(LID_TAKEN_OVER, "lid-taken-over") \
    X(LOCAL_MOVE, "local-lid-or-gid-changed") \
    X(NEIGHBOUR_FOUND, "neighbour-found") \
    X(NEIGHBOUR_NEWS, "neighbour-news") \
    X(NEXT_PARTITION, "next-partition-tried") \
    X(NEXT_SUBNET, "next-subnet-tried") \
    X(OVERHEARD_DROPPED, "overheard-record-dropped") \
    X(OVERHEARD_ENDS_QUERY, "overheard-request-ends-query") \
    X(PARTITION_REMOVED, "partition-removed") \
    X(PATHS_DIFFER, "paths-differ") \
    X(PATH_DERIVED, "path-derived") \
    X(PATH_EXPIRED, "path-expired") \
    X(PATH_RESPONSE_OUTDATED, "path-response-outdated") \
    X(PEER_CHANGED_IN_FLIGHT, "peer-changed-in-flight") \
    X(POLICY_CHANGED, "sa-changed-a-path") \
    X(PORT_DOWN_WITH_WAITERS, "port-down-with-waiters") \
    X(QP_REPLACED, "queue-pair-replaced") \
    X(REQUEST_TABLE_FULL, "request-table-full") \
    X(RESPONSE_QUEUED, "response-waits-for-credit") \
    X(SAMPLE_AWAITED, "sample-awaited") \
    X(SA_AHEAD_OF_PORT, "sa-knows-a-new-local-lid") \
    X(SA_LATE_RESPONSE, "sa-answers-an-earlier-try") \
    X(SA_RESEND_PARKED, "sa-resend-parked") \
    X(SEND_FAILED, "send-failed") \
    X(SUSPECT_SERVED, "suspect-path-served") \
    X(TABLE_ANSWERED, "table-answered") \
    X(TABLE_FELL_SHORT, "table-fell-short") \
    X(TABLE_OVERDUE, "table-overdue") \
    X(UNCONFIRMED_REFUSED, "unconfirmed-path-refused")

#define PROBE_CONSTANT(constant, name) PROBE_##constant,
enum probe { RESOLVER_PROBES(PROBE_CONSTANT) PROBE_COUNT };

#endif
