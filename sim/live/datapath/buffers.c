/* The checks of keys and bounds, and the system calls that move the bytes. */
#include "sim/live/datapath/buffers.h"

#include <string.h>
#include <unistd.h>

#define BOUNCE_SIZE ((size_t)128 * 1024)

void buffers_begin(struct buffers *buffers, const struct address_space *space)
{
    buffers->space = *space;
    buffers->size = 0;
    buffers->count = 0;
}

void buffers_add(struct buffers *buffers, uint64_t address, uint64_t size)
{
    buffers->parts[buffers->count++] = (struct iovec){(void *)(uintptr_t)address, size};
    buffers->size += size;
}

void buffers_of_own(struct buffers *buffers, const struct engine *engine, const void *bytes,
                    size_t size)
{
    buffers_begin(buffers, &(struct address_space){.process = engine->process});
    buffers_add(buffers, (uintptr_t)bytes, size);
}

void buffers_prepend(struct buffers *buffers, const void *bytes, size_t size)
{
    memmove(buffers->parts + 1, buffers->parts, buffers->count++ * sizeof(*buffers->parts));
    buffers->parts[0] = (struct iovec){(void *)bytes, size};
    buffers->size += size;
}

static bool add_registered(struct buffers *buffers, const struct memory_record *memory, uint32_t pd,
                           uint64_t iova, uint64_t size, unsigned access)
{
    uint64_t offset = iova - memory->iova;

    if (memory->pd != pd || (memory->access & access) != access || iova < memory->iova ||
        offset > memory->length || size > memory->length - offset)
        return false;
    buffers_add(buffers, memory->address + offset, size);
    return true;
}

/* As the specification asks, the key of an empty part is not looked at. */
bool buffers_add_local(struct buffers *buffers, const struct engine *engine, uint32_t pd,
                       const struct rxe_sge *list, unsigned count, unsigned access)
{
    struct record region;

    for (unsigned i = 0; i < count; i++)
        if (list[i].length > 0 &&
            !(table_read_key(engine->tables, list[i].lkey, &region) && region.kind == RECORD_MR &&
              add_registered(buffers, &region.memory, pd, list[i].addr, list[i].length, access)))
            return false;
    return true;
}

bool buffers_add_remote(struct buffers *buffers, const struct engine *engine,
                        const struct record *qp, uint32_t rkey, uint64_t iova, uint64_t size,
                        unsigned access)
{
    struct record target;

    return size == 0 || (table_read_key(engine->tables, rkey, &target) &&
                         (!target.memory.qp || target.memory.qp == qp->handle) &&
                         add_registered(buffers, &target.memory, qp->qp.pd, iova, size, access));
}

/* Lists `size` bytes of the buffers from `offset`, after `first`. Returns the list's length. */
static unsigned slice(struct iovec *list, struct iovec first, const struct buffers *buffers,
                      uint64_t offset, uint64_t size)
{
    unsigned count = 0;

    list[count++] = first;
    for (unsigned i = 0; i < buffers->count && size > 0; i++) {
        struct iovec part = buffers->parts[i];

        if (offset >= part.iov_len) {
            offset -= part.iov_len;
            continue;
        }
        part.iov_base = (void *)((uintptr_t)part.iov_base + offset);
        part.iov_len = part.iov_len - offset < size ? part.iov_len - offset : size;
        list[count++] = part;
        size -= part.iov_len;
        offset = 0;
    }
    return count;
}

/* Moves `size` bytes between the start of `near`, which is in this process, and `far`. */
static bool move(const struct buffers *near, const struct buffers *far, uint64_t offset,
                 uint64_t size, bool outward)
{
    char mark = 0;
    bool is_own = far->space.pid == 0;
    struct iovec near_list[MAX_SGE + 2], far_list[MAX_SGE + 2];
    struct iovec canary = {is_own ? &mark : (void *)(uintptr_t)far->space.canary, sizeof(mark)};
    unsigned near_count = slice(near_list, (struct iovec){&mark, sizeof(mark)}, near, 0, size);
    unsigned far_count = slice(far_list, canary, far, offset, size);

    return (outward ? process_vm_writev
                    : process_vm_readv)(is_own ? getpid() : far->space.pid, near_list, near_count,
                                        far_list, far_count, 0) == (ssize_t)(sizeof(mark) + size);
}

/* Only the server is ever at neither end, and it has one thread. */
static enum copy_result copy_through(const struct engine *engine, const struct buffers *to,
                                     const struct buffers *from)
{
    static uint8_t bytes[BOUNCE_SIZE];
    struct buffers bounce;

    buffers_of_own(&bounce, engine, bytes, sizeof(bytes));
    for (uint64_t done = 0; done < from->size; done += sizeof(bytes)) {
        uint64_t step = from->size - done < sizeof(bytes) ? from->size - done : sizeof(bytes);

        if (!move(&bounce, from, done, step, false))
            return COPY_BAD_SOURCE;
        if (!move(&bounce, to, done, step, true))
            return COPY_BAD_TARGET;
    }
    return COPY_DONE;
}

enum copy_result buffers_copy(const struct engine *engine, const struct buffers *to,
                              const struct buffers *from)
{
    if (from->space.process == engine->process)
        return move(from, to, 0, from->size, true) ? COPY_DONE : COPY_BAD_TARGET;
    if (to->space.process == engine->process)
        return move(to, from, 0, from->size, false) ? COPY_DONE : COPY_BAD_SOURCE;
    return copy_through(engine, to, from);
}

bool space_is_alive(const struct engine *engine, const struct address_space *space)
{
    struct buffers near, far;

    buffers_of_own(&near, engine, NULL, 0);
    buffers_begin(&far, space);
    return move(&near, &far, 0, 0, false);
}
