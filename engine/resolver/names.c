/* The words for the resolver's causes, origins, states, notices, counters and probes. */
#include "engine/base/probes.h"
#include "engine/resolver/inspect.h"

#include <glib.h>

static const struct ibway_cause_info causes[IBWAY_CAUSE_COUNT] = {
    [IBWAY_CAUSE_NONE] = {"none", "", "", "", IBWAY_OK},
    [IBWAY_CAUSE_BAD_REQUEST] = {"bad-request", "request", "the request names no destination",
                                 "give a name, IP address, GID or LID", IBWAY_BAD_TARGET},
    [IBWAY_CAUSE_TOO_MANY_REQUESTS] = {"too-many-requests", "request",
                                       "too many lookups are waiting",
                                       "look for a runaway client, or raise request_limit",
                                       IBWAY_NO_MEMORY},
    [IBWAY_CAUSE_NOT_CACHED] = {"not-cached", "request",
                                "the path is not cached, and the client would not wait",
                                "ask again; the lookup has been started", IBWAY_NO_DATA},
    [IBWAY_CAUSE_NO_ENDPOINT] = {"no-endpoint", "source",
                                 "no local port has that source address and partition",
                                 "check the address file, the port's pkeys and its IPoIB addresses",
                                 IBWAY_BAD_SOURCE},
    [IBWAY_CAUSE_PORT_DOWN] = {"port-down", "source", "the local port is not active",
                               "check the cable, and that a subnet manager runs", IBWAY_BAD_SOURCE},
    [IBWAY_CAUSE_PARTITION_REMOVED] = {"partition-removed", "source",
                                       "the local port has left the partition",
                                       "check the subnet manager's partitions", IBWAY_BAD_SOURCE},
    [IBWAY_CAUSE_NO_QUEUE_PAIR] = {"no-queue-pair", "join", "the endpoint has no queue pair",
                                   "see the log; the Q_Key needs CAP_NET_RAW", IBWAY_TIMED_OUT},
    [IBWAY_CAUSE_NOT_JOINED] = {"not-joined", "join", "the multicast group has not been joined",
                                "check that the SA answers, and that the port can do min_rate and "
                                "min_mtu",
                                IBWAY_TIMED_OUT},
    [IBWAY_CAUSE_MULTICAST_BUDGET] = {"multicast-budget", "address",
                                      "other lookups took all the time there was to ask",
                                      "look for a client that asks for dead hosts, or raise "
                                      "multicast_rate and resolve_depth",
                                      IBWAY_TIMED_OUT},
    [IBWAY_CAUSE_NO_OWNER] = {"no-owner", "address", "no host answered for the address",
                              "check the spelling, and that the peer is up, runs ibwayd or ibacm, "
                              "and has the same partition, min_rate and min_mtu",
                              IBWAY_TIMED_OUT},
    [IBWAY_CAUSE_SA_SILENT] = {"sa-silent", "route", "the SA did not answer",
                               "check that the subnet manager runs and is not overloaded",
                               IBWAY_TIMED_OUT},
    [IBWAY_CAUSE_SA_NO_PATH] = {"no-path", "route", "the SA knows no such path",
                                "check that the peer's port is active, and that one of the two is "
                                "a full member of the partition",
                                IBWAY_NO_DATA},
    [IBWAY_CAUSE_SA_REFUSED] = {"sa-refused", "route", "the SA refused the query",
                                "see the subnet manager's log", IBWAY_INVALID},
    [IBWAY_CAUSE_UNSETTLED] = {"unsettled", "route",
                               "the peer and the SA keep giving different answers",
                               "look for two ports with one LID or GUID, or a flapping link",
                               IBWAY_TIMED_OUT},
    [IBWAY_CAUSE_OFF_LINK] = {"off-link", "address", "the address is behind an IP gateway",
                              "nothing: the program asks the kernel instead", IBWAY_NO_DATA},
    [IBWAY_CAUSE_NO_UMAD] =
        {"no-umad", "route", "queries to the SA cannot be sent from this host",
         "see the log; load ib_umad, and check the rights on /dev/infiniband/umad*",
         IBWAY_NOT_CONNECTED},
    [IBWAY_CAUSE_UNCONFIRMED] = {"unconfirmed", "route",
                                 "the cached path could not be confirmed, and a guess will not do",
                                 "check that the SA answers, and whether verify_rate is set",
                                 IBWAY_TIMED_OUT},
};

const struct ibway_cause_info *ibway_cause_info(enum ibway_cause cause)
{
    return &causes[cause < IBWAY_CAUSE_COUNT ? cause : IBWAY_CAUSE_NONE];
}

static const struct ibway_counter_info counters[IBWAY_COUNTER_COUNT] = {
    [IBWAY_COUNTER_ERRORS] = {"errors", "Lookups that failed, other than for want of data"},
    [IBWAY_COUNTER_RESOLVES] = {"resolves", "Lookups asked for"},
    [IBWAY_COUNTER_NO_DATA] = {"no_data", "Lookups with no path, or none cached under NODELAY"},
    [IBWAY_COUNTER_ADDRESS_QUERIES] = {"address_queries", "Addresses asked for by multicast"},
    [IBWAY_COUNTER_ADDRESS_HITS] = {"address_hits", "Lookups that found the address but no path"},
    [IBWAY_COUNTER_ROUTE_QUERIES] = {"route_queries", "Single paths asked of the SA"},
    [IBWAY_COUNTER_ROUTE_HITS] = {"route_hits", "Lookups answered at once"},
    [IBWAY_COUNTER_UNVERIFIED] = {"unverified", "Answers given when a check had no verdict"},
    [IBWAY_COUNTER_MULTICASTS] = {"multicasts", "Multicasts sent, announcements included"},
    [IBWAY_COUNTER_CHECKS] = {"checks", "Addresses checked with their last owner by unicast"},
    [IBWAY_COUNTER_RESPONSES] = {"responses", "Responses sent to other hosts"},
    [IBWAY_COUNTER_MALFORMED] = {"malformed", "Packets dropped as malformed"},
    [IBWAY_COUNTER_UNMATCHED] = {"unmatched", "Responses that came late, twice or unasked"},
    [IBWAY_COUNTER_SEND_FAILURES] = {"send_failures", "Sends that the adapter did not make"},
    [IBWAY_COUNTER_SA_REQUESTS] = {"sa_requests", "Requests of any kind to the SA, with resends"},
    [IBWAY_COUNTER_SA_TIMEOUTS] = {"sa_timeouts", "Requests that the SA did not answer in time"},
    [IBWAY_COUNTER_TABLES] = {"tables", "Whole path tables asked of the SA"},
    [IBWAY_COUNTER_PEER_CHANGES] = {"peer_changes", "Peers seen with a new LID or QPN"},
    [IBWAY_COUNTER_EVICTIONS] = {"evictions", "Entries dropped from a full cache"},
    [IBWAY_COUNTER_CONFLICTS] = {"conflicts", "Times that two hosts claimed one address"},
    [IBWAY_COUNTER_AUDITS] = {"audits", "Cached paths compared with the SA's in the background"},
    [IBWAY_COUNTER_AUDIT_DIFFERENCES] = {"audit_differences",
                                         "Paths that the SA changed unannounced"},
};

const struct ibway_counter_info *ibway_counter_info(enum ibway_counter counter)
{
    return counter < IBWAY_COUNTER_COUNT ? &counters[counter] : NULL;
}

#define WORD_AT(words, index) ((size_t)(index) < G_N_ELEMENTS(words) ? (words)[index] : "?")

const char *ibway_origin_name(enum ibway_origin origin)
{
    static const char *const names[] = {"none",  "local", "peer",    "neighbour", "sa",
                                        "table", "group", "preload", "derived"};

    return WORD_AT(names, origin);
}

const char *ibway_state_name(enum ibway_state state)
{
    static const char *const names[] = {"INIT", "QUERY_ADDR", "ADDR_RESOLVED", "QUERY_ROUTE",
                                        "READY"};

    return WORD_AT(names, state);
}

const char *ibway_notice_text(enum ibway_notice notice)
{
    static const char *const texts[] = {
        [IBWAY_NOTICE_PORT_UP] = "the port is active",
        [IBWAY_NOTICE_PORT_DOWN] = "the port is down",
        [IBWAY_NOTICE_PORT_CHANGED] = "the port or the SM has changed; paths will be refetched",
        [IBWAY_NOTICE_JOINED] = "joined the multicast group",
        [IBWAY_NOTICE_JOIN_REFUSED] = "the SA refuses a join; check min_rate and min_mtu",
        [IBWAY_NOTICE_SA_SILENT] = "the SA does not answer",
        [IBWAY_NOTICE_SA_BACK] = "the SA answers again",
        [IBWAY_NOTICE_ADDRESS_CONFLICT] = "two hosts claim one address",
        [IBWAY_NOTICE_PATHS_DIFFER] = "paths differ from peer to peer; none will be derived",
    };

    return WORD_AT(texts, notice);
}

size_t ibway_resolver_probe_count(void)
{
    return PROBE_COUNT;
}

#define PROBE_NAME(constant, name) name,

const char *ibway_resolver_probe_name(size_t probe)
{
    static const char *const names[] = {RESOLVER_PROBES(PROBE_NAME)};

    return WORD_AT(names, probe);
}
