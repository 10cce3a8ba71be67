/* Chooses the agent's port, and the GID that each packet leaves from. */
#include "hw/connect/port.h"

#include "hw/connect/addresses.h"

#include <errno.h>
#include <string.h>

static bool read_port(struct agent_port *port, uint8_t number)
{
    struct rdma_reading reading;

    rdma_read_port(port->rdma.device, number, &port->choice, &reading);
    reading.info.number = number;
    reading.info.active &= reading.info.pkey_count > 0;
    rdma_port_update(&port->rdma, &reading, true);
    return agent_port_info(port)->active;
}

void agent_port_read(struct agent_port *port)
{
    read_port(port, agent_port_info(port)->number);
}

void agent_port_close(struct agent_port *port)
{
    rdma_reading_clear(&port->rdma.now);
    g_clear_pointer(&port->rdma.device, rdma_device_close);
}

static bool find_active_port(struct agent_port *port, const struct ibway_agent_config *config,
                             GError **error)
{
    for (unsigned number = 1; number <= port->rdma.device->limits.phys_port_cnt; number++)
        if ((!config->port || number == config->port) && read_port(port, (uint8_t)number))
            return true;
    g_set_error(error, RDMA_ERROR, ENETDOWN, "%s has no active port%s%s%s", port->rdma.device->name,
                config->port ? " of that number" : "", config->source ? " with " : "",
                config->source ? config->source : "");
    agent_port_close(port);
    return false;
}

static bool choose_partition(struct agent_port *port, uint16_t wanted, GError **error)
{
    const struct ibway_port_info *info = agent_port_info(port);

    port->pkey = wanted ? wanted : info->pkeys[0];
    if (!wanted || agent_port_pkey_index(port, wanted) >= 0)
        return true;
    g_set_error(error, RDMA_ERROR, ENOENT, "%s port %u is not in partition 0x%04x", info->device,
                info->number, wanted);
    return false;
}

bool agent_port_open(struct agent_port *port, const struct ibway_agent_config *config,
                     struct rdma_shared *shared,
                     void (*on_event)(void *owner, const struct rdma_event *event), void *owner,
                     GError **error)
{
    g_autoptr(GError) last = NULL;
    struct ibv_device **devices;
    struct ibway_addr source;

    /* The first GID goes into the agent's address, so it should be the one that reaches farthest.
     */
    port->choice.widest_first = true;
    if (config->source && !(ibway_addr_parse(&source, config->source) &&
                            gid_of_address(&source, &port->choice.only))) {
        g_set_error(error, RDMA_ERROR, EINVAL, "'%s' is not a GID or an IP address",
                    config->source);
        return false;
    }
    last = g_error_new(RDMA_ERROR, ENODEV, "there is no RDMA device%s%s",
                       config->device ? " named " : "", config->device ? config->device : "");
    devices = ibv_get_device_list(NULL);
    for (size_t i = 0; devices && devices[i] && !port->rdma.device; i++) {
        const char *name = ibv_get_device_name(devices[i]);

        if (config->device && strcmp(name, config->device) != 0)
            continue;
        g_clear_error(&last);
        port->rdma.device = rdma_device_open(shared, devices[i], on_event, owner);
        if (port->rdma.device)
            find_active_port(port, config, &last);
        else
            g_set_error(&last, RDMA_ERROR, errno, "cannot open %s: %s", name, g_strerror(errno));
    }
    g_clear_pointer(&devices, ibv_free_device_list);
    if (port->rdma.device)
        return choose_partition(port, config->pkey, error);
    g_propagate_error(error, g_steal_pointer(&last));
    return false;
}

int agent_port_pkey_index(const struct agent_port *port, uint16_t pkey)
{
    const struct ibway_port_info *info = agent_port_info(port);
    int best = -1;

    for (size_t i = 0; i < info->pkey_count; i++)
        if (ibway_same_partition(info->pkeys[i], pkey) &&
            (best < 0 || info->pkeys[i] > info->pkeys[best]))
            best = (int)i;
    return best;
}

static unsigned common_bytes(const struct ibway_gid *a, const struct ibway_gid *b)
{
    unsigned count = 0;

    while (count < sizeof(a->raw) && a->raw[count] == b->raw[count])
        count++;
    return count;
}

/* The longest common prefix gives the peer's address family, and its subnet if we are on it. */
static size_t nearest_gid(const struct ibway_port_info *info, const struct ibway_gid *peer)
{
    size_t best = 0;

    for (size_t i = 1; info->ethernet && i < info->gid_count; i++)
        if (common_bytes(&info->gids[i], peer) > common_bytes(&info->gids[best], peer))
            best = i;
    return best;
}

struct ibway_gid agent_port_source(const struct agent_port *port, const struct ibway_gid *peer)
{
    const struct ibway_port_info *info = agent_port_info(port);

    return info->gid_count ? info->gids[nearest_gid(info, peer)] : (struct ibway_gid){0};
}

struct ibv_ah_attr agent_port_address(const struct agent_port *port,
                                      const struct ibway_cm_route *route)
{
    const struct ibway_port_info *info = agent_port_info(port);
    const struct ibway_route *to = &route->to;
    size_t source = route->sgid_index;
    struct ibv_ah_attr address;

    /* A reply that has no connection names no source, and one of the wrong scope would fail. */
    if (source >= info->gid_count ||
        (info->ethernet && rdma_scope_of(&info->gids[source]) != rdma_scope_of(&to->dgid)))
        source = nearest_gid(info, &to->dgid);
    address = rdma_port_address(&port->rdma, to, source);
    address.port_num = route->port;
    return address;
}
