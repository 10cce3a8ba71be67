/* Handles, and the shared memory that the tables are in. */
#include "sim/live/kernel/objects.h"

#include "sim/live/system.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

/* An index rests while this many others are free, so that a stale key stays invalid for long. */
#define RESTING_INDEXES 256

bool kernel_tables_open(struct kernel *kernel, GError **error)
{
    int fd = memfd_create("ibway-tables", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *tables =
        fd < 0 || ftruncate(fd, sizeof(struct tables)) < 0
            ? MAP_FAILED
            : mmap(NULL, sizeof(struct tables), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (tables == MAP_FAILED ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE) < 0)
        return system_fail(error, "cannot make the memory that programs share");
    kernel->tables = tables;
    kernel->tables_fd = fd;
    kernel->tables->epoch = 1;
    kernel->objects = g_ptr_array_new();
    g_ptr_array_set_size(kernel->objects, SERVER_PROCESS + 1);
    return true;
}

void kernel_tables_close(struct kernel *kernel)
{
    munmap(kernel->tables, sizeof(struct tables));
    close(kernel->tables_fd);
    g_ptr_array_unref(kernel->objects);
    g_queue_clear(&kernel->spent);
}

static uint32_t take_handle(struct kernel *kernel)
{
    GPtrArray *objects = kernel->objects;

    if (kernel->spent.length <= RESTING_INDEXES && objects->len < TABLE_RECORDS) {
        g_ptr_array_add(objects, NULL);
        return objects->len - 1;
    }

    uint32_t last = GPOINTER_TO_UINT(g_queue_pop_head(&kernel->spent));

    return last ? last + TABLE_RECORDS : 0;
}

void *object_new(struct kernel *kernel, enum record_kind kind, size_t size)
{
    uint32_t handle = take_handle(kernel);

    if (!handle)
        return NULL;

    struct object *object = g_malloc0(size);

    object->record.handle = handle;
    object->record.kind = kind;
    object->kernel = kernel;
    kernel->objects->pdata[handle_index(handle)] = object;
    return object;
}

static struct table_slot *slot_of(const struct object *object)
{
    return &object->kernel->tables->records[handle_index(object->record.handle)];
}

void object_publish(const struct object *object)
{
    table_write(slot_of(object), &object->record);
}

static struct object *object_at(const struct kernel *kernel, uint32_t handle)
{
    uint32_t index = handle_index(handle);

    return index < kernel->objects->len ? kernel->objects->pdata[index] : NULL;
}

void *object_find(const struct kernel *kernel, uint32_t handle, enum record_kind kind)
{
    struct object *object = object_at(kernel, handle);

    return object && object->record.handle == handle && object->record.kind == kind ? object : NULL;
}

struct object *object_find_key(const struct kernel *kernel, uint32_t key)
{
    struct record record;

    return table_read_key(kernel->tables, key, &record) ? object_at(kernel, record.handle) : NULL;
}

void object_use(struct object *object, unsigned place, struct object *used)
{
    struct object *before = object_at(object->kernel, object->uses[place]);

    /* When a context closes, its objects go in any order. */
    if (before && before->record.handle == object->uses[place])
        before->users--;
    object->uses[place] = used ? used->record.handle : 0;
    if (used)
        used->users++;
}

void object_free(struct object *object)
{
    struct kernel *kernel = object->kernel;

    table_write(slot_of(object), &(struct record){0});
    kernel->objects->pdata[handle_index(object->record.handle)] = NULL;
    if (object->clear)
        object->clear(object);
    for (unsigned place = 0; place < MAX_USES; place++)
        object_use(object, place, NULL);
    g_queue_push_tail(&kernel->spent, GUINT_TO_POINTER(object->record.handle));
    g_free(object);
}
