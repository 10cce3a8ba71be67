/* The client for path tables. */
#include "engine/query/table.h"

#include "engine/query/path.h"

/* Paths that are asked for further apart than this are not one job's. */
#define WINDOW_NS IBWAY_MINUTE

void table_expect(struct table_client *table, uint32_t lookups)
{
    table->promised = lookups;
    table->promised_ns = time_now(table->ep);
}

static struct table_facts facts_of(const struct table_client *table, const struct query *answered)
{
    const struct local_endpoint *ep = table->ep;
    const struct ibway_port_info *port = &ep->port->info;
    uint64_t deadline_ns = port_deadline_ns(ep->port);

    return (struct table_facts){
        .ports = fabric_size_get(table->fabric_size),
        .number = port->ethernet ? (uint32_t)ibway_gid_guid(&port->gids[0])
                                 : (uint32_t)port->lid >> port->lmc,
        .depth = (uint32_t)ep->context->options.sa_depth,
        .waiting = ep->plain_paths - 1,
        .promised = time_now(ep) - table->promised_ns < deadline_ns ? table->promised : 0,
        .latency_ns = table->sa->latency_ns,
        .waited_ns = time_now(ep) - answered->started_ns,
        .deadline_ns = deadline_ns,
        .for_root = answered->owner == 0,
    };
}

void table_on_path(struct table_client *table, const struct query *query)
{
    struct local_endpoint *ep = table->ep;

    if (!query_is_plain_path(query) || !ep->context->options.bulk_fetch ||
        time_now(ep) < table->state.next_try_ns)
        return;

    const struct query *asked = query_find(ep, QUERY_TABLE, NULL, NULL);

    if (asked) {
        table->sa->sparing = !sa_client_has_passed(table->sa, asked);
        return;
    }
    if (time_now(ep) - table->window_ns > WINDOW_NS)
        table->policy = (struct table_policy){0};
    if (!table->policy.answers)
        table->window_ns = time_now(ep);

    struct table_facts facts = facts_of(table, query);
    enum table_verdict verdict = ibway_table_verdict(&table->policy, &facts);

    if (!facts.ports) {
        facts.ports = port_fabric_least(ep->port);
        if (ibway_table_needs_size(&table->policy, &facts))
            fabric_size_ask(table->fabric_size, ep);
    }
    table->sa->sparing = verdict != TABLE_NOT_NOW;
    if (verdict == TABLE_NOW) {
        table->policy = (struct table_policy){0};
        tally(ep, IBWAY_COUNTER_TABLES);
        sa_client_enqueue(table->sa, query_new(ep, sizeof(struct query), QUERY_TABLE, NULL, NULL));
    }
}

void table_forget(struct table_client *table, bool new_sa)
{
    table->policy = (struct table_policy){0};
    if (new_sa)
        table->state = (struct table_state){0};
    else if (!table->state.failures)
        table->state.next_try_ns = 0;
}

enum ibway_tables table_availability(const struct table_client *table)
{
    const struct local_port *port = table->ep->port;

    if (!port->context->options.bulk_fetch)
        return IBWAY_TABLES_OFF;
    if (!port_has_sa(port))
        return IBWAY_TABLES_NO_SA;
    if (fabric_size_get(table->fabric_size))
        return table->state.outcome;
    return port->info.ethernet ? IBWAY_TABLES_SIZE_NOT_SET : table->fabric_size->state.outcome;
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

    if (is_table(response)) {
        probe(ep->context, ep->plain_paths ? PROBE_TABLE_FELL_SHORT : PROBE_TABLE_ANSWERED);
        /* A second table would leave out the same paths, so those lookups must end first. */
        table->state = (struct table_state){
            IBWAY_TABLES_AVAILABLE, .next_try_ns = time_now(ep) + port_deadline_ns(ep->port)};
    } else if (response) {
        ibway_tables_fail(&table->state, IBWAY_TABLES_REFUSED, time_now(ep));
    } else {
        probe(ep->context, PROBE_TABLE_OVERDUE);
        if (sa_client_has_passed(table->sa, query))
            ibway_tables_fail(&table->state, IBWAY_TABLES_DROPPED, time_now(ep));
    }
    query_end(query);
}
