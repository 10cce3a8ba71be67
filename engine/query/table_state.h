/* Whether path tables are to be had from the SA, and when to try again if they are not. */
#ifndef IBWAY_QUERY_TABLE_STATE_H
#define IBWAY_QUERY_TABLE_STATE_H

#include <ibway/resolver.h>

IBWAY_BEGIN_DECLS

/* A port reports the highest value that holds for any of its endpoints. */
enum ibway_tables {
    IBWAY_TABLES_UNTRIED,
    IBWAY_TABLES_AVAILABLE,
    IBWAY_TABLES_DROPPED,
    IBWAY_TABLES_REFUSED,
    IBWAY_TABLES_SIZE_DROPPED,
    IBWAY_TABLES_SIZE_REFUSED,
    IBWAY_TABLES_SIZE_NOT_SET,
    IBWAY_TABLES_NO_SA,
    IBWAY_TABLES_OFF,
};

struct ibway_tables_info {
    const char *name;   /* one word, such as "size-refused" */
    const char *reason; /* why there are no tables, as a phrase; NULL if nothing is in their way */
};

const struct ibway_tables_info *ibway_tables_info(enum ibway_tables tables);

/* What came of the last try at a table, or at the fabric's size. Zero means that there was none. */
struct table_state {
    enum ibway_tables outcome;
    uint32_t failures; /* in a row */
    uint64_t next_try_ns;
};

/* The wait doubles with each failure, since one may be a lost packet but many are a policy. */
void ibway_tables_fail(struct table_state *state, enum ibway_tables outcome, uint64_t now_ns);

IBWAY_END_DECLS

#endif
