/* The entries of the IPoIB neighbour table, which has the GIDs of peers that run no daemon. */
#ifndef IBWAY_HW_HOST_NEIGHBOURS_H
#define IBWAY_HW_HOST_NEIGHBOURS_H

#include "hw/host/internal.h"

struct neighbour_key {
    int interface_index;
    uint8_t type;
    uint8_t bytes[16];
};

struct neighbour {
    uint16_t state;
    bool has_gid;
    struct ibway_gid gid;
};

struct neighbour_key neighbour_key(int interface_index, const struct ibway_addr *addr);
int neighbour_compare_keys(const void *a, const void *b, void *unused);
/* Fills in the struct neighbour that `context` points to. */
void neighbour_read(struct nlmsghdr *reply, void *context);

/* Delivers a NEIGHBOUR event. From then on, every change to that entry is delivered too. */
void neighbours_give(struct host *host, const struct neighbour_key *key,
                     const struct ibway_event *event);
/* Takes each of the kernel's messages about an entry. */
void neighbours_pass_news(struct host *host, struct nlmsghdr *message,
                          const struct neighbour_key *key, const struct ibway_addr *addr);
/* For when messages have been lost. */
void neighbours_reread(struct host *host);

#endif
