/* Hash tables whose keys are words. A lookup allocates nothing, and there are millions of them. */
#include "sim/changes/memo.h"

#include "engine/base/random.h"

#include <string.h>

static size_t size_of(const uint64_t *key)
{
    return (key[0] + 1) * sizeof(*key);
}

static guint hash_key(const void *pointer)
{
    const uint64_t *key = pointer;
    uint64_t hash = 0;

    for (uint64_t i = 1; i <= key[0]; i++)
        hash = ibway_mix(hash, key[i]);
    return (guint)hash;
}

static gboolean keys_equal(const void *a, const void *b)
{
    return size_of(a) == size_of(b) && memcmp(a, b, size_of(a)) == 0;
}

GHashTable *memo_new(GDestroyNotify free_value)
{
    return g_hash_table_new_full(hash_key, keys_equal, g_free, free_value);
}

void memo_insert(GHashTable *memo, const uint64_t *key, void *value)
{
    g_hash_table_insert(memo, g_memdup2(key, size_of(key)), value);
}
