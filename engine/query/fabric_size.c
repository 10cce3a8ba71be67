/* The client for the LinkRecord and the SwitchInfoRecord. */
#include "engine/query/fabric_size.h"

#include "engine/base/bytes.h"

uint32_t fabric_size_get(const struct fabric_size *size)
{
    return port_fabric_size(size->sa->port);
}

static void ask(struct fabric_size *size, struct local_endpoint *ep, enum query_kind kind,
                uint16_t lid)
{
    struct ibway_addr addr = ibway_addr_of_lid(lid);

    /* No query outlasts the deadline, and this one may end with its endpoint, unknown to us. */
    size->state.next_try_ns = time_now(ep) + port_deadline_ns(ep->port);
    if (!query_find(ep, kind, &addr, NULL))
        sa_client_enqueue(size->sa, query_new(ep, sizeof(struct query), kind, &addr, NULL));
}

void fabric_size_ask(struct fabric_size *size, struct local_endpoint *ep)
{
    if (!ep->port->info.ethernet && time_now(ep) >= size->state.next_try_ns)
        ask(size, ep, QUERY_LINK, ep->port->info.lid);
}

/* Both records begin with the LID that they are asked for by. */
struct sa_request fabric_size_request(const struct query *query)
{
    struct sa_request request = {IBWAY_SA_GET, IBWAY_LINK_COMPONENT_FROM_LID};

    ibway_put16(request.record + IBWAY_LINK_FROM_LID_AT, ibway_addr_lid(&query->key.addr));
    return request;
}

/* The LID that a link leads to, or a switch's top LID. 0 if the SA has not given it. */
static uint16_t lid_in(const struct sa_response *response, bool is_link)
{
    if (response->status || response->size < (is_link ? IBWAY_LINK_SIZE : IBWAY_SWITCH_INFO_SIZE))
        return 0;
    return ibway_get16(response->records +
                       (is_link ? IBWAY_LINK_TO_LID_AT : IBWAY_SWITCH_INFO_LINEAR_TOP_AT));
}

void fabric_size_end(struct fabric_size *size, struct query *query,
                     const struct sa_response *response)
{
    struct local_endpoint *ep = query->ep;
    bool is_link = query->key.kind == QUERY_LINK;
    uint16_t lid = response ? lid_in(response, is_link) : 0;

    if (lid && is_link)
        ask(size, ep, QUERY_SWITCH, lid);
    else if (lid)
        ep->port->fabric_ports = (uint32_t)MIN(lid, IBWAY_MAX_UNICAST_LID) >> ep->port->info.lmc;
    else if (response)
        ibway_tables_fail(&size->state, IBWAY_TABLES_SIZE_REFUSED, time_now(ep));
    else if (sa_client_has_passed(size->sa, query))
        ibway_tables_fail(&size->state, IBWAY_TABLES_SIZE_DROPPED, time_now(ep));
    query_end(query);
}
