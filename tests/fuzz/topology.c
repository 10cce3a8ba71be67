/* Fuzzes the topology readers. What it accepts must be a fabric on which every host has a path. */
#include "sim/fabric/sa.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void check_fabric(const struct topology *topology)
{
    struct fabric *fabric = fabric_new(topology, 1);

    for (uint32_t i = 0; i < fabric_port_count(fabric); i++) {
        const struct fabric_port *port = fabric_port(fabric, i);
        struct ibway_path path;

        g_assert(fabric_port_by_lid(port->subnet, port->lid) == port);
        g_assert(fabric_port_by_gid(fabric, &port->gid) == port);
        g_assert(fabric_true_path(fabric, fabric_port(fabric, 0), port, &(struct path_question){0},
                                  &path));
        g_assert(ibway_rate_mbps(ibway_code_of(path.rate)) > 0);
    }
    fabric_free(fabric);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct ibway_problems problems = {0};
    struct topology *topology = topology_parse((const char *)bytes, size, &problems);

    g_assert(!topology == (problems.errors > 0));
    if (topology)
        check_fabric(topology);
    topology_free(topology);
    ibway_problems_clear(&problems);
    return 0;
}
