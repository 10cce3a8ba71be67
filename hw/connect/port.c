/* Choosing the agent's port, reading it, and turning routes into address vectors on it. */
#include "hw/connect/internal.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define MAX_GIDS 256

/* The first GID goes into the agent's address, so the most widely reachable is wanted. */
static int reach_of(const struct ibway_gid *gid)
{
    uint64_t prefix = ibway_gid_prefix(gid);

    return !prefix ? 2 : prefix >> 48 != 0xfe80;
}

static void add_gid(struct ibway_agent *agent, const union ibv_gid *entry, uint8_t index)
{
    struct ibway_gid gid;

    memcpy(gid.raw, entry->raw, sizeof(gid.raw));
    if (!ibway_gid_guid(&gid) ||
        (!ibway_gid_is_zero(&agent->only_gid) && !ibway_gid_equal(&gid, &agent->only_gid)))
        return;
    if (agent->gids->len && reach_of(&gid) > reach_of((const void *)agent->gids->data)) {
        g_array_prepend_val(agent->gids, gid);
        g_byte_array_prepend(agent->gid_indexes, &index, 1);
    } else {
        g_array_append_val(agent->gids, gid);
        g_byte_array_append(agent->gid_indexes, &index, 1);
    }
}

static void read_tables(struct ibway_agent *agent, const struct ibv_port_attr *attributes)
{
    uint8_t number = agent->port.number;

    g_array_set_size(agent->gids, 0);
    g_byte_array_set_size(agent->gid_indexes, 0);
    for (int index = 0; index < MIN(attributes->gid_tbl_len, MAX_GIDS); index++) {
        struct ibv_gid_entry entry;

        /* On Ethernet each address is there twice, and only RoCE v2 is used. */
        if (agent->port.ethernet ? !ibv_query_gid_ex(agent->verbs, number, index, &entry, 0) &&
                                       entry.gid_type == IBV_GID_TYPE_ROCE_V2
                                 : !ibv_query_gid(agent->verbs, number, index, &entry.gid))
            add_gid(agent, &entry.gid, (uint8_t)index);
    }
    g_array_set_size(agent->pkeys, attributes->pkey_tbl_len);
    for (int index = 0; index < attributes->pkey_tbl_len; index++) {
        __be16 pkey;

        g_array_index(agent->pkeys, uint16_t, index) =
            ibv_query_pkey(agent->verbs, number, index, &pkey) ? 0 : be16toh(pkey);
    }
}

static void describe_port(struct ibway_agent *agent)
{
    struct ibway_port_info *port = &agent->port;
    struct ibv_port_attr attributes;

    port->active = !ibv_query_port(agent->verbs, port->number, &attributes) &&
                   attributes.state >= IBV_PORT_ACTIVE;
    if (!port->active)
        return;
    port->ethernet = attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
    port->lid = attributes.lid;
    port->lmc = attributes.lmc;
    port->subnet_timeout = attributes.subnet_timeout;
    port->mtu_code = (uint8_t)attributes.active_mtu;
    read_tables(agent, &attributes);
    port->gids = (const void *)agent->gids->data;
    port->gid_count = agent->gids->len;
    port->pkeys = (const void *)agent->pkeys->data;
    port->pkey_count = agent->pkeys->len;
    port->active = port->gid_count && port->pkey_count;
}

void agent_read_port(struct ibway_agent *agent)
{
    char gid[IBWAY_ADDR_TEXT_SIZE];

    describe_port(agent);
    agent->port_read_ns = loop_refresh_now(agent->loop);
    if (agent->port.active)
        snprintf(agent->address, sizeof(agent->address),
                 agent->transport->qpn == IBWAY_GSI_QPN ? "gid:%s" : "gid:%s@%u",
                 ibway_gid_format(agent->port.gids, gid), agent->transport->qpn);
    agent_step(agent, (struct ibway_connector_input){.cm = {IBWAY_CM_INPUT_PORT, &agent->port}});
}

static bool find_active_port(struct ibway_agent *agent, uint8_t wanted)
{
    if (ibv_query_device(agent->verbs, &agent->limits))
        return false;
    for (unsigned number = 1; number <= agent->limits.phys_port_cnt; number++) {
        if (wanted && number != wanted)
            continue;
        agent->port.number = (uint8_t)number;
        describe_port(agent);
        if (agent->port.active)
            return true;
    }
    return false;
}

static bool find_device(struct ibway_agent *agent, const struct ibway_agent_config *config)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);

    if (config->device)
        agent_fail(agent, ENODEV, "there is no RDMA device named %s", config->device);
    else
        agent_fail(agent, ENODEV, "there is no RDMA device");
    for (size_t i = 0; devices && devices[i] && !agent->verbs; i++) {
        const char *name = ibv_get_device_name(devices[i]);

        if (config->device && strcmp(name, config->device) != 0)
            continue;
        g_strlcpy(agent->port.device, name, sizeof(agent->port.device));
        agent->verbs = ibv_open_device(devices[i]);
        if (!agent->verbs) {
            agent_fail(agent, errno, "cannot open %s: %s", name, g_strerror(errno));
        } else if (!find_active_port(agent, config->port)) {
            ibv_close_device(g_steal_pointer(&agent->verbs));
            agent_fail(agent, ENETDOWN, "%s has no active port%s%s%s", name,
                       config->port ? " of that number" : "", config->source ? " with " : "",
                       config->source ? config->source : "");
        }
    }

    int error = errno;

    if (devices)
        ibv_free_device_list(devices);
    errno = error;
    return agent->verbs != NULL;
}

bool agent_open_port(struct ibway_agent *agent, const struct ibway_agent_config *config)
{
    struct ibway_addr source;

    if (config->source && !(ibway_addr_parse(&source, config->source) &&
                            agent_gid_of_address(&source, &agent->only_gid)))
        return agent_fail(agent, EINVAL, "'%s' is not a GID or an IP address", config->source);
    if (!find_device(agent, config))
        return false;
    for (; agent->pkey_index < agent->port.pkey_count; agent->pkey_index++)
        if (!config->pkey ||
            ibway_same_partition(agent->port.pkeys[agent->pkey_index], config->pkey))
            return true;
    return agent_fail(agent, ENOENT, "%s port %u is not in partition 0x%04x", agent->port.device,
                      agent->port.number, config->pkey);
}

static unsigned common_bytes(const struct ibway_gid *a, const struct ibway_gid *b)
{
    unsigned count = 0;

    while (count < sizeof(a->raw) && a->raw[count] == b->raw[count])
        count++;
    return count;
}

/* The longest common prefix gives the peer's address family, and its subnet if we are on it. */
size_t agent_nearest_gid(const struct ibway_agent *agent, const struct ibway_gid *peer)
{
    const struct ibway_gid *gids = agent->port.gids;
    size_t best = 0;

    for (size_t i = 1; agent->port.ethernet && i < agent->port.gid_count; i++)
        if (common_bytes(&gids[i], peer) > common_bytes(&gids[best], peer))
            best = i;
    return best;
}

struct ibv_ah_attr agent_ah_attributes(const struct ibway_agent *agent,
                                       const struct ibway_cm_route *route)
{
    const struct ibway_route *to = &route->to;
    size_t source = route->sgid_index;
    struct ibv_ah_attr attributes;

    /* A bare reply names no source, and one of the wrong family would fail. */
    if (source >= agent->port.gid_count ||
        reach_of(&agent->port.gids[source]) != reach_of(&to->dgid))
        source = agent_nearest_gid(agent, &to->dgid);
    memset(&attributes, 0, sizeof(attributes)); /* so that two can be compared */
    attributes.dlid = to->dlid;
    attributes.sl = to->sl;
    attributes.src_path_bits = to->path_bits;
    attributes.static_rate = to->rate_code;
    attributes.port_num = route->port;
    attributes.is_global = !ibway_gid_is_zero(&to->dgid) && source < agent->gid_indexes->len;
    if (attributes.is_global) {
        memcpy(attributes.grh.dgid.raw, to->dgid.raw, sizeof(to->dgid.raw));
        attributes.grh.flow_label = to->flow_label;
        attributes.grh.sgid_index = agent->gid_indexes->data[source];
        attributes.grh.hop_limit = to->hop_limit ? to->hop_limit : AGENT_HOP_LIMIT;
        attributes.grh.traffic_class = to->traffic_class;
    }
    return attributes;
}
