/*
 * Many receives and sends in one system call, through an io_uring in memory that the caller owns.
 * The kernel writes each result there before the call returns, so a kill cannot lose one.
 */
#ifndef IBWAY_DAEMON_RING_H
#define IBWAY_DAEMON_RING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Linux 6.5 wants each queue within one page. */
#define RING_ENTRIES 64U
#define RING_LARGEST_PAGE 65536U

/* It must begin a page of a shared mapping. All zeros is a ring with no results. */
struct ring_memory {
    uint8_t queues[RING_LARGEST_PAGE];
    uint8_t submissions[RING_LARGEST_PAGE];
    uint32_t head_at; /* where in `queues` the results are, for whoever comes to read them */
    uint32_t tail_at;
    uint32_t results_at;
};

struct ring_result {
    uint64_t tag;
    int32_t count; /* or a negated errno */
};

struct ring;

/* Forgets the memory's results. NULL if the kernel is older than 6.5, or forbids io_uring. */
struct ring *ring_new(struct ring_memory *memory);
void ring_free(struct ring *ring);

/* At most RING_ENTRIES to a run. Neither waits for its socket. */
void ring_add_receive(struct ring *ring, int fd, void *bytes, size_t size, uint64_t tag);
void ring_add_send(struct ring *ring, int fd, const void *bytes, size_t size, uint64_t tag);
/* Returns once each has its result. The last run's results must have been dropped. */
void ring_run(struct ring *ring);

/* These need no ring, and so also read what a dead process left. False if there is no result. */
bool ring_peek(const struct ring_memory *memory, struct ring_result *result);
void ring_drop(struct ring_memory *memory);

#endif
