/* The client for path tables. */
#include "engine/query/table.h"

#include "engine/query/path.h"

/* OpenSM's costs. */
#define QUERY_COST_NS (20 * IBWAY_US)
#define RECORD_COST_NS 600
#define SEGMENT_COST_NS (5 * IBWAY_US)

#define WINDOW_NS IBWAY_MINUTE
#define LONGEST_HOLD_NS (5 * IBWAY_SECOND)

/* Below this, even finding out the fabric's size is not worth its two queries. */
enum { FEWEST_MISSES = 32 };

static uint64_t table_cost_in_queries(uint64_t records)
{
    uint64_t segments = records * IBWAY_PATH_SIZE / IBWAY_SA_SEGMENT_SIZE + 1;

    return 1 + (records * RECORD_COST_NS + segments * SEGMENT_COST_NS) / QUERY_COST_NS;
}

void table_consider(struct table_client *table)
{
    struct local_endpoint *ep = table->ep;
    uint32_t size = fabric_size_get(table->fabric_size);

    if (!ep->context->options.bulk_fetch || table->misses < FEWEST_MISSES ||
        time_now(ep) < table->not_before_ns || ep->port->sa_away)
        return;
    if (!size) {
        fabric_size_ask(table->fabric_size, ep);
        return;
    }
    if (table->misses < table_cost_in_queries(size) || query_find(ep, QUERY_TABLE, NULL, NULL))
        return;

    tally(ep, IBWAY_COUNTER_TABLES);
    sa_client_enqueue(table->sa, query_new(ep, sizeof(struct query), QUERY_TABLE, NULL, NULL));

    /* Should the table be lost, most of each lookup's time is left for a query of its own. */
    context_start_timer(ep->context, &table->hold_timer, TIMER_TABLE,
                        MIN(port_deadline_ns(ep->port) / 4, LONGEST_HOLD_NS));
}

void table_on_miss(struct table_client *table)
{
    if (!table->misses || time_now(table->ep) - table->window_ns > WINDOW_NS) {
        table->window_ns = time_now(table->ep);
        table->misses = 0;
    }
    table->misses++;
    table_consider(table);
}

bool table_holds(struct table_client *table, struct query *query)
{
    if (query->key.kind != QUERY_PATH || !path_key_is_plain(&query->key.path) ||
        !ibway_timer_running(&table->hold_timer))
        return false;
    query_enqueue(query, &table->held, false);
    return true;
}

void table_release(struct table_client *table)
{
    ibway_timers_stop(&table->ep->context->timers, &table->hold_timer);
    while (table->held.length)
        query_enqueue(g_queue_peek_tail(&table->held), &table->sa->paths, true);
}

void table_on_timer(struct table_client *table)
{
    probe(table->ep->context, PROBE_TABLE_OVERDUE);
    table_release(table);
}

struct sa_request table_request(const struct query *query)
{
    const struct local_endpoint *ep = query->ep;
    struct ibway_path all = {.sgid = ep->port->info.gids[0], .path_count = 1, .pkey = ep->pkey};
    struct sa_request request = {IBWAY_SA_GET_TABLE, ibway_path_components(&all)};

    ibway_path_encode(&all, request.record);
    return request;
}

static bool is_table(const struct sa_response *response)
{
    return response && !response->status && response->record_size >= IBWAY_PATH_SIZE;
}

bool table_next_path(const struct sa_response *response, size_t *offset, struct ibway_path *path)
{
    while (is_table(response) && *offset + IBWAY_PATH_SIZE <= response->size) {
        ibway_path_decode(path, response->records + *offset);
        *offset += response->record_size;
        if (path_is_usable(response->query->ep, path))
            return true;
    }
    return false;
}

void table_end(struct table_client *table, struct query *query, const struct sa_response *response)
{
    struct local_endpoint *ep = table->ep;

    if (is_table(response))
        probe(ep->context, table->held.length ? PROBE_TABLE_FELL_SHORT : PROBE_TABLE_ANSWERED);
    else
        table->not_before_ns = time_now(ep) + port_deadline_ns(ep->port);
    table->misses = 0;
    table_release(table);
    query_end(query);
}
