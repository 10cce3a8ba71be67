/* Converts between path records, the paths in CM messages, and routes out of this adapter. */
#ifndef IBWAY_CM_PATHS_H
#define IBWAY_CM_PATHS_H

#include "engine/cm/arrival.h"

enum cm_path_fault { CM_PATH_GOOD, CM_PATH_BAD_GID, CM_PATH_BAD_LID, CM_PATH_BAD_MTU };

/* NULL if the driver has never described that port. */
struct ibway_port_info *cm_port(const struct ibway_cm *cm, uint8_t number);
/* Finds the port, GID index and pkey index that `path` leaves by, or says why it fits no port. */
enum cm_path_fault cm_route_of(const struct ibway_cm *cm, const struct ibway_path *path,
                               uint32_t peer_cm_qpn, struct ibway_cm_route *route);
struct ibway_cm_wire_path cm_path_to_wire(const struct ibway_path *path, uint8_t ack_timeout);
/* The path back to the sender of a message that carries `wire`. It is not yet checked. */
struct ibway_path cm_path_from_wire(const struct cm_arrival *arrival,
                                    const struct ibway_cm_wire_path *wire, uint16_t pkey,
                                    uint8_t mtu_code);
/* The exponent for two packet lifetimes and the adapter's delay, rounded as Linux does. */
uint8_t cm_ack_timeout(uint8_t ack_delay, uint8_t packet_life);

#endif
