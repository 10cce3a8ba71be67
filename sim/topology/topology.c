/* A topology's nodes and ports, and their LIDs. */
#include "sim/topology/builder.h"

#include <string.h>

static const struct link_speed speeds[] = {
    {"SDR", 2500},  {"DDR", 5000},  {"QDR", 10000},  {"FDR10", 10000}, {"FDR", 14000},
    {"EDR", 25000}, {"HDR", 50000}, {"NDR", 100000}, {"XDR", 200000},
};

const struct link_speed *link_speed_find(const char *name, struct ibway_nearest *nearest)
{
    for (size_t i = 0; i < G_N_ELEMENTS(speeds); i++)
        if (g_ascii_strcasecmp(name, speeds[i].name) == 0)
            return &speeds[i];
    for (size_t i = 0; nearest && i < G_N_ELEMENTS(speeds); i++)
        ibway_nearest_offer(nearest, speeds[i].name);
    return NULL;
}

bool link_width_valid(uint64_t lanes)
{
    return lanes == 1 || lanes == 2 || lanes == 4 || lanes == 8 || lanes == 12;
}

uint8_t topology_link_rate(const struct topology_port *port)
{
    return ibway_link_rate_code(port->lanes, port->speed->lane_mbps);
}

static void free_node(void *data)
{
    struct topology_node *node = data;

    g_ptr_array_unref(node->ports);
    g_free(node->description);
    g_free(node->device);
    g_free(node);
}

static guint hash_without_case(const void *key)
{
    guint hash = 5381;

    for (const char *at = key; *at; at++)
        hash = hash * 33 + (guint)g_ascii_tolower(*at);
    return hash;
}

static gboolean equal_without_case(const void *a, const void *b)
{
    return g_ascii_strcasecmp(a, b) == 0;
}

GHashTable *topology_name_table(void)
{
    return g_hash_table_new(hash_without_case, equal_without_case);
}

struct topology *topology_new(void)
{
    struct topology *topology = g_new0(struct topology, 1);

    topology->switches = g_ptr_array_new_with_free_func(free_node);
    topology->adapters = g_ptr_array_new_with_free_func(free_node);
    topology->host_numbers = topology_name_table();
    topology->subnet_count = 1;
    return topology;
}

void topology_free(struct topology *topology)
{
    if (!topology)
        return;
    for (uint32_t i = 0; i < topology->host_count; i++) {
        g_free(topology->hosts[i].name);
        g_ptr_array_unref(topology->hosts[i].ports);
    }
    for (uint32_t i = 0; i < topology->subnet_count; i++)
        g_free(topology->subnets[i].name);
    g_free(topology->hosts);
    g_hash_table_unref(topology->host_numbers);
    g_ptr_array_unref(topology->switches);
    g_ptr_array_unref(topology->adapters);
    g_free(topology);
}

struct topology_node *topology_add_node(struct topology *topology, bool is_switch, uint64_t guid,
                                        char *description)
{
    GPtrArray *nodes = is_switch ? topology->switches : topology->adapters;
    struct topology_node *node = g_new(struct topology_node, 1);

    *node = (struct topology_node){
        .index = nodes->len,
        .is_switch = is_switch,
        .guid = guid,
        .description = description,
        .ports = g_ptr_array_new_with_free_func(g_free),
    };
    g_ptr_array_add(nodes, node);
    if (is_switch && topology->subnets[0].switch_count++ == 0 && !topology->subnets[0].sm_guid)
        topology->subnets[0].sm_guid = guid;
    return node;
}

struct topology_port *topology_add_port(struct topology_node *node, uint8_t number)
{
    struct topology_port *port = g_new(struct topology_port, 1);
    guint at = node->ports->len;

    *port = (struct topology_port){.node = node, .number = number, .lanes = 4, .speed = speeds};
    while (at > 0 && ((struct topology_port *)node->ports->pdata[at - 1])->number > number)
        at--;
    g_ptr_array_insert(node->ports, (gint)at, port);
    node->port_count = MAX(node->port_count, number);
    return port;
}

struct topology_port *topology_find_port(const struct topology_node *node, unsigned number)
{
    for (guint i = 0; i < node->ports->len; i++) {
        struct topology_port *port = node->ports->pdata[i];

        if (port->number == number)
            return port;
    }
    return NULL;
}

uint32_t topology_find_host(const struct topology *topology, const char *name)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(topology->host_numbers, name));
}

struct lid_space {
    bool taken[IBWAY_MAX_UNICAST_LID + 1];
    uint32_t next[TOPOLOGY_MAX_LMC + 1]; /* for each LMC, no range below this is free */
    uint32_t reassigned;
};

static bool claim_lids(struct lid_space *space, uint32_t lid, uint8_t lmc)
{
    uint32_t count = 1U << lmc;

    if (lid == 0 || lid % count != 0 || lid + count - 1 > IBWAY_MAX_UNICAST_LID ||
        memchr(&space->taken[lid], true, count))
        return false;
    memset(&space->taken[lid], true, count);
    return true;
}

/* The first pass keeps what is good and zeroes the rest, and the second fills that in. */
static bool settle_lid(struct lid_space *space, uint16_t *lid, uint8_t lmc, bool assign)
{
    if (!assign && !claim_lids(space, *lid, lmc))
        *lid = 0;
    if (!assign || *lid)
        return true;
    for (uint32_t *next = &space->next[lmc]; *next <= IBWAY_MAX_UNICAST_LID; *next += 1U << lmc) {
        if (claim_lids(space, *next, lmc)) {
            *lid = (uint16_t)*next;
            space->reassigned++;
            return true;
        }
    }
    return false;
}

static bool settle_pass(struct topology *topology, struct lid_space *space, bool assign)
{
    bool ok = true;

    for (guint i = 0; i < topology->adapters->len; i++) {
        const struct topology_node *node = topology->adapters->pdata[i];

        for (guint j = 0; ok && j < node->ports->len; j++) {
            struct topology_port *port = node->ports->pdata[j];

            ok = settle_lid(space, &port->lid, port->lmc, assign);
        }
    }
    for (guint i = 0; ok && i < topology->switches->len; i++) {
        struct topology_node *node = topology->switches->pdata[i];

        ok = settle_lid(space, &node->lid, 0, assign);
    }
    return ok;
}

bool topology_settle_lids(struct topology *topology)
{
    struct lid_space *space = g_new0(struct lid_space, 1);
    bool ok = settle_pass(topology, space, false) && settle_pass(topology, space, true);

    topology->reassigned_lids = space->reassigned;
    g_free(space);
    return ok;
}
