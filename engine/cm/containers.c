/* A table of handles, and a queue of values. */
#include "engine/cm/containers.h"

#include <string.h>

static gpointer key_of(ibway_handle handle)
{
    return GUINT_TO_POINTER((uint32_t)handle);
}

void ibway_handles_init(struct handles *handles, uint32_t start)
{
    *handles = (struct handles){g_hash_table_new(NULL, NULL), UINT64_C(1) << 32 | start};
}

void ibway_handles_clear(struct handles *handles, GDestroyNotify destroy)
{
    g_list_free_full(g_hash_table_get_values(handles->objects), destroy);
    g_hash_table_unref(handles->objects);
}

void ibway_handles_add(struct handles *handles, struct object *object, int type)
{
    do
        handles->last++;
    while (!key_of(handles->last) || g_hash_table_lookup(handles->objects, key_of(handles->last)));
    *object = (struct object){handles->last, type};
    g_hash_table_insert(handles->objects, key_of(object->handle), object);
}

void ibway_handles_remove(struct handles *handles, const struct object *object)
{
    bool was_there = g_hash_table_remove(handles->objects, key_of(object->handle));

    g_assert(was_there);
}

void *ibway_handles_find_id(const struct handles *handles, uint32_t id, int type)
{
    struct object *object = g_hash_table_lookup(handles->objects, key_of(id));

    return object && object->type == type ? object : NULL;
}

void *ibway_handles_find(const struct handles *handles, ibway_handle handle, int type)
{
    struct object *object = ibway_handles_find_id(handles, (uint32_t)handle, type);

    return object && object->handle == handle ? object : NULL;
}

static char *item_at(const struct fifo *fifo, size_t index)
{
    return fifo->items + ((fifo->head + index) & (fifo->capacity - 1)) * fifo->item_size;
}

void *ibway_fifo_push(struct fifo *fifo)
{
    if (fifo->count == fifo->capacity) {
        size_t old_capacity = fifo->capacity;

        fifo->capacity = MAX(4, old_capacity * 2);
        fifo->items = g_realloc_n(fifo->items, fifo->capacity, fifo->item_size);
        /* The items that had wrapped around now follow the others. */
        memcpy(fifo->items + old_capacity * fifo->item_size, fifo->items,
               fifo->head * fifo->item_size);
    }
    return memset(item_at(fifo, fifo->count++), 0, fifo->item_size);
}

bool ibway_fifo_pop(struct fifo *fifo, void *item)
{
    if (!fifo->count)
        return false;
    memcpy(item, item_at(fifo, 0), fifo->item_size);
    fifo->head = (fifo->head + 1) & (fifo->capacity - 1);
    fifo->count--;
    return true;
}
