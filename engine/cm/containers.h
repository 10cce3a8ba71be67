/* What the CM and the connector keep things in: a table of handles, and a queue of values. */
#ifndef IBWAY_CM_CONTAINERS_H
#define IBWAY_CM_CONTAINERS_H

#include <glib.h>
#include <ibway/cm.h>

/* The first member of whatever has a handle. */
struct object {
    ibway_handle handle;
    int type;
};

/*
 * The low half of a handle is unique among live objects and never 0, so it serves as a
 * communication ID. The high half is the generation, which goes up when the low half wraps.
 */
struct handles {
    GHashTable *objects;
    ibway_handle last;
};

void ibway_handles_init(struct handles *handles, uint32_t start);
/* Calls `destroy` on what is left, in no particular order. */
void ibway_handles_clear(struct handles *handles, GDestroyNotify destroy);
void ibway_handles_add(struct handles *handles, struct object *object, int type);
void ibway_handles_remove(struct handles *handles, const struct object *object);
/* Both give NULL unless there is such an object of that type. */
void *ibway_handles_find(const struct handles *handles, ibway_handle handle, int type);
void *ibway_handles_find_id(const struct handles *handles, uint32_t id, int type);

/* First in, first out. It allocates only to grow. Start as { .item_size = N }. */
struct fifo {
    size_t item_size;
    size_t head;
    size_t count;
    size_t capacity;
    char *items;
};

/* The new item, zeroed. It stays in place until the next push. */
void *ibway_fifo_push(struct fifo *fifo);
bool ibway_fifo_pop(struct fifo *fifo, void *item);

#endif
