/* Answers LinkRecord and SwitchInfoRecord queries as OpenSM does. */
#include "engine/base/bytes.h"
#include "sim/fabric/forwarding.h"
#include "sim/fabric/ports.h"
#include "sim/fabric/sa_records.h"

#define LINK_COMPONENT_FROM_PORT 2
#define LINK_COMPONENT_TO_PORT 4
#define LINK_COMPONENT_TO_LID 8
#define LINEAR_TABLE_SIZE (IBWAY_MAX_UNICAST_LID + 1)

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
    const struct fabric_port *from = cable_port(query->fabric, end);
    const struct fabric_port *to = cable_port(query->fabric, end->peer);
    const uint8_t *asked = query->record;

    if (!cable_is_up(query->fabric, end) || from->cut_off ||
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
                (uint16_t)(port->subnet->state->by_lid->len - 1));
}

/* Both kinds of record begin with a LID, which the first component selects. */
static uint16_t answer_by_lid(struct query *query,
                              void (*offer)(struct query *query, const struct fabric_port *port))
{
    const struct fabric *fabric = query->fabric;

    if (!query_is_reading(query))
        return IBWAY_SA_UNSUPPORTED;
    if (query_has(query, IBWAY_LINK_COMPONENT_FROM_LID)) {
        struct fabric_port *port =
            fabric_port_by_lid(query->requester->subnet, ibway_get16(query->record));

        if (known_port(port))
            offer(query, port);
        return 0;
    }
    for (uint32_t i = 0; i < fabric->port_count; i++)
        if (known_in(query->requester->subnet, &fabric->ports[i]))
            offer(query, &fabric->ports[i]);
    return 0;
}

uint16_t answer_links(struct query *query)
{
    return answer_by_lid(query, offer_links);
}

uint16_t answer_switches(struct query *query)
{
    return answer_by_lid(query, offer_switch);
}
