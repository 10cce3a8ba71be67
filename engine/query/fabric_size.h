/*
 * Finding out how many ports the fabric has, which says what a path table would cost. That takes
 * two queries: the LinkRecord from our port names its switch, whose SwitchInfoRecord has the top
 * LID.
 */
#ifndef IBWAY_QUERY_FABRIC_SIZE_H
#define IBWAY_QUERY_FABRIC_SIZE_H

#include "engine/query/sa_client.h"
#include "engine/query/table_state.h"

/* One for each port. With `sa` set and the rest zero, it knows nothing. */
struct fabric_size {
    struct sa_client *sa;
    struct table_state state;
};

/* The option `fabric_size`, or else what the SA has said, or 0. */
uint32_t fabric_size_get(const struct fabric_size *size);
/* Starts the queries, unless they are out or have failed lately. */
void fabric_size_ask(struct fabric_size *size, struct local_endpoint *ep);
struct sa_request fabric_size_request(const struct query *query);
/* Ends a link or switch query, with its response or NULL if none came. */
void fabric_size_end(struct fabric_size *size, struct query *query,
                     const struct sa_response *response);

#endif
