/*
 * Each owner's share of the request table. A user may take only as much as is still free after
 * that, so one alone gets half, and room is always left. Root, the kernel and the resolver each
 * have `request_limit` to themselves.
 */
#ifndef IBWAY_RESOLVER_SHARES_H
#define IBWAY_RESOLVER_SHARES_H

#include "engine/query/query.h"

/* All zero is empty. */
struct shares {
    GHashTable *by_owner; /* of counts; NULL before the first */
    size_t total;
    size_t of_users;
};

size_t ibway_shares_of(const struct shares *shares, uint32_t owner);
bool ibway_shares_have_room(const struct shares *shares, uint32_t owner, size_t limit);
void ibway_shares_take(struct shares *shares, uint32_t owner);
void ibway_shares_give_back(struct shares *shares, uint32_t owner);
void ibway_shares_destroy(struct shares *shares);

#endif
