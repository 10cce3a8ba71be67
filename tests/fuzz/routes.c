/* Fuzzes the reader of the route file: its paths must not depend on how the file is cut up. */
#include "engine/base/random.h"
#include "engine/config/files.h"

#include <glib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static uint64_t digest_paths(const uint8_t *bytes, size_t size, size_t piece)
{
    const uint64_t guid = 1;
    const struct ibway_gid sgid = ibway_gid_make(0, guid);
    struct ibway_problems problems = {0};
    struct ibway_routes *routes = ibway_routes_new(&guid, 1, true, &problems);
    struct ibway_path path;
    uint64_t digest = 0;

    for (size_t at = 0; at < size; at += piece)
        ibway_routes_feed(routes, (const char *)bytes + at, MIN(piece, size - at));
    ibway_routes_finish(routes);
    for (size_t cursor = 0; ibway_routes_next(routes, &sgid, &cursor, &path);) {
        g_assert(path.slid && path.dlid && path.dlid <= IBWAY_MAX_UNICAST_LID);
        digest = ibway_mix(ibway_mix(digest, ibway_gid_guid(&path.dgid)), path.dlid);
    }
    ibway_routes_free(routes);
    ibway_problems_clear(&problems);
    return digest;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_assert(digest_paths(bytes, size, size) == digest_paths(bytes, size, 1 + size % 13));
    return 0;
}
