/* Rings are mapped when they are first used. */
#include "sim/live/preload/mappings.h"

#include "sim/live/preload/libc.h"
#include "sim/live/preload/link.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

/* The descriptors count against the program's limit. Past this many, the server raises events. */
#define MAX_CHANNELS 64
#define MIN_SWEEP 64

struct mapping {
    struct mapping *next;
    uint32_t handle;
    void *memory; /* NULL if the server refused */
    size_t size;
    atomic_int channel_fd; /* for a CQ's ring: the writing end of its channel, or -1 */
};

static pthread_rwlock_t in_use = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;
static struct mapping *_Atomic by_index[TABLE_RECORDS];
static struct mapping *all;
static atomic_uint count, channel_count, sweep_at = MIN_SWEEP;

static struct mapping *mapping_of(uint32_t handle)
{
    struct mapping *mapping = by_index[handle_index(handle)];

    return mapping && mapping->handle == handle ? mapping : NULL;
}

static struct mapping *add_mapping(const struct record *ring)
{
    struct mapping *mapping = NULL;
    void *memory = MAP_FAILED;
    int fd, error = link_call(LIVE_MAP, ring->handle, NULL, 0, NULL, &fd);

    if (!error) {
        memory = mmap(NULL, ring->ring.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                      (off_t)ring->ring.offset);
        LIBC(close)(fd);
    }
    if (memory != MAP_FAILED || error == EPERM)
        mapping = malloc(sizeof(*mapping));
    if (!mapping) {
        if (memory != MAP_FAILED)
            munmap(memory, ring->ring.size);
        return NULL;
    }
    *mapping = (struct mapping){all, ring->handle, error ? NULL : memory, ring->ring.size, -1};
    by_index[handle_index(ring->handle)] = all = mapping;
    count++;
    return mapping;
}

static void *map_ring(const struct engine *engine, const struct record *ring)
{
    struct mapping *mapping = mapping_of(ring->handle);

    (void)engine;
    if (!mapping) {
        pthread_mutex_lock(&adding);
        mapping = mapping_of(ring->handle) ?: add_mapping(ring);
        pthread_mutex_unlock(&adding);
    }
    return mapping ? mapping->memory : NULL;
}

static int channel_of(const struct record *cq)
{
    struct mapping *mapping = mapping_of(cq->cq.ring);
    int fd;

    if (mapping && mapping->channel_fd < 0 && channel_count < MAX_CHANNELS) {
        pthread_mutex_lock(&adding);
        if (mapping->channel_fd < 0 && !link_call(LIVE_CHANNEL, cq->handle, NULL, 0, NULL, &fd)) {
            mapping->channel_fd = fd;
            channel_count++;
        }
        pthread_mutex_unlock(&adding);
    }
    return mapping ? mapping->channel_fd : -1;
}

static void notify(const struct engine *engine, const struct record *cq)
{
    struct event_record event = {.element = cq->cq.user_handle, .handle = cq->handle};
    int fd = channel_of(cq);

    (void)engine;
    if (fd < 0 || LIBC(write)(fd, &event, sizeof(event)) < 0)
        link_call(LIVE_WAKE, cq->handle, NULL, 0, NULL, NULL);
}

struct engine engine_begin(void)
{
    pthread_rwlock_rdlock(&in_use);
    return (struct engine){link_tables, link_process, map_ring, notify};
}

void engine_end(void)
{
    pthread_rwlock_unlock(&in_use);
    if (count >= sweep_at)
        mappings_sweep();
}

static void drop_mappings(bool every_one)
{
    for (struct mapping **link = &all, *mapping; (mapping = *link);) {
        if (!every_one && table_has(link_tables, mapping->handle)) {
            link = &mapping->next;
            continue;
        }
        *link = mapping->next;
        if (mapping_of(mapping->handle) == mapping)
            by_index[handle_index(mapping->handle)] = NULL;
        if (mapping->memory)
            munmap(mapping->memory, mapping->size);
        if (mapping->channel_fd >= 0) {
            LIBC(close)(mapping->channel_fd);
            channel_count--;
        }
        free(mapping);
        count--;
    }
    sweep_at = 2 * count + MIN_SWEEP;
}

void mappings_sweep(void)
{
    if (pthread_rwlock_trywrlock(&in_use) != 0)
        return;
    drop_mappings(false);
    pthread_rwlock_unlock(&in_use);
}

void mappings_after_fork(void)
{
    pthread_rwlock_init(&in_use, NULL);
    pthread_mutex_init(&adding, NULL);
    drop_mappings(true);
}
