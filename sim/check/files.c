/* Keeps a hash of each thing that the files say, with the reading in which they last said it. */
#include "sim/check/files.h"

#include "engine/base/random.h"

struct files {
    GHashTable *said;
    unsigned reading;
};

static uint64_t hash_address(const struct ibway_addr *addr, const struct ibway_gid *gid)
{
    return ibway_mix(ibway_addr_hash(addr), gid ? ibway_gid_guid(gid) : 0);
}

static uint64_t hash_path(const struct ibway_path *path)
{
    return ibway_mix(ibway_gid_guid(&path->dgid),
                     (uint64_t)path->slid << 48 | (uint64_t)path->dlid << 32 |
                         (uint64_t)path->sl << 16 | (uint64_t)ibway_code_of(path->mtu) << 8 |
                         ibway_code_of(path->rate));
}

static void note(struct files **files, uint64_t hash)
{
    if (!*files) {
        *files = g_new0(struct files, 1);
        (*files)->said = g_hash_table_new(NULL, NULL);
    }
    g_hash_table_insert((*files)->said, GSIZE_TO_POINTER(hash),
                        GUINT_TO_POINTER((*files)->reading));
}

static gboolean is_from_another(void *hash G_GNUC_UNUSED, void *reading, void *latest)
{
    return reading != latest;
}

void files_on_event(struct files **files, const struct ibway_event *event)
{
    if (event->type == IBWAY_EVENT_PRELOAD_ADDRESS) {
        note(files, hash_address(&event->neighbour.addr, NULL));
        note(files, hash_address(&event->neighbour.addr, &event->neighbour.gid));
    } else if (event->type == IBWAY_EVENT_PRELOAD_PATH) {
        note(files, hash_path(event->path));
    } else if (event->type == IBWAY_EVENT_PRELOAD_BEGIN && *files) {
        (*files)->reading++;
    } else if (event->type == IBWAY_EVENT_PRELOAD_END && *files) {
        g_hash_table_foreach_remove((*files)->said, is_from_another,
                                    GUINT_TO_POINTER((*files)->reading));
    }
}

void files_free(struct files *files)
{
    if (files)
        g_hash_table_destroy(files->said);
    g_free(files);
}

bool files_mention(const struct files *files, const struct ibway_addr *addr)
{
    return files_give_address(files, addr, NULL);
}

bool files_give_address(const struct files *files, const struct ibway_addr *addr,
                        const struct ibway_gid *gid)
{
    return files && g_hash_table_contains(files->said, GSIZE_TO_POINTER(hash_address(addr, gid)));
}

bool files_give_path(const struct files *files, const struct ibway_path *path)
{
    return files && g_hash_table_contains(files->said, GSIZE_TO_POINTER(hash_path(path)));
}
