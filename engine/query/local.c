/* Facts about a local port. */
#include "engine/query/local.h"

int port_gid_index(const struct local_port *port, const struct ibway_gid *gid)
{
    struct ibway_gid wanted = gid_on_subnet(&port->info, gid);

    /* An unused entry of the table has a GUID of zero. */
    for (size_t i = 0; i < MIN(port->info.gid_count, UINT16_MAX); i++)
        if (ibway_gid_equal(&port->info.gids[i], &wanted))
            return ibway_gid_guid(gid) ? (int)i : -1;
    return -1;
}

bool port_has_gid(const struct local_port *port, const struct ibway_gid *gid)
{
    return port_gid_index(port, gid) >= 0;
}

bool port_has_lid(const struct local_port *port, uint16_t lid)
{
    return port->info.lid &&
           (lid & ~lmc_mask(&port->info)) == (port->info.lid & ~lmc_mask(&port->info));
}

bool port_has_sa(const struct local_port *port)
{
    return !port->info.ethernet || !ibway_gid_is_zero(&port->context->options.sa_gid);
}

uint32_t port_fabric_size(const struct local_port *port)
{
    int32_t given = port->context->options.fabric_size;

    return given ? (uint32_t)given : port->fabric_ports;
}

uint32_t port_fabric_guess(const struct local_port *port)
{
    const struct ibway_port_info *info = &port->info;
    uint32_t known = port_fabric_size(port);
    uint32_t top_lid = MAX(2U * info->lid, port->highest_lid);

    return known ? known : MIN(top_lid, IBWAY_MAX_UNICAST_LID) >> info->lmc;
}

uint32_t port_fabric_least(const struct local_port *port)
{
    const struct ibway_port_info *info = &port->info;

    return MAX(MAX(info->lid, info->sm_lid), port->highest_lid) >> info->lmc;
}

/* ibacm's sum, which takes a subnet timeout of 2^n x 4.096 us as 2^(n - 8) ms. */
uint64_t port_deadline_ns(const struct local_port *port)
{
    const struct ibway_resolver_options *options = &port->context->options;
    uint64_t subnet_ns = (IBWAY_MS << (port->info.subnet_timeout & 0x1f)) >> 8;

    return ((uint64_t)options->retries + 1) *
           ((uint64_t)options->timeout_ms * IBWAY_MS + subnet_ns);
}

struct ibway_acm_port port_description(const struct local_port *port)
{
    const struct ibway_port_info *info = &port->info;

    return (struct ibway_acm_port){info->rate_code, info->mtu_code, port->epoch % IBWAY_ACM_EPOCHS,
                                   info->requires_grh && !info->ethernet};
}

struct ibway_action *port_notice(const struct local_port *port, enum ibway_notice what,
                                 uint16_t pkey, uint32_t value)
{
    struct ibway_action *action = context_emit(port->context, IBWAY_ACTION_NOTICE, port->id, 0);

    action->notice.what = what;
    action->notice.pkey = pkey;
    action->notice.value = value;
    return action;
}
