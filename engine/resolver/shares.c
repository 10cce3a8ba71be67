/* Counting the lookups that wait, by owner. */
#include "engine/resolver/shares.h"

static bool is_user(uint32_t owner)
{
    return owner && owner < OWNER_RESOLVER;
}

size_t ibway_shares_of(const struct shares *shares, uint32_t owner)
{
    if (!shares->total)
        return 0;
    return GPOINTER_TO_SIZE(g_hash_table_lookup(shares->by_owner, GUINT_TO_POINTER(owner)));
}

/* However low the limit is set, a user with nothing waiting gets through. */
bool ibway_shares_have_room(const struct shares *shares, uint32_t owner, size_t limit)
{
    size_t held = ibway_shares_of(shares, owner);

    return !held || held + (is_user(owner) ? shares->of_users : 0) < limit;
}

static void set_count(struct shares *shares, uint32_t owner, size_t count)
{
    if (!shares->by_owner)
        shares->by_owner = g_hash_table_new(NULL, NULL);
    if (count)
        g_hash_table_insert(shares->by_owner, GUINT_TO_POINTER(owner), GSIZE_TO_POINTER(count));
    else
        g_hash_table_remove(shares->by_owner, GUINT_TO_POINTER(owner));
}

void ibway_shares_take(struct shares *shares, uint32_t owner)
{
    set_count(shares, owner, ibway_shares_of(shares, owner) + 1);
    shares->total++;
    shares->of_users += is_user(owner);
}

void ibway_shares_give_back(struct shares *shares, uint32_t owner)
{
    size_t held = ibway_shares_of(shares, owner);

    g_assert(held > 0);
    set_count(shares, owner, held - 1);
    shares->total--;
    shares->of_users -= is_user(owner);
}

void ibway_shares_destroy(struct shares *shares)
{
    g_assert(!shares->total && !shares->of_users);
    g_clear_pointer(&shares->by_owner, g_hash_table_destroy);
}
