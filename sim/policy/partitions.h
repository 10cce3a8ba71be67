/*
 * OpenSM's partitions, and their members. As in OpenSM, every port starts as a limited member of
 * the default partition and the SM's as a full one, and the last word on a port counts.
 */
#ifndef IBWAY_POLICY_PARTITIONS_H
#define IBWAY_POLICY_PARTITIONS_H

#include "sim/policy/ports.h"

/* The size of an adapter's table. */
#define POLICY_MAX_PKEYS 128

struct partition {
    uint16_t pkey; /* without the membership bit */
    uint8_t sl;    /* which counts only if QoS is on and has no policy */
    char name[32];
};

/* Borrows the ports. */
struct partitions *partitions_new(const GArray *ports);
void partitions_free(struct partitions *partitions);

/* Adds those of a partitions.conf. Returns false after adding an error; it may add warnings. */
bool partitions_read(struct partitions *partitions, const char *text, size_t size,
                     struct ibway_problems *problems);
/* What OpenSM does without that file: every port is a full member of the default partition. */
void partitions_open_default(struct partitions *partitions);

/* NULL for none. */
struct partition *partitions_find(const struct partitions *partitions, uint16_t pkey);
/* Names are compared with their case. OpenSM forgets a partition with no member, and so does this.
 */
struct partition *partitions_find_used(const struct partitions *partitions, const char *name);
/* Writes the port's table in OpenSM's order, and returns its length. */
size_t partitions_table(const struct partitions *partitions, uint32_t port,
                        uint16_t pkeys[2 * POLICY_MAX_PKEYS]);
/* For each pkey, how many full members it has, up to 255. Free it with g_free(). */
uint8_t *partitions_count_full(const struct partitions *partitions);

/* For the reader. */

struct membership {
    uint16_t pkey; /* with the top bit for a full member */
    bool index0;   /* it goes first in the port's table */
};

/* Without a pkey, it is the partition of that name, or gets the next free pkey. NULL if none is. */
struct partition *partitions_define(struct partitions *partitions, const char *name, uint16_t pkey);
/* These return false if a table is full. `types` has a bit for each enum node_type. */
bool partitions_add_port(struct partitions *partitions, uint32_t port, struct membership member);
bool partitions_add_sm(struct partitions *partitions, struct membership member);
bool partitions_add_types(struct partitions *partitions, unsigned types, struct membership member);
const GArray *partitions_ports(const struct partitions *partitions);

#endif
