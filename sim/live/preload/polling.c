/* A hash table from the address of a spin lock to its CQ, which is read without a lock. */
#include "sim/live/preload/polling.h"

#include "sim/live/datapath/completions.h"
#include "sim/live/preload/libc.h"
#include "sim/live/preload/link.h"
#include "sim/live/preload/mappings.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

/* Fewer than this in a row are no sign that the program is waiting. */
#define POLLS_BEFORE_YIELD 32
#define BUCKETS 1021
/* The lock is in the provider's structure for the CQ, which begins with the struct ibv_cq. */
#define MAX_LOCK_OFFSET 1024

/* Entries are reused and never freed, so that a reader needs no lock. */
struct entry {
    struct entry *next;
    _Atomic uintptr_t lock; /* 0 if it is unused */
    uint32_t cq;
};

static struct entry *_Atomic buckets[BUCKETS];
static struct entry *by_cq[TABLE_RECORDS];
static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;

static _Thread_local struct {
    uint32_t cq;
    uint64_t user_handle;
} expected;

void polling_expect_lock(uint32_t cq, uint64_t user_handle)
{
    expected.cq = cq;
    expected.user_handle = user_handle;
}

static struct entry *find(uintptr_t bucket_of, uintptr_t lock)
{
    struct entry *entry = buckets[bucket_of % BUCKETS];

    while (entry && entry->lock != lock)
        entry = entry->next;
    return entry;
}

static void remember(uintptr_t lock, uint32_t cq)
{
    pthread_mutex_lock(&changing);

    struct entry *entry = find(lock, lock) ?: find(lock, 0);

    if (!entry) {
        if (!(entry = calloc(1, sizeof(*entry))))
            abort();
        entry->next = buckets[lock % BUCKETS];
        buckets[lock % BUCKETS] = entry;
    }
    entry->cq = cq;
    entry->lock = lock;
    by_cq[handle_index(cq)] = entry;
    pthread_mutex_unlock(&changing);
}

void polling_forget(uint32_t cq)
{
    pthread_mutex_lock(&changing);

    struct entry *entry = by_cq[handle_index(cq)];

    if (entry && entry->cq == cq)
        entry->lock = 0;
    pthread_mutex_unlock(&changing);
}

static void mark_followed(uint32_t handle)
{
    struct engine engine = engine_begin();
    struct queue queue;

    if (cq_open(&engine, handle, &queue))
        queue.ring->followed = true;
    engine_end();
}

INTERPOSED int pthread_spin_init(pthread_spinlock_t *lock, int shared)
{
    if (expected.cq && (uintptr_t)lock - expected.user_handle < MAX_LOCK_OFFSET) {
        remember((uintptr_t)lock, expected.cq);
        mark_followed(expected.cq);
        expected.cq = 0;
    }
    return LIBC(pthread_spin_init)(lock, shared);
}

/* True if the CQ was polled in vain. */
static bool follow_poll(uint32_t handle)
{
    struct engine engine = engine_begin();
    struct queue queue;
    bool in_vain = cq_open(&engine, handle, &queue) && !cq_follow_poll(&engine, &queue) &&
                   !atomic_load(&queue.ring->armed);

    engine_end();
    return in_vain;
}

/* A program that spins gives way, as the process that it waits for may need this processor. */
INTERPOSED int pthread_spin_unlock(pthread_spinlock_t *lock)
{
    static _Thread_local unsigned vain_polls;
    const struct entry *entry = find((uintptr_t)lock, (uintptr_t)lock);
    int saved_errno = errno;
    bool in_vain = entry && follow_poll(entry->cq);
    int result = LIBC(pthread_spin_unlock)(lock);

    if (entry)
        vain_polls = in_vain ? vain_polls + 1 : 0;
    if (in_vain && vain_polls % POLLS_BEFORE_YIELD == 0)
        sched_yield();
    errno = saved_errno;
    return result;
}
