/* Multicast groups and their members. Past memberships are kept for lazy delivery. */
#ifndef IBWAY_SIM_FABRIC_GROUPS_H
#define IBWAY_SIM_FABRIC_GROUPS_H

#include "sim/fabric/model.h"

struct span *span_begin(GArray **spans, const struct ibway_gid *mgid, uint16_t mlid,
                        uint64_t now_ns);
/* The span that still lasts. An MLID of 0 stands for any. */
struct span *span_find(GArray *spans, const struct ibway_gid *mgid, uint16_t mlid);
void span_end(struct fabric *fabric, GArray *spans, struct span *span);

struct group *group_find(const struct fabric_subnet *subnet, const struct ibway_gid *mgid);
/* Creates the group from the record if there is none. Returns the port's whole join state. */
uint8_t group_join(struct fabric *fabric, struct fabric_port *port,
                   const struct ibway_member *record, bool by_proxy);
/* Returns the join state that is left. The group goes with its last full member. */
uint8_t group_leave(struct fabric *fabric, struct fabric_port *port, const struct ibway_gid *mgid,
                    uint8_t join_state);
void groups_leave_all(struct fabric *fabric, struct fabric_port *port);

#endif
