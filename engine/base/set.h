/*
 * A set of pointers, whose caller supplies each hash. GHashTable cannot take a keyed hash, since
 * its hash function gets no context and the engine has no globals. The set owns no entry.
 */
#ifndef IBWAY_BASE_SET_H
#define IBWAY_BASE_SET_H

#include <glib.h>
#include <ibway/types.h>

IBWAY_BEGIN_DECLS

/* All zero is an empty set. Only `size` is for callers to read. */
struct ibway_set {
    void **entries;
    uint32_t *hashes; /* 0 marks a free slot */
    uint32_t size;
    uint32_t capacity; /* 0, or a power of two */
};

/* The entry that has this hash and matches the key, or NULL. */
void *ibway_set_find(const struct ibway_set *set, uint64_t hash,
                     bool (*matches)(const void *entry, const void *key), const void *key);
/* No entry with the same key may be in the set. */
void ibway_set_add(struct ibway_set *set, uint64_t hash, void *entry);
/* The entry must be in the set, under that hash. */
void ibway_set_remove(struct ibway_set *set, uint64_t hash, const void *entry);
/*
 * Each entry in turn, then NULL. Start `cursor` at 0, and do not change the set in between. Nothing
 * may depend on the order.
 */
void *ibway_set_next(const struct ibway_set *set, uint32_t *cursor);
/*
 * Work on a large set is done a slice at a time. An entry's hash alone says which slice it is in,
 * so the set may change between slices. `slices` is a power of two, and only that many of the
 * values of `slice` differ, so a hash will do for one. Free the array with g_ptr_array_unref.
 */
GPtrArray *ibway_set_slice(const struct ibway_set *set, uint32_t slices, uint64_t slice);
/* How many slices keep each of them to about a thousand entries. */
uint32_t ibway_set_slices(uint32_t size);
/* Empties the set, and passes each entry to `free_entry` unless that is NULL. */
void ibway_set_clear(struct ibway_set *set, void (*free_entry)(void *entry));

IBWAY_END_DECLS

#endif
