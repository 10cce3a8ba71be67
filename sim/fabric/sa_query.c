/* What the answers for every kind of record share. */
#include "sim/fabric/sa_query.h"

#include <string.h>

uint8_t *query_add_record(struct query *query)
{
    guint at = query->response->len;

    query->records++;
    g_byte_array_set_size(query->response, at + (guint)query->record_size);
    return memset(query->response->data + at, 0, query->record_size);
}

bool query_has(const struct query *query, uint64_t components)
{
    return (query->header.components & components) == components;
}

bool query_is_reading(const struct query *query)
{
    return query->header.method == IBWAY_SA_GET || query->header.method == IBWAY_SA_GET_TABLE;
}
