/* Hash tables whose keys are 64-bit words, the first of which counts the rest. */
#ifndef IBWAY_CHANGES_MEMO_H
#define IBWAY_CHANGES_MEMO_H

#include <glib.h>
#include <stdint.h>

GHashTable *memo_new(GDestroyNotify free_value);
/* Copies the key. */
void memo_insert(GHashTable *memo, const uint64_t *key, void *value);

#endif
