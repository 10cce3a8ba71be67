/* Fuzzes the reader of the address file. */
#include "engine/config/files.h"

#include <glib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autofree struct ibway_local_address *locals = NULL;
    struct ibway_problems problems = {0};
    bool allow_ips = size % 2;
    size_t count = ibway_addresses_read((const char *)bytes, size, allow_ips, &locals, &problems);

    for (size_t i = 0; i < count; i++) {
        g_assert(locals[i].addr.length > 0 && locals[i].port_number > 0);
        g_assert(allow_ips || locals[i].addr.type == IBWAY_ADDR_NAME);
    }
    ibway_problems_clear(&problems);
    return 0;
}
