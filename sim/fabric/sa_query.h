/* One request to the SA, and the response that is being built for it. */
#ifndef IBWAY_SIM_FABRIC_SA_QUERY_H
#define IBWAY_SIM_FABRIC_SA_QUERY_H

#include "sim/fabric/model.h"

struct query {
    struct fabric *fabric;
    const struct fabric_port *requester;
    struct ibway_sa_header header;
    const uint8_t *record; /* IBWAY_SA_SEGMENT_SIZE bytes */
    GByteArray *response;
    size_t records;
    size_t record_size;
};

/* Makes room for one more record in the response, and returns it zeroed. */
uint8_t *query_add_record(struct query *query);
bool query_has(const struct query *query, uint64_t components);
/* Whether it is a Get or a GetTable. */
bool query_is_reading(const struct query *query);

#endif
