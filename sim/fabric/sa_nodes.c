/* The SA's records of nodes, ports and tables, which repeat what the nodes' own agents say. */
#include "engine/base/bytes.h"
#include "sim/fabric/attributes.h"
#include "sim/fabric/ports.h"
#include "sim/fabric/sa_records.h"

#include <string.h>

#define NODE_RECORD 0x11
#define PORT_INFO_RECORD 0x12
#define MAX_COMPONENTS 6
#define CAPABILITY_COMPONENT 7
#define CAPABILITY_AT 24
#define ANY_OF_CAPABILITIES (1U << 31)
/* The forwarding tables of a whole large fabric would take gigabytes. */
#define MAX_RECORDS 500000

/* A field of a record that a query may select by. Every record also begins with a LID. */
struct component {
    uint8_t bit, offset, size;
};

/* A port has a record of a kind for each attribute modifier below some count. */
struct record_kind {
    uint16_t record;
    uint16_t attribute;
    uint8_t size;
    uint8_t attribute_at;
    uint8_t modifier_size; /* the modifier follows the LID */
    uint32_t (*count)(const struct fabric_port *port);
    struct component components[MAX_COMPONENTS];
};

static uint32_t one(G_GNUC_UNUSED const struct fabric_port *port)
{
    return 1;
}

static uint32_t ports_behind_lid(const struct fabric_port *port)
{
    return port->state->cable ? 1 : port->state->node->port_count + 1U;
}

static uint32_t forwarding_blocks(const struct fabric_port *port)
{
    return port->state->cable ? 0 : (port->subnet->state->by_lid->len - 1) / LIDS_A_BLOCK + 1;
}

static uint32_t pkey_blocks(const struct fabric_port *port)
{
    return (port->pkey_count + PKEYS_A_BLOCK - 1U) / PKEYS_A_BLOCK;
}

static const struct record_kind kinds[] = {
    {NODE_RECORD,
     ATTRIBUTE_NODE_INFO,
     112,
     4,
     0,
     one,
     {{4, 6, 1}, {6, 8, 8}, {7, 16, 8}, {8, 24, 8}, {12, 40, 1}, {14, 44, ATTRIBUTE_SIZE}}},
    {PORT_INFO_RECORD, ATTRIBUTE_PORT_INFO, 72, 4, 1, ports_behind_lid, {{1, 2, 1}, {5, 20, 2}}},
    {0x15, ATTRIBUTE_FORWARDING_TABLE, 72, 8, 2, forwarding_blocks, {{1, 2, 2}}},
    {0x18, ATTRIBUTE_SM_INFO, 32, 4, 0, one, {{2, 4, 8}}},
    {0x30, ATTRIBUTE_GUID_INFO, 72, 8, 1, one, {{1, 2, 1}, {4, 8, 8}}},
    {0x33, ATTRIBUTE_PKEY_TABLE, 72, 8, 2, pkey_blocks, {{1, 2, 2}}},
};

static bool is_selected(const struct query *query, const struct record_kind *kind,
                        const uint8_t *record)
{
    for (size_t i = 0; i < MAX_COMPONENTS; i++) {
        struct component field = kind->components[i];

        if (query_has(query, UINT64_C(1) << field.bit) &&
            memcmp(query->record + field.offset, record + field.offset, field.size) != 0)
            return false;
    }
    if (kind->record != PORT_INFO_RECORD || !query_has(query, 1 << CAPABILITY_COMPONENT))
        return true;

    uint32_t wanted = ibway_get32(query->record + CAPABILITY_AT);
    uint32_t has = ibway_get32(record + CAPABILITY_AT);

    return (query->header.modifier & ANY_OF_CAPABILITIES ? has & wanted : has) == wanted;
}

static void offer(struct query *query, const struct record_kind *kind,
                  const struct fabric_port *port, uint32_t modifier)
{
    const struct topology_port *cable = port->state->cable;
    struct place place = {port->state->node, cable ? cable->number : 0};
    uint8_t record[IBWAY_SA_SEGMENT_SIZE] = {0};

    if (kind->record == PORT_INFO_RECORD && cable)
        modifier = cable->number;
    if (attribute_get(query->fabric, place, kind->attribute, modifier, record + kind->attribute_at))
        return;
    if (kind->record == NODE_RECORD)
        attribute_get(query->fabric, place, ATTRIBUTE_NODE_DESCRIPTION, 0, record + 44);
    ibway_put16(record, port->lid);
    ibway_put16(record + 2, (uint16_t)(kind->modifier_size == 1 ? modifier << 8 : modifier));
    if (is_selected(query, kind, record))
        memcpy(query_add_record(query), record, kind->size);
}

static uint16_t offer_all(struct query *query, const struct record_kind *kind)
{
    struct fabric *fabric = query->fabric;
    const struct fabric_port *only =
        fabric_port_by_lid(query->requester->subnet, ibway_get16(query->record));
    uint64_t made = 0;

    query->record_size = kind->size;
    for (uint32_t i = 0; i < fabric->port_count; i++) {
        const struct fabric_port *port = known_in(query->requester->subnet, &fabric->ports[i]);

        if (!port || port->physical != port || (query_has(query, 1) && port != only) ||
            !ports_see_each_other(query->requester, port))
            continue;

        uint32_t count = kind->count(port);

        made += count;
        if (made > MAX_RECORDS)
            return IBWAY_SA_NO_RESOURCES;
        for (uint32_t modifier = 0; modifier < count; modifier++)
            offer(query, kind, port, modifier);
    }
    return 0;
}

uint16_t answer_nodes(struct query *query)
{
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (kinds[i].record == query->header.attribute)
            return offer_all(query, &kinds[i]);
    return IBWAY_SA_UNSUPPORTED;
}
