/* What was true of the fabric, and when. */
#ifndef IBWAY_SIM_HISTORY_H
#define IBWAY_SIM_HISTORY_H

#include "sim/fabric/fabric.h"

/* What a successful answer asserts: an address's owner, both LIDs, and a shared partition. */
struct claim {
    const struct fabric_port *from;
    const struct ibway_addr *target;
    const struct ibway_path *path;
    bool address_given, path_given; /* a host's file says that part, so it counts as true */
};

struct history *history_new(struct fabric *fabric);
void history_free(struct history *history);

bool history_is_true(const struct history *history, const struct claim *claim);
/*
 * The last time at which all of the claim held together, or IBWAY_NEVER. News takes time to
 * travel, so each part of it counts as holding for `slack_ns` after it stopped.
 */
uint64_t history_last_true(const struct history *history, const struct claim *claim,
                           uint64_t slack_ns);
/* Whether the source has had its GID, LID and partition at some time since `since_ns`. */
bool history_source_held(const struct history *history, const struct claim *claim,
                         uint64_t since_ns);
/* The GID's place in the port's table. Any that is no alias is, or was, the first. */
uint32_t history_gid_index(const struct fabric_port *port, const struct ibway_gid *gid);
/* The port that has this GID, or the last that had it. */
const struct fabric_port *history_port_of(const struct history *history,
                                          const struct ibway_gid *gid);
/* When a name or IP address last came to stand for another GID; 0 if it never has. */
uint64_t history_last_rebound(const struct history *history, const struct ibway_addr *addr);

#endif
