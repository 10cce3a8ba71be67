/*
 * Fetching an endpoint's whole path table, once its recent misses would have paid for one. Whatever
 * the job does next, that costs the SA at most twice what the better choice would have.
 */
#ifndef IBWAY_QUERY_TABLE_H
#define IBWAY_QUERY_TABLE_H

#include "engine/query/fabric_size.h"

struct table_client {
    struct local_endpoint *ep;
    struct sa_client *sa;
    struct fabric_size *fabric_size;
    uint32_t misses;
    uint64_t window_ns; /* when the counting of misses began */
    uint64_t not_before_ns;
    GQueue held; /* path queries that the table on its way should answer */
    struct ibway_timer hold_timer;
};

/* Counts a path that had to be asked for, and considers a table. */
void table_on_miss(struct table_client *table);
/* Asks for the table, or first for the fabric's size, if that is worth its cost. */
void table_consider(struct table_client *table);
/* Sets a query aside, and returns true, if the table on its way should answer it. */
bool table_holds(struct table_client *table, struct query *query);
/* Lets the queries that were set aside go to the SA. */
void table_release(struct table_client *table);
/* For TIMER_TABLE. The table is never asked for again early, but it is still taken if it comes. */
void table_on_timer(struct table_client *table);
struct sa_request table_request(const struct query *query);
/* Decodes the response's next usable path. Start `offset` at 0. False after the last. */
bool table_next_path(const struct sa_response *response, size_t *offset, struct ibway_path *path);
/*
 * Ends the table's query, with its response or NULL if none came. Whatever the table left out is
 * asked for singly.
 */
void table_end(struct table_client *table, struct query *query, const struct sa_response *response);

#endif
