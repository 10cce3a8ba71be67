/* Encodes the attributes of nodes and ports. Offsets are in bytes, from the specification. */
#include "sim/fabric/attributes.h"

#include "engine/base/bytes.h"
#include "sim/fabric/agents.h"
#include "sim/fabric/ports.h"

#include <string.h>

#define CAPABILITY_IS_SM 0x2
#define CAPABILITY2_2X_HDR_NDR_XDR 0x1c30
#define SWITCH_DEVICE_ID 0xd2f0
#define NO_PORT 0xff
#define GUIDS_A_BLOCK 8

enum { PORT_DOWN = 1, PORT_ACTIVE = 4 };
enum { PHYSICAL_POLLING = 2, PHYSICAL_LINK_UP = 5 };

struct request {
    struct fabric *fabric;
    struct place place;
    uint32_t modifier;
    const struct fabric_port *port; /* the one with a LID that took the request */
};

/* One port of the node that was asked. */
struct asked_port {
    uint8_t number;
    const struct topology_port *cable; /* NULL without one, and for a switch's port 0 */
    const struct fabric_port *holder;  /* of the LID; NULL for an adapter's port with no cable */
};

/* The bit for each speed, in the one of PortInfo's three fields that has it. */
static const struct speed_code {
    const char *name;
    uint8_t basic, extended, extended2;
} speed_codes[] = {
    {"SDR", 1},    {"DDR", 2},    {"QDR", 4},    {"FDR10", 4},     {"FDR", 4, 1},
    {"EDR", 4, 2}, {"HDR", 4, 4}, {"NDR", 4, 8}, {"XDR", 4, 8, 1},
};

static const uint8_t width_codes[] = {[1] = 1, [4] = 2, [8] = 4, [12] = 8, [2] = 16};

/* Port 0 of an adapter means the port by which the request came. */
static struct asked_port port_of(const struct request *request, uint8_t number)
{
    const struct topology_node *node = request->place.node;
    struct asked_port port = {number || node->is_switch ? number : request->place.port_number};

    port.cable = topology_find_port(node, port.number);
    if (node->is_switch)
        port.holder = request->port;
    else if (port.cable)
        port.holder = cable_port(request->fabric, port.cable);
    return port;
}

static bool hosts_sm(const struct fabric_port *port)
{
    const struct fabric_port *sm = forwarding_target(port->subnet, port->subnet->sm_lid);

    return !sm || sm == port;
}

static uint16_t get_description(const struct request *request, uint8_t *data)
{
    const char *text = request->place.node->description;

    memcpy(data, text, strnlen(text, ATTRIBUTE_SIZE));
    return 0;
}

static uint16_t get_node_info(const struct request *request, uint8_t *data)
{
    const struct topology_node *node = request->place.node;

    data[0] = data[1] = 1;
    data[2] = node->is_switch ? 2 : node->is_router ? 3 : 1;
    data[3] = node->port_count;
    ibway_put64(data + 4, node->guid);
    ibway_put64(data + 12, node->guid);
    ibway_put64(data + 20, request->port->state->guid);
    ibway_put16(data + 28, FABRIC_MAX_PKEYS);
    ibway_put16(data + 30, node->is_switch ? SWITCH_DEVICE_ID : AGENTS_ADAPTER_DEVICE_ID);
    ibway_put32(data + 36, (uint32_t)request->place.port_number << 24 | AGENTS_VENDOR_ID);
    return 0;
}

static uint16_t get_switch_info(const struct request *request, uint8_t *data)
{
    if (!request->place.node->is_switch)
        return MAD_UNSUPPORTED;
    ibway_put16(data, IBWAY_MAX_UNICAST_LID + 1);
    ibway_put16(data + 6, (uint16_t)(request->port->subnet->state->by_lid->len - 1));
    return 0;
}

static uint16_t get_guids(const struct request *request, uint8_t *data)
{
    if (request->modifier >= FABRIC_MAX_GIDS / GUIDS_A_BLOCK)
        return MAD_INVALID_FIELD;
    for (size_t i = 0; i < GUIDS_A_BLOCK; i++) {
        const struct ibway_gid *gid =
            fabric_port_gid(request->port, request->modifier * GUIDS_A_BLOCK + (uint32_t)i);

        ibway_put64(data + 8 * i, gid ? ibway_gid_guid(gid) : 0);
    }
    return 0;
}

static uint16_t get_pkeys(const struct request *request, uint8_t *data)
{
    const struct fabric_port *port = request->port;
    size_t first = (size_t)(uint16_t)request->modifier * PKEYS_A_BLOCK;

    for (size_t i = 0; i < PKEYS_A_BLOCK && first + i < port->pkey_count; i++)
        ibway_put16(data + 2 * i, port->pkeys[first + i]);
    return first < FABRIC_MAX_PKEYS ? 0 : MAD_INVALID_FIELD;
}

/* A port supports, and has enabled, every speed up to the one that it runs at. */
static uint8_t up_to(uint8_t bit)
{
    return bit ? (uint8_t)(2 * bit - 1) : 0;
}

static void put_link(uint8_t *data, struct link link)
{
    const struct speed_code *code = speed_codes;

    while (!g_str_equal(code->name, link.speed->name))
        code++;
    data[29] = data[30] = width_codes[link.lanes] | width_codes[1];
    data[31] = width_codes[link.lanes];
    data[32] |= up_to(code->basic) << 4;
    data[35] = (uint8_t)(code->basic << 4 | up_to(code->basic));
    data[56] = (uint8_t)(code->extended2 << 5 | code->extended2 << 3 | code->extended2);
    data[62] = (uint8_t)(code->extended << 4 | up_to(code->extended));
    data[63] = up_to(code->extended);
}

static void put_addresses(const struct fabric_port *port, uint8_t *data)
{
    ibway_put64(data + 8, ibway_gid_prefix(&port->gid));
    ibway_put16(data + 16, port->lid);
    ibway_put16(data + 18, port->subnet->sm_lid);
    ibway_put32(data + 20, AGENTS_PORT_CAPABILITIES | (hosts_sm(port) ? CAPABILITY_IS_SM : 0));
    data[34] = port->lmc;
    data[50] = FABRIC_MAX_GIDS;
    data[51] = FABRIC_SUBNET_TIMEOUT;
    ibway_put16(data + 60, CAPABILITY2_2X_HDR_NDR_XDR);
}

/* A port with no cable shows the least of links, as does a switch's port 0. */
static struct link link_of(const struct fabric *fabric, struct asked_port port)
{
    return port.cable ? cable_link(fabric, port.cable)
                      : (struct link){link_speed_find("SDR", NULL), 4};
}

static uint16_t get_port_info(const struct request *request, uint8_t *data)
{
    const struct fabric *fabric = request->fabric;
    const struct topology_node *node = request->place.node;
    struct asked_port port = port_of(request, (uint8_t)request->modifier);
    bool up = port.cable ? cable_is_up(fabric, port.cable) : !port.number;
    uint8_t mtu_code =
        port.number ? request->port->subnet->state->cabled->mtu_code : request->port->mtu_code;

    if (port.number > node->port_count)
        return MAD_INVALID_FIELD;
    if (port.holder && !(node->is_switch && port.number))
        put_addresses(port.holder, data);
    data[28] = request->place.port_number;
    data[32] = up ? PORT_ACTIVE : PORT_DOWN;
    data[33] = (up ? PHYSICAL_LINK_UP : PHYSICAL_POLLING) << 4 | PHYSICAL_POLLING;
    data[36] = (uint8_t)(mtu_code << 4);
    data[41] = mtu_code;
    data[37] = data[43] = 4 << 4; /* eight virtual lanes, all in use */
    put_link(data, link_of(fabric, port));
    return 0;
}

static uint16_t get_vendor_port_info(const struct request *request, uint8_t *data)
{
    struct asked_port port = port_of(request, (uint8_t)request->modifier);

    data[7] = data[11] = data[15] =
        g_str_equal(link_of(request->fabric, port).speed->name, "FDR10");
    return port.number > request->place.node->port_count ? MAD_INVALID_FIELD : 0;
}

static uint16_t get_forwarding_table(const struct request *request, uint8_t *data)
{
    const struct topology_node *node = request->place.node;

    if (!node->is_switch)
        return MAD_UNSUPPORTED;
    if (request->modifier > IBWAY_MAX_UNICAST_LID / LIDS_A_BLOCK)
        return MAD_INVALID_FIELD;
    for (uint32_t i = 0; i < LIDS_A_BLOCK; i++) {
        uint16_t lid = (uint16_t)(request->modifier * LIDS_A_BLOCK + i);
        const struct topology_port *out = forwarding_port(request->fabric, node, lid);
        bool own = forwarding_target(request->port->subnet, lid) == request->port;

        data[i] = out ? out->number : own ? 0 : NO_PORT;
    }
    return 0;
}

/* A real SM counts the packets that it sends, so that a standby can see it is alive. */
static uint16_t get_sm_info(const struct request *request, uint8_t *data)
{
    enum { STATE_MASTER = 3 };
    const struct fabric_port *port = request->port;

    ibway_put64(data, port->state->guid);
    ibway_put32(data + 16, (uint32_t)(fabric_now(request->fabric) / IBWAY_MS));
    data[20] = STATE_MASTER;
    return hosts_sm(port) ? 0 : MAD_UNSUPPORTED;
}

uint16_t attribute_get(struct fabric *fabric, struct place place, uint16_t id, uint32_t modifier,
                       uint8_t data[ATTRIBUTE_SIZE])
{
    static const struct {
        uint16_t id;
        uint16_t (*get)(const struct request *request, uint8_t *data);
    } getters[] = {
        {ATTRIBUTE_NODE_DESCRIPTION, get_description},
        {ATTRIBUTE_NODE_INFO, get_node_info},
        {ATTRIBUTE_SWITCH_INFO, get_switch_info},
        {ATTRIBUTE_GUID_INFO, get_guids},
        {ATTRIBUTE_PORT_INFO, get_port_info},
        {ATTRIBUTE_PKEY_TABLE, get_pkeys},
        {ATTRIBUTE_FORWARDING_TABLE, get_forwarding_table},
        {ATTRIBUTE_SM_INFO, get_sm_info},
        {ATTRIBUTE_VENDOR_PORT_INFO, get_vendor_port_info},
    };
    const struct fabric_port *port =
        place.node->is_switch
            ? port_of_switch(fabric, place.node->index)
            : cable_port(fabric, topology_find_port(place.node, place.port_number));

    memset(data, 0, ATTRIBUTE_SIZE);
    for (size_t i = 0; i < G_N_ELEMENTS(getters); i++)
        if (getters[i].id == id)
            return getters[i].get(&(struct request){fabric, place, modifier, port}, data);
    return MAD_UNSUPPORTED;
}
