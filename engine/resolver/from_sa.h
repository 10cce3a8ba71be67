/* A port's traffic with the SA. Each query goes to the client of its kind, and each completion to
 * the cache. */
#ifndef IBWAY_RESOLVER_FROM_SA_H
#define IBWAY_RESOLVER_FROM_SA_H

#include "engine/resolver/endpoint.h"

/* Sends as many queries as there are credits for. */
void send_to_sa(struct sa_client *sa);
void on_sa_response(struct sa_client *sa, const uint8_t *bytes, size_t size);
/* For TIMER_SA_QUERY. */
void on_sa_query_timer(struct query *query);

#endif
