/* Applies OpenSM's partitions and QoS policy to ports and paths. */
#include "sim/fabric/site_policy.h"

#include "sim/fabric/ports.h"
#include "sim/fabric/scales.h"

/* A policy knows a port by the GUID that it has in the topology. */
static uint32_t index_in(const struct policy *policy, const struct fabric_port *port)
{
    const struct port_state *state = port->state;

    return policy_ports_from(policy->ports, state->cable ? state->cable->guid : state->node->guid);
}

void fabric_set_policy(struct fabric_subnet *subnet, const struct policy *policy)
{
    struct fabric *fabric = subnet->fabric;
    uint16_t table[2 * POLICY_MAX_PKEYS];

    subnet->state->policy = policy;
    for (uint32_t i = 0; policy->has_partitions_file && i < fabric->port_count; i++) {
        struct fabric_port *port = &fabric->ports[i];

        if (port->subnet == subnet)
            fabric_set_pkeys(fabric, port, table,
                             partitions_table(policy->partitions, index_in(policy, port), table));
    }
}

bool policy_has_qos(const struct fabric_subnet *subnet)
{
    return subnet->fabric->sa.qos_on || (subnet->state->policy && subnet->state->policy->qos);
}

const struct qos_level *policy_level(const struct fabric_port *from, const struct fabric_port *to,
                                     const struct ibway_path *asked, uint64_t components)
{
    const struct policy *policy = from->subnet->state->policy;

    if (!policy || !policy->qos)
        return NULL;

    struct qos_query query = {
        .source = index_in(policy, from),
        .destination = index_in(policy, to),
        .has_class = components & IBWAY_PATH_QOS_CLASS,
        .has_service = components & IBWAY_PATH_SERVICE_ID,
        .has_pkey = components & IBWAY_PATH_PKEY,
        .qos_class = asked->qos_class,
        .pkey = asked->pkey,
        .service_id = asked->service_id,
    };

    return qos_level_for(policy->qos, &query);
}

void level_limit(const struct qos_level *level, uint8_t *mtu, uint8_t *rate)
{
    if (level && level->mtu_limit)
        *mtu = MIN(*mtu, level->mtu_limit);
    if (level && level->rate_limit &&
        scale_value(SCALE_RATE, *rate) > scale_value(SCALE_RATE, level->rate_limit))
        *rate = level->rate_limit;
}

static bool joins(const struct qos_level *level, const struct fabric_port *from,
                  const struct fabric_port *to, uint16_t pkey)
{
    uint16_t near = fabric_port_pkey(from, pkey), far = fabric_port_pkey(to, pkey);

    return near && far && (near | far) & IBWAY_PKEY_FULL &&
           (!level || !level->pkeys || ranges_have(level->pkeys, pkey & IBWAY_PKEY_DEFAULT));
}

uint16_t level_pkey(const struct qos_level *level, const struct fabric_port *from,
                    const struct fabric_port *to, const uint16_t *asked)
{
    uint16_t lowest = 0;

    if (asked)
        return joins(level, from, to, *asked) ? *asked : 0;
    if (!level || !level->pkeys)
        return common_pkey(from, to);
    /* Here OpenSM takes the lowest by value, and leaves out the membership bit. */
    for (size_t i = 0; i < from->pkey_count; i++) {
        uint16_t pkey = from->pkeys[i] & IBWAY_PKEY_DEFAULT;

        if ((!lowest || pkey < lowest) && joins(level, from, to, pkey))
            lowest = pkey;
    }
    return lowest;
}

bool policy_partition_sl(const struct fabric_port *from, uint16_t pkey, uint8_t *sl)
{
    const struct policy *policy = from->subnet->state->policy;

    if (!policy || !policy->qos || policy->qos->default_level)
        return false;

    const struct partition *partition = partitions_find(policy->partitions, pkey);

    *sl = partition ? partition->sl : 0;
    return true;
}
