/* Each record is under a sequence lock, so that the server never waits for a reader. */
#include "sim/live/datapath/tables.h"

#include "engine/base/random.h"

#include <string.h>

#define READ_TRIES 1000

void table_write(struct table_slot *slot, const struct record *record)
{
    atomic_fetch_add(&slot->sequence, 1);
    slot->record = *record;
    atomic_fetch_add(&slot->sequence, 1);
}

static bool read_slot(const struct table_slot *slot, struct record *record)
{
    for (int tries = 0; tries < READ_TRIES; tries++) {
        unsigned before = atomic_load(&slot->sequence);

        *record = slot->record;
        atomic_thread_fence(memory_order_acquire);
        if (before % 2 == 0 && atomic_load(&slot->sequence) == before)
            return true;
    }
    return false;
}

bool table_read(const struct tables *tables, uint32_t handle, enum record_kind kind,
                struct record *record)
{
    return read_slot(&tables->records[handle_index(handle)], record) && record->handle == handle &&
           record->kind == kind;
}

bool table_read_key(const struct tables *tables, uint32_t key, struct record *record)
{
    return read_slot(&tables->records[handle_index(key >> KEY_TAG_BITS)], record) &&
           (record->kind == RECORD_MR || record->kind == RECORD_MW) && record->memory.key == key;
}

bool table_has(const struct tables *tables, uint32_t handle)
{
    struct record record;

    return !read_slot(&tables->records[handle_index(handle)], &record) || record.handle == handle;
}

uint32_t table_route_index(const struct destination *destination)
{
    return ibway_mix((uint64_t)destination->qp << 32 | destination->ah, destination->qpn) %
           TABLE_DATAGRAM_ROUTES;
}

bool table_read_route(const struct tables *tables, const struct destination *destination,
                      struct record *record)
{
    return read_slot(&tables->datagram_routes[table_route_index(destination)], record) &&
           memcmp(&record->datagram.destination, destination, sizeof(*destination)) == 0;
}
