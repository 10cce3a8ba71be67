/* Contexts, and the memory behind their device files. */
#include "sim/live/kernel/context.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* One program cannot use up what the others need. Linux gives the server 65,530 mappings. */
#define MAX_OBJECTS_OF_PROCESS (TABLE_RECORDS / 2)
#define MAX_RINGS 60000
#define MAX_RINGS_OF_PROCESS 40000

struct ring_object {
    struct object object;
    void *memory;
};

struct port_pair {
    struct fabric_port *ends[2];
};

int context_open(struct process *process, struct adapter *adapter, const struct file_calls *calls)
{
    int fd = memfd_create("ibway-uverbs", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0)
        return ENFILE;
    /* If the program could cut the file short, the server's next access would kill it. */
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) < 0 ||
        (process->result_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0) {
        close(fd);
        return ENFILE;
    }

    struct context *context = file_new(process, calls, adapter, sizeof(*context));

    context->memory_fd = fd;
    process->result.device = makedev(DEVICE_MAJOR, FIRST_UVERBS_MINOR + adapter->index);
    return 0;
}

void *context_add(struct context *context, enum record_kind kind, size_t size)
{
    struct process *process = context_process(context);
    struct object *object = process->object_count < MAX_OBJECTS_OF_PROCESS
                                ? object_new(context_kernel(context), kind, size)
                                : NULL;

    if (!object)
        return NULL;
    object->context = context;
    object->record.context = context->self ? context->self->record.handle : object->record.handle;
    object->link.data = object;
    if (kind != RECORD_RING)
        g_queue_push_tail_link(&context->objects, &object->link);
    process->object_count++;
    process->host->held[kind]++;
    return object;
}

void *context_find(const struct context *context, uint32_t handle, enum record_kind kind)
{
    struct object *object = object_find(context_kernel(context), handle, kind);

    return object && object->context == context ? object : NULL;
}

void context_remove(struct object *object)
{
    struct process *process = context_process(object->context);

    if (object->record.kind != RECORD_RING)
        g_queue_unlink(&object->context->objects, &object->link);
    process->object_count--;
    process->host->held[object->record.kind]--;
    object_free(object);
}

static void clear_ring(struct object *object)
{
    const struct ring_record *shape = &object->record.ring;

    munmap(((struct ring_object *)object)->memory, shape->size);
    fallocate(object->context->memory_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              (off_t)shape->offset, shape->size);
    object->kernel->ring_count--;
    context_process(object->context)->ring_count--;
}

/* No place in the file is used twice, so a peer that still has an old ring mapped does no harm. */
static bool map_ring(struct context *context, struct ring_record shape, struct queue *queue)
{
    struct kernel *kernel = context_kernel(context);
    struct process *process = context_process(context);
    uint32_t page = (uint32_t)getpagesize();
    struct ring_object *ring = NULL;

    shape.offset = context->next_offset;
    shape.size = (shape.size + page - 1) / page * page;
    if (kernel->ring_count >= MAX_RINGS || process->ring_count >= MAX_RINGS_OF_PROCESS ||
        ftruncate(context->memory_fd, (off_t)(shape.offset + shape.size)) < 0)
        return false;
    context->next_offset += shape.size;

    void *memory = mmap(NULL, shape.size, PROT_READ | PROT_WRITE, MAP_SHARED, context->memory_fd,
                        (off_t)shape.offset);

    if (memory != MAP_FAILED && !(ring = context_add(context, RECORD_RING, sizeof(*ring))))
        munmap(memory, shape.size);
    if (!ring)
        return false;
    kernel->ring_count++;
    process->ring_count++;
    ring->memory = memory;
    ring->object.clear = clear_ring;
    ring->object.record.ring = shape;
    object_publish(&ring->object);
    *queue = (struct queue){memory, shape, ring->object.record.handle};
    return true;
}

bool ring_new(struct context *context, size_t entry_size, uint32_t depth, struct queue *queue)
{
    struct ring_record shape = {.entry_log2 = g_bit_storage(entry_size - 1),
                                .mask = (1U << g_bit_storage(depth)) - 1,
                                .depth = depth};

    shape.size = sizeof(struct ring) + ((shape.mask + 1) << shape.entry_log2);
    if (!map_ring(context, shape, queue))
        return false;
    queue->ring->entry_log2 = shape.entry_log2;
    queue->ring->index_mask = shape.mask;
    return true;
}

void ring_free(struct kernel *kernel, uint32_t handle)
{
    struct object *ring = object_find(kernel, handle, RECORD_RING);

    if (ring)
        context_remove(ring);
}

struct mminfo ring_place(const struct queue *queue)
{
    return (struct mminfo){.offset = queue->shape.offset, .size = queue->shape.size};
}

void *ring_memory(const struct engine *engine, const struct record *ring)
{
    const struct ring_object *object =
        object_find(IBWAY_OWNER(engine, struct kernel, engine), ring->handle, RECORD_RING);

    return object->memory;
}

bool context_start(struct context *context)
{
    struct object *self = context_add(context, RECORD_CONTEXT, sizeof(*self));
    struct queue page;

    context->self = self;
    if (!self || !map_ring(context, (struct ring_record){.size = sizeof(*context->page)}, &page)) {
        g_clear_pointer(&context->self, context_remove);
        return false;
    }
    self->record.as_context = (struct context_record){context_process(context)->space, page.handle};
    object_publish(self);
    context->page = (struct context_page *)page.ring;
    context->tallies = g_array_new(false, true, sizeof(struct port_pair));
    g_array_set_size(context->tallies, 1);
    context->tally_numbers = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    context->link.data = context;
    g_queue_push_tail_link(&context_kernel(context)->contexts, &context->link);
    return true;
}

void context_clear(struct file *file)
{
    struct context *context = (struct context *)file;
    struct kernel *kernel = context_kernel(context);

    if (context->self) {
        uint32_t page = context->self->record.as_context.page;

        context_collect(context);
        while (context->objects.tail)
            context_remove(context->objects.tail->data);
        ring_free(kernel, page);
        g_array_unref(context->tallies);
        g_hash_table_unref(context->tally_numbers);
        g_queue_unlink(&kernel->contexts, &context->link);
    }
    close(context->memory_fd);
}

void context_raise(const struct context *context, enum ibv_event_type type,
                   const struct object *object, uint64_t element)
{
    const struct file *events = file_find(context_kernel(context), context->async_file);

    if (events && !context->file.removed)
        file_add_event(events,
                       (struct event_record){element, type, object ? object->record.handle : 0});
}

void context_drop_stale_events(const struct context *context)
{
    const struct file *events = file_find(context_kernel(context), context->async_file);

    if (events)
        file_drop_stale_events(events);
}

uint16_t context_tally(struct context *context, struct fabric_port *from, struct fabric_port *to)
{
    uint64_t key = (uint64_t)from->index << 32 | to->index;
    unsigned number = GPOINTER_TO_UINT(g_hash_table_lookup(context->tally_numbers, &key));

    if (!number && context->tallies->len < CONTEXT_TALLIES) {
        number = context->tallies->len;
        g_array_append_val(context->tallies, ((struct port_pair){{from, to}}));
        g_hash_table_insert(context->tally_numbers, g_memdup2(&key, sizeof(key)),
                            GUINT_TO_POINTER(number));
    }
    return (uint16_t)number;
}

void context_collect(struct context *context)
{
    struct kernel *kernel = context_kernel(context);

    for (unsigned i = 1; i < context->tallies->len; i++) {
        struct fabric_port **ends = g_array_index(context->tallies, struct port_pair, i).ends;
        struct tally *tally = &context->page->tallies[i];

        kernel->direct_datagrams += atomic_exchange(&tally->datagrams, 0);
        for (int way = 0; way < 2; way++) {
            uint64_t packets = atomic_exchange(&tally->packets[way], 0);
            uint64_t bytes = atomic_exchange(&tally->bytes[way], 0);

            if (packets || bytes)
                agents_count(kernel->live->agents, ends[way], ends[!way]->lid, packets, bytes);
        }
    }
}
