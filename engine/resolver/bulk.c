/*
 * Fetching an endpoint's whole path table, once its recent misses would have paid for one. Whatever
 * the job does next, that costs the SA at most twice what the better choice would have.
 */
#include "engine/base/bytes.h"
#include "engine/resolver/state.h"

/* OpenSM's costs. */
#define QUERY_COST_NS (20 * IBWAY_US)
#define RECORD_COST_NS 600
#define SEGMENT_COST_NS (5 * IBWAY_US)

#define WINDOW_NS IBWAY_MINUTE
#define LONGEST_HOLD_NS (5 * IBWAY_SECOND)
#define SIZING_RETRY_NS (10 * IBWAY_SECOND)

/* Below this, even finding out the fabric's size is not worth its two queries. */
enum { FEWEST_MISSES = 32 };

static uint64_t table_cost_in_queries(uint64_t records)
{
    uint64_t segments = records * IBWAY_PATH_SIZE / IBWAY_SA_SEGMENT_SIZE + 1;

    return 1 + (records * RECORD_COST_NS + segments * SEGMENT_COST_NS) / QUERY_COST_NS;
}

uint32_t bulk_fabric_size(const struct port *port)
{
    int32_t given = port->resolver->options.fabric_size;

    return given ? (uint32_t)given : port->sa.fabric_size;
}

static void start_sizing(struct endpoint *ep)
{
    struct port *port = ep->port;
    struct ibway_addr lid = ibway_addr_of_lid(port->info.lid);

    if (port->info.ethernet || time_now(ep) < port->sa.next_sizing_ns ||
        query_find(ep, QUERY_LINK, &lid, NULL))
        return;
    port->sa.next_sizing_ns = time_now(ep) + SIZING_RETRY_NS;
    sa_enqueue(query_new(ep, QUERY_LINK, &lid, NULL));
}

static void consider_table(struct endpoint *ep)
{
    struct bulk *bulk = &ep->bulk;
    uint32_t size = bulk_fabric_size(ep->port);

    if (!ep->resolver->options.bulk_fetch || bulk->misses < FEWEST_MISSES ||
        time_now(ep) < bulk->not_before_ns || ep->port->sa.away)
        return;
    if (!size) {
        start_sizing(ep);
        return;
    }
    if (bulk->misses < table_cost_in_queries(size) || query_find(ep, QUERY_TABLE, NULL, NULL))
        return;

    tally(ep, IBWAY_COUNTER_TABLES);
    sa_enqueue(query_new(ep, QUERY_TABLE, NULL, NULL));

    /* Should the table be lost, most of each lookup's time is left for a query of its own. */
    resolver_start_timer(ep->resolver, &bulk->hold_timer, TIMER_TABLE_HOLD,
                         MIN(port_deadline_ns(ep->port) / 4, LONGEST_HOLD_NS));
}

void bulk_on_miss(struct endpoint *ep)
{
    struct bulk *bulk = &ep->bulk;

    if (!bulk->misses || time_now(ep) - bulk->window_ns > WINDOW_NS) {
        bulk->window_ns = time_now(ep);
        bulk->misses = 0;
    }
    bulk->misses++;
    consider_table(ep);
}

/* Sets a query aside, and returns true, if the table on its way should answer it. */
bool bulk_holds(struct query *query)
{
    struct bulk *bulk = &query->ep->bulk;

    if (query->key.kind != QUERY_PATH || !path_key_is_plain(&query->key.path) ||
        !ibway_timer_running(&bulk->hold_timer))
        return false;
    query_enqueue(query, &bulk->held, false);
    return true;
}

void bulk_release(struct endpoint *ep)
{
    ibway_timers_stop(&ep->resolver->timers, &ep->bulk.hold_timer);
    while (ep->bulk.held.length)
        query_enqueue(g_queue_peek_tail(&ep->bulk.held), &ep->port->sa.paths, true);
}

/* The table is never asked for again early, but it is still taken if it comes. */
void bulk_on_hold_over(struct endpoint *ep)
{
    probe(ep->resolver, PROBE_TABLE_OVERDUE);
    bulk_release(ep);
}

void bulk_give_up(struct query *query)
{
    struct endpoint *ep = query->ep;

    if (query->key.kind == QUERY_TABLE) {
        ep->bulk.misses = 0;
        ep->bulk.not_before_ns = time_now(ep) + port_deadline_ns(ep->port);
        bulk_release(ep);
    }
    query_end(query);
}

void bulk_ask(const struct query *query, struct ibway_sa_header *header, uint8_t *record)
{
    const struct endpoint *ep = query->ep;

    if (query->key.kind == QUERY_TABLE) {
        struct ibway_path all = {.sgid = ep->port->info.gids[0], .path_count = 1, .pkey = ep->pkey};

        header->method = IBWAY_SA_GET_TABLE;
        header->components = ibway_path_components(&all);
        ibway_path_encode(&all, record);
        return;
    }

    /* A SwitchInfoRecord also begins with the LID that it is asked for by. */
    header->components = IBWAY_LINK_COMPONENT_FROM_LID;
    ibway_put16(record + IBWAY_LINK_FROM_LID_AT, ibway_addr_lid(&query->key.addr));
}

static void take_record(struct endpoint *ep, const uint8_t *record, uint64_t asked_ns)
{
    struct ibway_path path;

    ibway_path_decode(&path, record);
    if (!route_has_destination(ep, &path) || !route_is_from_here(ep, &path))
        return;

    struct ibway_addr dgid = ibway_addr_of_gid(&path.dgid), dlid = ibway_addr_of_lid(path.dlid);
    struct query *by_gid = query_find(ep, QUERY_PATH, &dgid, NULL);
    struct query *by_lid = query_find(ep, QUERY_PATH, &dlid, NULL);

    if (!learn_path(ep, &path, &(struct path_key){0}, asked_ns, IBWAY_ORIGIN_TABLE,
                    by_gid || by_lid))
        return;
    if (by_gid)
        lookup_resume_all(by_gid);
    if (by_lid)
        lookup_resume_all(by_lid);
}

/* Whatever the table leaves out, because it failed or was cut short, is asked for singly. */
static void on_table(struct query *query, uint64_t asked_ns, const struct ibway_sa_header *header,
                     const uint8_t *records, size_t size)
{
    struct endpoint *ep = query->ep;
    size_t stride = header->record_size;

    if (header->status || stride < IBWAY_PATH_SIZE) {
        bulk_give_up(query);
        return;
    }
    for (size_t at = 0; at + IBWAY_PATH_SIZE <= size; at += stride)
        take_record(ep, records + at, asked_ns);

    probe(ep->resolver, ep->bulk.held.length ? PROBE_TABLE_FELL_SHORT : PROBE_TABLE_ANSWERED);
    ep->bulk.misses = 0;
    bulk_release(ep);
    query_end(query);
}

void bulk_on_response(struct query *query, uint64_t asked_ns, const struct ibway_sa_header *header,
                      const uint8_t *records, size_t size)
{
    struct endpoint *ep = query->ep;
    enum query_kind kind = query->key.kind;

    if (kind == QUERY_TABLE) {
        on_table(query, asked_ns, header, records, size);
        return;
    }

    query_end(query);
    if (header->status || size < (kind == QUERY_LINK ? IBWAY_LINK_SIZE : IBWAY_SWITCH_INFO_SIZE))
        return;
    if (kind == QUERY_LINK) {
        struct ibway_addr lid = ibway_addr_of_lid(ibway_get16(records + IBWAY_LINK_TO_LID_AT));

        if (!query_find(ep, QUERY_SWITCH, &lid, NULL))
            sa_enqueue(query_new(ep, QUERY_SWITCH, &lid, NULL));
        return;
    }
    ep->port->sa.fabric_size =
        (uint32_t)ibway_get16(records + IBWAY_SWITCH_INFO_LINEAR_TOP_AT) >> ep->port->info.lmc;
    consider_table(ep);
}
