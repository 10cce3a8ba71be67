/* The fabric that the policy readers are fuzzed on. */
#ifndef IBWAY_FUZZ_POLICY_SITE_H
#define IBWAY_FUZZ_POLICY_SITE_H

#include "sim/policy/policy.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Its ports have the GUIDs 0x100001, 0x100003 and 0x200000. */
static inline const struct topology *small_site(void)
{
    static const char text[] = "Switch 2 \"s\"\n[1] \"a\"[1]\n[2] \"b\"[1]\n"
                               "Hca 1 \"a\"\n[1] \"s\"[1]\nHca 1 \"b\"\n[1] \"s\"[2]\n";
    static struct topology *topology;

    if (!topology)
        topology = topology_parse(text, sizeof text - 1, &(struct ibway_problems){0});
    return topology;
}

#endif
