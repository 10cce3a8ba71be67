/* What a loaded scenario offers: its options, its files, and the words of its enumerations. */
#include "sim/scenario/scenario.h"

const char *const outcome_words[] = {
    "ok",    "timeout", "nodata",  "rejected",   "failed",   "pending", "bad-source", "bad-target",
    "nomem", "invalid", "notconn", "unverified", "verified", "stale",   NULL,
};
const char *const path_key_words[] = {"slid", "dlid", "sl", "pkey", "mtu", "rate", NULL};
const char *const run_counter_words[] = {
    "sa-queries", "multicasts", "sa-records",  "sa-dropped", "sa-joins",
    "sa-tables",  "sa-busy-us", "sa-answered", "overflows",  NULL,
};
const char *const comparison_words[] = {"<=", "==", ">=", NULL};

uint64_t run_counter_value(const struct fabric *fabric, enum run_counter counter)
{
    const struct sa_stats *sa = fabric_sa_stats(fabric);
    const struct fabric_traffic *traffic = fabric_traffic(fabric);
    const uint64_t values[] = {
        [RUN_SA_QUERIES] = sa->path_queries,
        [RUN_MULTICASTS] = traffic->multicasts,
        [RUN_SA_RECORDS] = sa->records,
        [RUN_SA_DROPPED] = sa->dropped,
        [RUN_SA_JOINS] = sa->joins,
        [RUN_SA_TABLES] = sa->tables,
        [RUN_SA_BUSY_US] = sa->busy_ns / IBWAY_US,
        [RUN_SA_ANSWERED] = sa->answered,
        [RUN_OVERFLOWS] = traffic->fates[FABRIC_OVERFLOW],
    };

    return values[counter];
}

bool comparison_holds(enum comparison comparison, uint64_t actual, uint64_t expected)
{
    return comparison == COMPARE_AT_MOST    ? actual <= expected
           : comparison == COMPARE_AT_LEAST ? actual >= expected
                                            : actual == expected;
}

const struct ibway_options *scenario_options(const struct scenario *scenario, uint32_t host)
{
    return &scenario->options[scenario->options_of_host[host]];
}

char *scenario_path(const struct scenario *scenario, const char *name)
{
    g_autofree char *folder = g_path_get_dirname(scenario->name);

    return g_path_is_absolute(name) || g_str_equal(folder, ".")
               ? g_strdup(name)
               : g_build_filename(folder, name, NULL);
}

static const char *last_text(const struct statement *statements, size_t count, const char *name,
                             unsigned line)
{
    while (count--)
        if (statements[count].type == STATEMENT_FILE && statements[count].line <= line &&
            g_str_equal(statements[count].file.name, name))
            return statements[count].file.text;
    return NULL;
}

const char *scenario_file(const struct scenario *scenario, const char *name, unsigned line)
{
    const char *text = last_text(scenario->statements, scenario->statement_count, name, line);

    return text ? text : last_text(scenario->header, scenario->header_count, name, UINT_MAX);
}
