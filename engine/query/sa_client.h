/*
 * A port's dealings with the SA: credits, resends paced by the SA's latency, and noticing when it
 * is away. It does not look inside records, which the client for each kind of query writes and
 * reads.
 */
#ifndef IBWAY_QUERY_SA_CLIENT_H
#define IBWAY_QUERY_SA_CLIENT_H

#include "engine/query/attempt.h"
#include "engine/wire/sa.h"

struct sa_client {
    struct local_port *port;
    struct ibway_turns urgent; /* joins and tables, each of which many lookups may be waiting for */
    struct ibway_turns paths;
    struct credits credits;
    uint64_t latency_ns;
    uint64_t answered_ns; /* IBWAY_NEVER before the first response */
    bool reported;        /* its silence is in the log */
    bool cannot_send; /* a request could not leave this host, and none has been answered since */
    uint32_t silent_rounds; /* resends since it went away */
    uint64_t next_resend_ns;
    uint64_t newest_answered; /* the highest transaction id that has had a response */
    bool sparing; /* until the next response or timeout, paths get only half of the credits */
};

struct sa_request {
    uint8_t method;
    uint64_t components;
    uint8_t record[IBWAY_SA_SEGMENT_SIZE];
};

struct sa_response {
    struct query *query;
    uint64_t asked_ns; /* when the packet that it answers was sent */
    uint16_t status;
    const uint8_t *records;
    size_t size;
    size_t record_size;
};

void sa_client_init(struct sa_client *sa, struct local_port *port);
/* Has a query wait for a credit. */
void sa_client_enqueue(struct sa_client *sa, struct query *query);
/* The query to send next, or NULL if there is none or no credit. */
struct query *sa_client_next(const struct sa_client *sa);
void sa_client_send(struct sa_client *sa, struct query *query, const struct sa_request *request);
/* Matches a MAD to its query. False if no query is waiting for it. */
bool sa_client_receive(struct sa_client *sa, const uint8_t *bytes, size_t size,
                       struct sa_response *response);
/* Whether the SA has answered something that was sent after the query's last packet. */
bool sa_client_has_passed(const struct sa_client *sa, const struct query *query);
/* Takes a request that could not be sent. Returns its query, or NULL if that has gone. */
struct query *sa_client_on_send_failed(struct sa_client *sa, const uint8_t *bytes, size_t size);
/* For TIMER_SA_QUERY. False if the query is overdue, and of a kind that is never resent. */
bool sa_client_resend(struct sa_client *sa, struct query *query);
/* Drops the answers to all that was asked so far. Call sa_client_ask_again for each endpoint. */
void sa_client_restart(struct sa_client *sa);
/* Resends the endpoint's path queries, and ends those that can be done without. */
void sa_client_ask_again(struct sa_client *sa, struct local_endpoint *ep);

#endif
