/* The client for the LinkRecord and the SwitchInfoRecord. */
#include "engine/query/fabric_size.h"

#include "engine/base/bytes.h"

#define RETRY_NS (10 * IBWAY_SECOND)

uint32_t fabric_size_get(const struct fabric_size *size)
{
    int32_t given = size->sa->port->context->options.fabric_size;

    return given ? (uint32_t)given : size->ports;
}

/* False if that question is out already. */
static bool ask(struct fabric_size *size, struct local_endpoint *ep, enum query_kind kind,
                uint16_t lid)
{
    struct ibway_addr addr = ibway_addr_of_lid(lid);

    if (query_find(ep, kind, &addr, NULL))
        return false;
    sa_client_enqueue(size->sa, query_new(ep, sizeof(struct query), kind, &addr, NULL));
    return true;
}

void fabric_size_ask(struct fabric_size *size, struct local_endpoint *ep)
{
    if (!ep->port->info.ethernet && time_now(ep) >= size->next_try_ns &&
        ask(size, ep, QUERY_LINK, ep->port->info.lid))
        size->next_try_ns = time_now(ep) + RETRY_NS;
}

/* Both records begin with the LID that they are asked for by. */
struct sa_request fabric_size_request(const struct query *query)
{
    struct sa_request request = {IBWAY_SA_GET, IBWAY_LINK_COMPONENT_FROM_LID};

    ibway_put16(request.record + IBWAY_LINK_FROM_LID_AT, ibway_addr_lid(&query->key.addr));
    return request;
}

bool fabric_size_complete(struct fabric_size *size, const struct sa_response *response)
{
    struct local_endpoint *ep = response->query->ep;
    bool is_link = response->query->key.kind == QUERY_LINK;

    query_end(response->query);
    if (response->status || response->size < (is_link ? IBWAY_LINK_SIZE : IBWAY_SWITCH_INFO_SIZE))
        return false;
    if (is_link) {
        ask(size, ep, QUERY_SWITCH, ibway_get16(response->records + IBWAY_LINK_TO_LID_AT));
        return false;
    }
    size->ports = (uint32_t)ibway_get16(response->records + IBWAY_SWITCH_INFO_LINEAR_TOP_AT) >>
                  ep->port->info.lmc;
    return true;
}
