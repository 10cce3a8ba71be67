/* Turns an SA request into its response, and answers for links and switches. */
#include "engine/base/bytes.h"
#include "sim/fabric/model.h"

#include <string.h>

#define LINK_COMPONENT_FROM_PORT 2
#define LINK_COMPONENT_TO_PORT 4
#define LINK_COMPONENT_TO_LID 8
#define FIRST_FDR_RATE_CODE 11
#define LINEAR_TABLE_SIZE (IBWAY_MAX_UNICAST_LID + 1)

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

struct fabric_port *known_port(struct fabric_port *port)
{
    return port && port->active && !port->ethernet ? port : NULL;
}

/* OpenSM takes the lowest, but compares them in network order on a little-endian machine. */
static uint16_t pkey_rank(uint16_t pkey)
{
    return GUINT16_SWAP_LE_BE(pkey & IBWAY_PKEY_DEFAULT);
}

uint16_t common_pkey(const struct fabric_port *a, const struct fabric_port *b)
{
    uint16_t best = 0;

    for (size_t i = 0; i < a->pkey_count; i++) {
        uint16_t ours = a->pkeys[i], theirs = fabric_port_pkey(b, ours);

        if (theirs && (ours | theirs) & IBWAY_PKEY_FULL &&
            (!best || pkey_rank(ours) < pkey_rank(best)))
            best = ours;
    }
    return best;
}

bool ports_see_each_other(const struct fabric_port *a, const struct fabric_port *b)
{
    return a == b || common_pkey(a, b);
}

uint32_t scale_value(enum scale scale, uint8_t code)
{
    /* The rates before FDR count the 8b/10b coding, so that "60 Gb/s" carries less than "56". */
    if (scale == SCALE_RATE)
        return ibway_rate_mbps(code) * (code < FIRST_FDR_RATE_CODE ? 4 : 5);
    return scale == SCALE_MTU ? ibway_mtu_bytes(code) : code;
}

uint8_t scale_below(enum scale scale, uint8_t code)
{
    uint8_t best = 0;

    for (uint8_t other = 1; other < 64; other++)
        if (scale_value(scale, other) < scale_value(scale, code) &&
            scale_value(scale, other) > scale_value(scale, best))
            best = other;
    return best;
}

static bool is_reading(const struct query *query)
{
    return query->header.method == IBWAY_SA_GET || query->header.method == IBWAY_SA_GET_TABLE;
}

/* The port that holds the LID for this end of a cable, if it is up. */
static const struct fabric_port *port_at(const struct fabric *fabric,
                                         const struct topology_port *end)
{
    return known_port(end->node->is_switch ? port_of_switch(fabric, end->node->index)
                                           : g_hash_table_lookup(fabric->by_cable, end));
}

/* OpenSM clears the path bits of a switch's LID too, and then may not know it. */
static bool lid_matches(const struct query *query, uint64_t component, size_t at,
                        const struct fabric_port *port)
{
    uint8_t lmc = port->state->cable ? port->lmc : query->requester->lmc;

    return !query_has(query, component) ||
           ibway_get16(query->record + at) >> lmc << lmc == port->lid;
}

static void offer_link(struct query *query, const struct topology_port *end)
{
    const struct fabric_port *from = port_at(query->fabric, end);
    const struct fabric_port *to = port_at(query->fabric, end->peer);
    const uint8_t *asked = query->record;

    if (!from || !to ||
        !lid_matches(query, IBWAY_LINK_COMPONENT_FROM_LID, IBWAY_LINK_FROM_LID_AT, from) ||
        !lid_matches(query, LINK_COMPONENT_TO_LID, IBWAY_LINK_TO_LID_AT, to) ||
        (query_has(query, LINK_COMPONENT_FROM_PORT) &&
         asked[IBWAY_LINK_FROM_PORT_AT] != end->number) ||
        (query_has(query, LINK_COMPONENT_TO_PORT) &&
         asked[IBWAY_LINK_TO_PORT_AT] != end->peer->number))
        return;

    /* A switch's port enforces the partitions of the adapter that it is cabled to. */
    const struct fabric_port *near = from->state->cable ? from : to;

    if (!ports_see_each_other(query->requester, near) || !common_pkey(near, near))
        return;

    uint8_t *record = query_add_record(query);

    ibway_put16(record + IBWAY_LINK_FROM_LID_AT, from->lid);
    record[IBWAY_LINK_FROM_PORT_AT] = end->number;
    record[IBWAY_LINK_TO_PORT_AT] = end->peer->number;
    ibway_put16(record + IBWAY_LINK_TO_LID_AT, to->lid);
}

static void offer_links(struct query *query, const struct fabric_port *port)
{
    const GPtrArray *cables = port->state->node->ports;

    if (port->state->cable)
        offer_link(query, port->state->cable);
    for (guint i = 0; !port->state->cable && i < cables->len; i++)
        offer_link(query, cables->pdata[i]);
}

static void offer_switch(struct query *query, const struct fabric_port *port)
{
    if (port->state->cable || !ports_see_each_other(query->requester, port))
        return;

    uint8_t *record = query_add_record(query);

    ibway_put16(record + IBWAY_SWITCH_INFO_LID_AT, port->lid);
    ibway_put16(record + IBWAY_SWITCH_INFO_LINEAR_CAP_AT, LINEAR_TABLE_SIZE);
    ibway_put16(record + IBWAY_SWITCH_INFO_LINEAR_TOP_AT,
                (uint16_t)(query->fabric->by_lid->len - 1));
}

/* Both kinds of record begin with a LID, which the first component selects. */
static uint16_t answer_by_lid(struct query *query,
                              void (*offer)(struct query *query, const struct fabric_port *port))
{
    const struct fabric *fabric = query->fabric;

    if (!is_reading(query))
        return IBWAY_SA_UNSUPPORTED;
    if (query_has(query, IBWAY_LINK_COMPONENT_FROM_LID)) {
        const struct fabric_port *port = fabric_port_by_lid(fabric, ibway_get16(query->record));

        if (port)
            offer(query, port);
        return 0;
    }
    for (uint32_t i = 0; i < fabric->port_count; i++)
        offer(query, &fabric->ports[i]);
    return 0;
}

static uint16_t find_records(struct query *query)
{
    switch (query->header.attribute) {
    case IBWAY_SA_PATH:
        query->record_size = IBWAY_PATH_SIZE;
        return is_reading(query) ? answer_paths(query) : IBWAY_SA_UNSUPPORTED;
    case IBWAY_SA_MEMBER:
        query->record_size = IBWAY_MEMBER_SIZE;
        return answer_members(query);
    case IBWAY_SA_LINK:
        query->record_size = IBWAY_LINK_SIZE;
        return answer_by_lid(query, offer_links);
    case IBWAY_SA_SWITCH_INFO:
        query->record_size = IBWAY_SWITCH_INFO_SIZE;
        return answer_by_lid(query, offer_switch);
    default:
        return IBWAY_SA_UNSUPPORTED;
    }
}

size_t sa_answer(struct fabric *fabric, const struct fabric_port *requester, const uint8_t *request,
                 size_t size, GByteArray *response)
{
    uint8_t mad[IBWAY_MAD_SIZE] = {0};
    struct query query = {fabric, requester, .record = mad + IBWAY_SA_HEADER_SIZE,
                          .response = response};
    struct ibway_sa_header *header = &query.header;

    g_byte_array_set_size(response, 0);
    if (!ibway_sa_header_decode(header, request, size) || header->method & IBWAY_SA_RESPONSE)
        return 0;
    memcpy(mad, request, MIN(size, sizeof mad));
    g_byte_array_set_size(response, IBWAY_SA_HEADER_SIZE);
    header->status = find_records(&query);
    if (!header->status && header->method == IBWAY_SA_GET && query.records != 1)
        header->status = query.records ? IBWAY_SA_TOO_MANY_RECORDS : IBWAY_SA_NO_RECORDS;

    /* An error is the request sent back. */
    if (header->status) {
        query.records = 0;
        g_byte_array_set_size(response, 0);
        g_byte_array_append(response, mad, sizeof mad);
    } else if (header->method == IBWAY_SA_GET_TABLE) {
        header->rmpp_flags = IBWAY_RMPP_ACTIVE;
    }
    header->record_size = query.records ? (uint32_t)query.record_size : 0;
    header->method =
        (header->method == IBWAY_SA_SET ? IBWAY_SA_GET : header->method) | IBWAY_SA_RESPONSE;
    header->sm_key = 0;
    ibway_sa_header_encode(header, response->data);
    return query.records;
}
