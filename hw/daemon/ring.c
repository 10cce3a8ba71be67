/* The io_uring. liburing cannot place one in the caller's memory before 2.5; Debian 12 has 2.3. */
#include "hw/daemon/ring.h"

#include <errno.h>
#include <glib.h>
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RESULTS (2 * RING_ENTRIES)

/* The headers that we are built with may be older than the kernel that we run on. */
enum {
    SETUP_SUBMIT_ALL = 1 << 7,
    SETUP_SINGLE_ISSUER = 1 << 12,
    SETUP_DEFER_TASKRUN = 1 << 13,
    SETUP_NO_MMAP = 1 << 14,
};

struct ring {
    struct ring_memory *memory;
    int fd;
    uint32_t added; /* since the ring was made, as the kernel counts */
    uint32_t *taken;
    uint32_t *offered;
};

static uint32_t *word_at(const struct ring_memory *memory, uint32_t offset)
{
    return (uint32_t *)(memory->queues + offset);
}

/* The address is the last member of either queue's offsets, which older headers call reserved. */
static void place_queue(void *offsets, size_t size, const uint8_t *queue)
{
    uint64_t address = (uintptr_t)queue;

    memcpy((uint8_t *)offsets + size - sizeof address, &address, sizeof address);
}

static long enter(int fd, uint32_t submissions, uint32_t results)
{
    return syscall(SYS_io_uring_enter, fd, submissions, results, IORING_ENTER_GETEVENTS, NULL, 0);
}

static int set_up(struct ring_memory *memory, struct io_uring_params *layout)
{
    /* The kernel may still be taking down a dead daemon's ring, which keeps the old pages. */
    if (madvise(memory, offsetof(struct ring_memory, head_at), MADV_REMOVE) < 0)
        return -1;
    layout->flags = SETUP_SUBMIT_ALL | SETUP_SINGLE_ISSUER | SETUP_DEFER_TASKRUN | SETUP_NO_MMAP;
    place_queue(&layout->sq_off, sizeof layout->sq_off, memory->submissions);
    place_queue(&layout->cq_off, sizeof layout->cq_off, memory->queues);

    int fd = (int)syscall(SYS_io_uring_setup, RING_ENTRIES, layout);

    if (fd < 0 || (layout->cq_entries == RESULTS && enter(fd, 0, 0) == 0))
        return fd;
    close(fd);
    return -1;
}

struct ring *ring_new(struct ring_memory *memory)
{
    struct io_uring_params layout = {0};
    struct ring ring = {memory, set_up(memory, &layout)};

    if (ring.fd < 0)
        return NULL;
    memory->head_at = layout.cq_off.head;
    memory->tail_at = layout.cq_off.tail;
    memory->results_at = layout.cq_off.cqes;
    ring.taken = word_at(memory, layout.sq_off.head);
    ring.offered = word_at(memory, layout.sq_off.tail);
    for (uint32_t i = 0; i < RING_ENTRIES; i++)
        word_at(memory, layout.sq_off.array)[i] = i;
    return g_memdup2(&ring, sizeof ring);
}

void ring_free(struct ring *ring)
{
    if (ring)
        close(ring->fd);
    g_free(ring);
}

static void add(struct ring *ring, uint8_t opcode, int fd, const void *bytes, size_t size,
                uint32_t flags, uint64_t tag)
{
    struct io_uring_sqe *entry =
        (struct io_uring_sqe *)ring->memory->submissions + ring->added++ % RING_ENTRIES;

    entry->opcode = opcode;
    entry->fd = fd;
    entry->addr = (uintptr_t)bytes;
    entry->len = (uint32_t)size;
    entry->msg_flags = flags;
    entry->user_data = tag;
}

void ring_add_receive(struct ring *ring, int fd, void *bytes, size_t size, uint64_t tag)
{
    add(ring, IORING_OP_RECV, fd, bytes, size, MSG_DONTWAIT, tag);
}

void ring_add_send(struct ring *ring, int fd, const void *bytes, size_t size, uint64_t tag)
{
    add(ring, IORING_OP_SEND, fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL, tag);
}

static uint32_t load(const uint32_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

void ring_run(struct ring *ring)
{
    const uint32_t *finished = word_at(ring->memory, ring->memory->tail_at);
    uint32_t count = ring->added - *ring->offered;

    __atomic_store_n(ring->offered, ring->added, __ATOMIC_RELEASE);
    while (load(finished) != ring->added)
        if (enter(ring->fd, ring->added - load(ring->taken), count) < 0 && errno != EINTR &&
            errno != EAGAIN)
            g_error("cannot serve clients through io_uring: %s", g_strerror(errno));
}

bool ring_peek(const struct ring_memory *memory, struct ring_result *result)
{
    uint32_t head = *word_at(memory, memory->head_at);

    if (head == load(word_at(memory, memory->tail_at)))
        return false;

    const struct io_uring_cqe *entry =
        (const struct io_uring_cqe *)(memory->queues + memory->results_at) + head % RESULTS;

    *result = (struct ring_result){entry->user_data, entry->res};
    return true;
}

void ring_drop(struct ring_memory *memory)
{
    uint32_t *head = word_at(memory, memory->head_at);

    /* After the store that recorded the result, and before any that builds on it. */
    __atomic_store_n(head, *head + 1, __ATOMIC_RELEASE);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}
