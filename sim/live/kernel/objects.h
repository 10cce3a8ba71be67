/* The state of the kernel that the server plays, and the objects that it publishes to programs. */
#ifndef SIM_LIVE_KERNEL_OBJECTS_H
#define SIM_LIVE_KERNEL_OBJECTS_H

#include "sim/live/datapath/ring.h"
#include "sim/live/live.h"

#define MAX_USES 4

/* One for the whole fabric. What belongs to one host is in its struct live_host. */
struct kernel {
    struct live *live;
    struct engine engine;
    struct tables *tables;
    int tables_fd;
    GPtrArray *objects;  /* by index; NULL where there is none */
    GQueue spent;        /* the last handle of each free index, oldest first */
    unsigned ring_count; /* each takes one of the server's memory mappings */
    GHashTable *qps;     /* by QPN */
    uint32_t last_qpn;
    GHashTable *files; /* by id */
    uint32_t last_id;  /* of files, and of MAD agents */
    GQueue contexts;
    uint8_t route_uses[TABLE_DATAGRAM_ROUTES];
    uint64_t direct_datagrams; /* those that did not pass through the model */
};

/* The first member of whatever has a handle. */
struct object {
    struct record record; /* programs see a change after object_publish() */
    struct kernel *kernel;
    struct context *context; /* NULL for a process */
    unsigned users;
    uint32_t uses[MAX_USES];              /* the handles of the objects that it keeps alive */
    void (*clear)(struct object *object); /* may be NULL */
    GList link;                           /* in its context */
};

bool kernel_tables_open(struct kernel *kernel, GError **error);
void kernel_tables_close(struct kernel *kernel);

/* `size` is that of the whole, which starts zeroed. NULL if the tables are full. */
void *object_new(struct kernel *kernel, enum record_kind kind, size_t size);
void object_publish(const struct object *object);
/* NULL unless there is one of that kind. */
void *object_find(const struct kernel *kernel, uint32_t handle, enum record_kind kind);
/* The region or window that has this key now, or NULL. */
struct object *object_find_key(const struct kernel *kernel, uint32_t key);
/* Makes `used`, which may be NULL, the one that it keeps alive in that place. */
void object_use(struct object *object, unsigned place, struct object *used);
/* Withdraws it from the tables first, and then clears it. */
void object_free(struct object *object);

#endif
