/* Fuzzes the reader of the hosts file. */
#include "engine/config/files.h"

#include <glib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autofree struct ibway_host *hosts = NULL;
    struct ibway_problems problems = {0};
    size_t count = ibway_hosts_read((const char *)bytes, size, &hosts, &problems);

    for (size_t i = 0; i < count; i++)
        g_assert(hosts[i].addr.length > 0 && !ibway_gid_is_zero(&hosts[i].gid));
    ibway_problems_clear(&problems);
    return 0;
}
