/* Between path records, the paths in messages, and the routes out of this adapter's ports. */
#include "engine/cm/paths.h"

struct ibway_port_info *cm_port(const struct ibway_cm *cm, uint8_t number)
{
    for (guint i = 0; i < cm->ports->len; i++)
        if (g_array_index(cm->ports, struct ibway_port_info, i).number == number)
            return &g_array_index(cm->ports, struct ibway_port_info, i);
    return NULL;
}

bool ibway_cm_port_active(const struct ibway_cm *cm, uint8_t port)
{
    for (guint i = 0; i < cm->ports->len; i++) {
        const struct ibway_port_info *info = &g_array_index(cm->ports, struct ibway_port_info, i);

        if (info->active && (!port || info->number == port))
            return true;
    }
    return false;
}

static const struct ibway_port_info *find_source(const struct ibway_cm *cm,
                                                 const struct ibway_gid *gid, uint8_t *index)
{
    for (guint i = 0; i < cm->ports->len && !ibway_gid_is_zero(gid); i++) {
        const struct ibway_port_info *port = &g_array_index(cm->ports, struct ibway_port_info, i);

        for (size_t at = 0; at < MIN(port->gid_count, 256); at++) {
            if (ibway_gid_equal(&port->gids[at], gid)) {
                *index = (uint8_t)at;
                return port;
            }
        }
    }
    return NULL;
}

/* A port may hold a partition both ways, and full membership reaches more peers. */
static bool find_pkey(const struct ibway_port_info *port, uint16_t pkey,
                      struct ibway_cm_route *route)
{
    for (size_t i = 0; i < port->pkey_count && pkey & ~IBWAY_PKEY_FULL; i++) {
        if (ibway_same_partition(port->pkeys[i], pkey) && port->pkeys[i] > route->pkey) {
            route->pkey = port->pkeys[i];
            route->pkey_index = (uint16_t)i;
        }
    }
    return route->pkey != 0;
}

uint8_t cm_ack_timeout(uint8_t ack_delay, uint8_t packet_life)
{
    int larger = MAX(packet_life + 1, ack_delay), smaller = MIN(packet_life + 1, ack_delay);

    return (uint8_t)MIN(31, larger + (larger - smaller <= 1));
}

enum cm_path_fault cm_route_of(const struct ibway_cm *cm, const struct ibway_path *path,
                               uint32_t peer_cm_qpn, struct ibway_cm_route *route)
{
    *route = (struct ibway_cm_route){
        .to = {.qpn = peer_cm_qpn,
               .flow_label = path->flow_label,
               .dlid = path->dlid,
               .sl = path->sl,
               .rate_code = ibway_code_of(path->rate),
               .hop_limit = path->hop_limit,
               .traffic_class = path->traffic_class},
        .ack_timeout = (uint8_t)MIN(31, ibway_code_of(path->packet_life) + 1),
    };

    const struct ibway_port_info *port = find_source(cm, &path->sgid, &route->sgid_index);
    uint8_t mtu_code = ibway_code_of(path->mtu);

    if (!port || !find_pkey(port, path->pkey, route) || ibway_gid_is_zero(&path->dgid))
        return CM_PATH_BAD_GID;
    if (!port->ethernet && (path->slid >> port->lmc != port->lid >> port->lmc || !path->dlid ||
                            path->dlid > IBWAY_MAX_UNICAST_LID))
        return CM_PATH_BAD_LID;
    if (!mtu_code || mtu_code > port->mtu_code)
        return CM_PATH_BAD_MTU;

    route->port = port->number;
    route->to.path_bits = (uint8_t)(path->slid & ((1U << port->lmc) - 1));
    if (port->ethernet || port->requires_grh || path->hop_limit > 0)
        route->to.dgid = path->dgid;
    return CM_PATH_GOOD;
}

struct ibway_cm_wire_path cm_path_to_wire(const struct ibway_path *path, uint8_t ack_timeout)
{
    /* Beyond a router our LIDs mean nothing, and the peer takes those that the packet comes with.
     */
    bool local = path->hop_limit <= 1;

    return (struct ibway_cm_wire_path){
        .local_gid = path->sgid,
        .remote_gid = path->dgid,
        .local_lid = local ? path->slid : IBWAY_PERMISSIVE_LID,
        .remote_lid = local ? path->dlid : IBWAY_PERMISSIVE_LID,
        .flow_label = path->flow_label,
        .rate_code = ibway_code_of(path->rate),
        .traffic_class = path->traffic_class,
        .hop_limit = path->hop_limit,
        .sl = path->sl,
        .subnet_local = local,
        .ack_timeout = ack_timeout,
    };
}

struct ibway_path cm_path_from_wire(const struct cm_arrival *arrival,
                                    const struct ibway_cm_wire_path *wire, uint16_t pkey,
                                    uint8_t mtu_code)
{
    struct ibway_path path = {
        .service_id = arrival->message.service_id,
        .dgid = wire->local_gid,
        .sgid = wire->remote_gid,
        .dlid = wire->local_lid,
        .slid = wire->remote_lid,
        .flow_label = wire->flow_label,
        .hop_limit = wire->hop_limit,
        .traffic_class = wire->traffic_class,
        .reversible = true,
        .sl = wire->sl,
        .pkey = pkey,
        .mtu = ibway_exactly(mtu_code),
        .rate = ibway_exactly(wire->rate_code),
        .packet_life = ibway_exactly(wire->ack_timeout ? wire->ack_timeout - 1 : 0),
    };

    if (!wire->subnet_local && path.dlid == IBWAY_PERMISSIVE_LID) {
        path.dlid = arrival->packet->slid;
        path.sl = arrival->packet->sl;
    }
    if (!wire->subnet_local && path.slid == IBWAY_PERMISSIVE_LID)
        path.slid = arrival->port->lid | arrival->packet->path_bits;
    return path;
}
