/*
 * Asking the SA whether it applies a QoS policy. OpenSM says so in its ClassPortInfo. Where it does
 * not, every service ID has the same path, and one query serves them all.
 *
 * The same cheap question is repeated while the SA is silent, so that an idle host sees it return.
 */
#ifndef IBWAY_QUERY_QOS_H
#define IBWAY_QUERY_QOS_H

#include "engine/query/sa_client.h"

/* One for each port. With `sa` set and the rest zero, nothing is known. */
struct qos_client {
    struct sa_client *sa;
    bool known;
    bool on;
    bool was_off; /* what the last SM said, while this one has not been heard */
    uint32_t tries;
    struct ibway_timer timer;
};

/* There may be a new SM, or a new policy. Call qos_plan next. */
void qos_forget(struct qos_client *qos);
/* Starts TIMER_QOS if the answer is needed or the SA is silent, or stops it if the port is down. */
void qos_plan(struct qos_client *qos);
/* For TIMER_QOS. Any of the port's endpoints will do. */
void qos_ask(struct qos_client *qos, struct local_endpoint *ep);
struct sa_request qos_request(void);
/* Ends the query, with its response or NULL if none came. */
void qos_end(struct qos_client *qos, struct query *query, const struct sa_response *response);
/* Whether this service ID may have a path of its own. */
bool qos_heeds(const struct qos_client *qos, uint64_t service_id);

static inline bool qos_is_off(const struct qos_client *qos)
{
    return qos->known && !qos->on;
}

#endif
