/* The subnet's prefix, and GIDs that share a LID: aliases, virtual functions and remote hosts. */
#include "sim/fabric/ports.h"
#include "sim/input.h"

void fabric_set_prefix(struct fabric_subnet *subnet, uint64_t prefix)
{
    const struct fabric *fabric = subnet->fabric;

    subnet->prefix = prefix;
    for (struct fabric_port *port = fabric->ports; port < fabric->ports + fabric->port_count;
         port++)
        if (port->subnet == subnet && !port->remote)
            port_set_gid(port, prefix, port->state->guid);
}

bool fabric_add_alias(struct fabric *fabric, struct fabric_port *port, uint64_t guid,
                      GError **error)
{
    const struct fabric_port *owner = port_by_guid(fabric, guid);
    struct ibway_gid gid = ibway_gid_make(ibway_gid_prefix(&port->gid), guid);
    struct port_state *state = port->state;

    if (owner)
        return input_fail(error, "the GUID 0x%016" G_GINT64_MODIFIER "x is in use by %s", guid,
                          port_name(owner));
    if (port->ethernet)
        return input_fail(error, "the first port of %s is an Ethernet port", port_name(port));
    if (!state->gids) {
        state->gids = g_array_new(false, false, sizeof gid);
        g_array_append_val(state->gids, port->gid);
    }
    if (state->gids->len == FABRIC_MAX_GIDS)
        return input_fail(error, "a port has at most %d GIDs", FABRIC_MAX_GIDS);
    g_array_append_val(state->gids, gid);
    g_hash_table_insert(fabric->by_alias, g_memdup2(&guid, sizeof guid), port);
    return true;
}

static bool share_lid(struct fabric_port *port, struct fabric_port *physical, GError **error)
{
    if (port->ethernet || physical->ethernet)
        return input_fail(error, "the first port of %s is an Ethernet port",
                          port_name(port->ethernet ? port : physical));
    if (port->subnet != physical->subnet)
        return input_fail(error, "%s and %s are in different subnets", port_name(port),
                          port_name(physical));
    if (port == physical)
        return input_fail(error, "%s cannot share its own LID", port_name(port));
    if (port->physical != port || physical->physical != physical)
        return input_fail(error, "%s already has another host's LID",
                          port_name(port->physical != port ? port : physical));
    if (port->state->sharers)
        return input_fail(error, "other hosts already share the LID of %s", port_name(port));
    index_lids(port, NULL);
    port->physical = physical;
    port->lid = physical->lid;
    port->lmc = physical->lmc;
    port->lanes = physical->lanes;
    port->speed = physical->speed;
    port->rate_code = physical->rate_code;
    physical->state->sharers = g_slist_prepend(physical->state->sharers, port);
    return true;
}

bool fabric_make_virtual(G_GNUC_UNUSED struct fabric *fabric, struct fabric_port *port,
                         struct fabric_port *physical, GError **error)
{
    if (!share_lid(port, physical, error))
        return false;
    port->requires_grh = true;
    return true;
}

bool fabric_make_remote(G_GNUC_UNUSED struct fabric *fabric, struct fabric_port *port,
                        struct fabric_port *router, uint64_t prefix, GError **error)
{
    if (prefix == port->subnet->prefix || prefix == FABRIC_GID_PREFIX)
        return input_fail(error, "a remote host needs another prefix than this subnet's");
    if (!share_lid(port, router, error))
        return false;
    port->remote = true;
    port_set_gid(port, prefix, port->state->guid);
    return true;
}
