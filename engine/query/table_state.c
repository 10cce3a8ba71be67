/* The reasons for which there are no tables, and the wait before the next try. */
#include "engine/query/table_state.h"

#include <glib.h>

#define FIRST_RETRY_NS (10 * IBWAY_SECOND)
#define MOST_DOUBLINGS 6U

const struct ibway_tables_info *ibway_tables_info(enum ibway_tables tables)
{
    static const struct ibway_tables_info infos[] = {
        [IBWAY_TABLES_UNTRIED] = {"untried"},
        [IBWAY_TABLES_AVAILABLE] = {"available"},
        [IBWAY_TABLES_DROPPED] = {"dropped",
                                  "the SA dropped the last table query, and answers others"},
        [IBWAY_TABLES_REFUSED] = {"refused", "the SA refused the last table query"},
        [IBWAY_TABLES_SIZE_DROPPED] = {"size-dropped",
                                       "the SA dropped the last query for the fabric's size, and "
                                       "answers others; set fabric_size"},
        [IBWAY_TABLES_SIZE_REFUSED] = {"size-refused",
                                       "the SA hides the link or switch that gives the fabric's "
                                       "size, as it does from a limited member; set fabric_size"},
        [IBWAY_TABLES_SIZE_NOT_SET] = {"size-not-set",
                                       "an Ethernet port cannot ask for the fabric's size; set "
                                       "fabric_size"},
        [IBWAY_TABLES_NO_SA] = {"no-sa", "the port has no SA"},
        [IBWAY_TABLES_OFF] = {"off", "bulk_fetch is no"},
    };

    return &infos[tables];
}

void ibway_tables_fail(struct table_state *state, enum ibway_tables outcome, uint64_t now_ns)
{
    state->outcome = outcome;
    state->next_try_ns = now_ns + (FIRST_RETRY_NS << MIN(state->failures, MOST_DOUBLINGS));
    state->failures++;
}
