/* Fuzzes the reader of qos-policy.conf. A policy must give every query a level. */
#include "tests/fuzz/policy_site.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct policy *policy = policy_load(small_site(), NULL, NULL, NULL);
    struct ibway_problems problems = {0};

    policy->qos = qos_policy_read(policy->partitions, (const char *)bytes, size, &problems);
    g_assert(!policy->qos == (problems.errors > 0));
    for (uint16_t i = 0; policy->qos && policy->qos->rules->len && i < 16; i++) {
        struct qos_query query = {i % 3, i / 6, i & 1, i & 2, i & 4, i, IBWAY_PKEY_DEFAULT, i};

        g_assert(qos_level_for(policy->qos, &query)->sl < 16);
    }
    policy_free(policy);
    ibway_problems_clear(&problems);
    return 0;
}
