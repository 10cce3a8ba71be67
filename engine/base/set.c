/* Open addressing with linear probing. The hashes are kept apart, so a probe touches no entry. */
#include "engine/base/set.h"

enum { SMALLEST = 8, SLICE_SIZE = 1024 };

static uint32_t stored(uint64_t hash)
{
    return (uint32_t)hash | 1U << 31;
}

static uint32_t after(const struct ibway_set *set, uint32_t slot)
{
    return (slot + 1) & (set->capacity - 1);
}

static void place(struct ibway_set *set, uint32_t hash, void *entry)
{
    uint32_t slot = hash & (set->capacity - 1);

    while (set->hashes[slot])
        slot = after(set, slot);
    set->hashes[slot] = hash;
    set->entries[slot] = entry;
}

static void rebuild(struct ibway_set *set, uint32_t capacity)
{
    struct ibway_set old = *set;

    *set =
        (struct ibway_set){g_new(void *, capacity), g_new0(uint32_t, capacity), old.size, capacity};
    for (uint32_t slot = 0; slot < old.capacity; slot++)
        if (old.hashes[slot])
            place(set, old.hashes[slot], old.entries[slot]);
    ibway_set_clear(&old, NULL);
}

void *ibway_set_find(const struct ibway_set *set, uint64_t hash,
                     bool (*matches)(const void *entry, const void *key), const void *key)
{
    if (!set->size)
        return NULL;
    for (uint32_t slot = hash & (set->capacity - 1); set->hashes[slot]; slot = after(set, slot))
        if (set->hashes[slot] == stored(hash) && matches(set->entries[slot], key))
            return set->entries[slot];
    return NULL;
}

void ibway_set_add(struct ibway_set *set, uint64_t hash, void *entry)
{
    if (set->size >= set->capacity - set->capacity / 8)
        rebuild(set, MAX(SMALLEST, 2 * set->capacity));
    place(set, stored(hash), entry);
    set->size++;
}

/* Later entries move back into the hole, where their probes would otherwise stop short. */
static void empty_slot(struct ibway_set *set, uint32_t hole)
{
    uint32_t mask = set->capacity - 1;

    for (uint32_t slot = after(set, hole); set->hashes[slot]; slot = after(set, slot)) {
        if (((slot - set->hashes[slot]) & mask) >= ((slot - hole) & mask)) {
            set->hashes[hole] = set->hashes[slot];
            set->entries[hole] = set->entries[slot];
            hole = slot;
        }
    }
    set->hashes[hole] = 0;
    set->size--;
}

void ibway_set_remove(struct ibway_set *set, uint64_t hash, const void *entry)
{
    uint32_t slot = hash & (set->capacity - 1);

    g_assert(set->size > 0);
    for (; set->hashes[slot] && set->entries[slot] != entry; slot = after(set, slot))
        continue;
    g_assert(set->hashes[slot]);
    empty_slot(set, slot);
    if (set->capacity > SMALLEST && set->size < set->capacity / 8)
        rebuild(set, set->capacity / 2);
}

void *ibway_set_next(const struct ibway_set *set, uint32_t *cursor)
{
    for (; *cursor < set->capacity; ++*cursor)
        if (set->hashes[*cursor])
            return set->entries[(*cursor)++];
    return NULL;
}

GPtrArray *ibway_set_slice(const struct ibway_set *set, uint32_t slices, uint64_t slice)
{
    GPtrArray *entries = g_ptr_array_new();
    uint32_t mask = MAX(slices, set->capacity) - 1;

    /* Each entry is in the run of slots that starts where its hash points. */
    for (uint32_t low = slice & (slices - 1); set->size && low <= mask; low += slices)
        for (uint32_t slot = low & (set->capacity - 1); set->hashes[slot]; slot = after(set, slot))
            if ((set->hashes[slot] & mask) == low)
                g_ptr_array_add(entries, set->entries[slot]);
    return entries;
}

uint32_t ibway_set_slices(uint32_t size)
{
    uint32_t slices = 1;

    while (size / slices > SLICE_SIZE)
        slices *= 2;
    return slices;
}

void ibway_set_clear(struct ibway_set *set, void (*free_entry)(void *entry))
{
    void *entry;

    for (uint32_t cursor = 0; free_entry && (entry = ibway_set_next(set, &cursor));)
        free_entry(entry);
    g_free(set->entries);
    g_free(set->hashes);
    *set = (struct ibway_set){0};
}
