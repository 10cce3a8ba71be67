/* An ordered set of hosts, kept as runs of consecutive indexes. */
#ifndef IBWAY_SIM_HOST_SET_H
#define IBWAY_SIM_HOST_SET_H

#include "sim/topology/topology.h"

IBWAY_BEGIN_DECLS

/* All zero is the empty set. A host's index is its number less one. */
struct host_set {
    uint32_t count;
    uint32_t run_count; /* the rest is private */
    struct host_run *runs;
};

/*
 * Reads `all`, or a Slurm host list whose items may also be @N, @A-B or @A-: hosts by number,
 * clipped to the fabric, so that the set may be empty. Adds an error and returns false if a host
 * is unknown.
 */
bool host_set_parse(struct host_set *set, const char *text, const struct topology *topology,
                    unsigned line, struct ibway_problems *problems);
void host_set_copy(struct host_set *copy, const struct host_set *set);
void host_set_clear(struct host_set *set);

/* The index of the host at `position`, in the order written. Repeats are left out. */
uint32_t host_set_at(const struct host_set *set, uint32_t position);
bool host_set_has(const struct host_set *set, uint32_t index);

IBWAY_END_DECLS

#endif
