/*
 * Fetching an endpoint's whole path table, when table_policy.h finds that worth its cost. A table
 * is optional: no lookup waits for one, and single queries go on until it has come.
 */
#ifndef IBWAY_QUERY_TABLE_H
#define IBWAY_QUERY_TABLE_H

#include "engine/query/fabric_size.h"
#include "engine/query/table_policy.h"

struct table_client {
    struct local_endpoint *ep;
    struct sa_client *sa;
    struct fabric_size *fabric_size;
    struct table_policy policy;
    struct table_state state;
    uint64_t window_ns; /* when the policy began to count */
    uint32_t promised;
    uint64_t promised_ns;
};

/* A client will make this many more lookups. The latest word counts, for one deadline. */
void table_expect(struct table_client *table, uint32_t lookups);
/* For each path query that has found its path, before it is ended. May ask for the table. */
void table_on_path(struct table_client *table, const struct query *query);
/* For a cache that has been emptied. With `new_sa`, failed tries are forgotten too. */
void table_forget(struct table_client *table, bool new_sa);
enum ibway_tables table_availability(const struct table_client *table);
struct sa_request table_request(const struct query *query);
/* Decodes the response's next usable path. Start `offset` at 0. False after the last. */
bool table_next_path(const struct sa_response *response, size_t *offset, struct ibway_path *path);
/* Ends the table's query, with its response or NULL if none came. */
void table_end(struct table_client *table, struct query *query, const struct sa_response *response);

#endif
