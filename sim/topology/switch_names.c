/* Finds switches by the names that people give them. */
#include "sim/input.h"
#include "sim/topology/topology.h"

#include <string.h>

#define LEAF_PREFIX "leaf:"
#define GUID_DIGITS 16

/* A managed switch is described as "MF0;leaf1:MQM8700/U1", and people call it leaf1. */
static bool has_short_name(const struct topology_node *node, const char *name)
{
    const char *start = strchr(node->description, ';');

    return start && g_ascii_strncasecmp(start + 1, name, strlen(name)) == 0 &&
           start[1 + strlen(name)] == ':';
}

static const struct topology_node *switch_of(const struct topology_host *host, GError **error)
{
    const struct topology_node *far =
        ((const struct topology_port *)host->ports->pdata[0])->peer->node;

    if (far->is_switch)
        return far;
    input_fail(error, "%s is cabled to no switch", host->name);
    return NULL;
}

static const struct topology_node *find_leaf(const struct topology *topology, const char *host,
                                             GError **error)
{
    uint64_t number = topology_find_host(topology, host);

    if (*host == '@')
        ibway_parse_number(host + 1, topology->host_count, &number);
    if (number && number <= topology->host_count)
        return switch_of(&topology->hosts[number - 1], error);
    input_fail(error, "there is no host '%.80s'", host);
    return NULL;
}

const struct topology_node *topology_find_switch(const struct topology *topology, const char *name,
                                                 GError **error)
{
    const struct topology_node *found = NULL;
    struct ibway_nearest nearest = {.word = name};
    uint64_t guid = 0;

    if (g_ascii_strncasecmp(name, LEAF_PREFIX, strlen(LEAF_PREFIX)) == 0)
        return find_leaf(topology, name + strlen(LEAF_PREFIX), error);
    if ((g_ascii_strncasecmp(name, "0x", 2) != 0 && strlen(name) != GUID_DIGITS) ||
        !ibway_parse_hex(name, UINT64_MAX, &guid))
        guid = 0;
    for (guint i = 0; i < topology->switches->len; i++) {
        const struct topology_node *node = topology->switches->pdata[i];

        if (!(guid && node->guid == guid) && g_ascii_strcasecmp(node->description, name) != 0 &&
            !has_short_name(node, name))
            continue;
        if (found) {
            input_fail(
                error,
                "several switches are called '%.80s'; give a GUID, such as 0x%016" G_GINT64_MODIFIER
                "x, or leaf:HOST",
                name, found->guid);
            return NULL;
        }
        found = node;
    }
    for (guint i = 0; !found && i < topology->switches->len; i++)
        ibway_nearest_offer(&nearest,
                            ((struct topology_node *)topology->switches->pdata[i])->description);
    if (!found)
        input_fail(error, "there is no switch '%.80s'%s", name, ibway_nearest_hint(&nearest));
    return found;
}

bool topology_place_sm(struct topology *topology, const char *name, GError **error)
{
    uint32_t number = topology_find_host(topology, name);
    const struct topology_host *host = number ? &topology->hosts[number - 1] : NULL;
    const struct topology_node *node =
        number ? switch_of(host, error) : topology_find_switch(topology, name, error);

    if (!node)
        return false;
    topology->subnets[node->subnet].sm_switch = node;
    topology->subnets[node->subnet].sm_guid =
        host ? ((const struct topology_port *)host->ports->pdata[0])->guid : node->guid;
    return true;
}
