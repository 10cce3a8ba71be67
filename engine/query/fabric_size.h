/*
 * Finding out how many ports the fabric has, which says what a path table would cost. That takes
 * two queries: the LinkRecord from our port names its switch, whose SwitchInfoRecord has the top
 * LID.
 */
#ifndef IBWAY_QUERY_FABRIC_SIZE_H
#define IBWAY_QUERY_FABRIC_SIZE_H

#include "engine/query/sa_client.h"

/* One for each port. With `sa` set and the rest zero, it knows nothing. */
struct fabric_size {
    struct sa_client *sa;
    uint32_t ports;
    uint64_t next_try_ns;
};

/* The option `fabric_size`, or else what the SA has said, or 0. */
uint32_t fabric_size_get(const struct fabric_size *size);
/* Starts the queries, unless they were tried a moment ago. */
void fabric_size_ask(struct fabric_size *size, struct local_endpoint *ep);
struct sa_request fabric_size_request(const struct query *query);
/* Ends the response's query. True if the size has just been learnt. */
bool fabric_size_complete(struct fabric_size *size, const struct sa_response *response);

#endif
