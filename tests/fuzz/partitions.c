/* Fuzzes the reader of partitions.conf. Each table must hold each of its partitions once. */
#include "tests/fuzz/policy_site.h"

static void check_table(const struct partitions *partitions, uint32_t port)
{
    uint16_t table[2 * POLICY_MAX_PKEYS];
    size_t count = partitions_table(partitions, port, table);

    g_assert(count <= POLICY_MAX_PKEYS);
    for (size_t i = 0; i < count; i++) {
        g_assert(partitions_find(partitions, table[i]));
        for (size_t j = 0; j < i; j++)
            g_assert(!ibway_same_partition(table[i], table[j]));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autoptr(GArray) ports = policy_ports_new(small_site());
    struct partitions *partitions = partitions_new(ports);
    struct ibway_problems problems = {0};
    bool ok = partitions_read(partitions, (const char *)bytes, size, &problems);

    g_assert(ok == !problems.errors);
    for (uint32_t port = 0; ok && port < ports->len; port++)
        check_table(partitions, port);
    partitions_free(partitions);
    ibway_problems_clear(&problems);
    return 0;
}
