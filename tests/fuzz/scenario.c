/* Fuzzes the scenario reader, and applies the fabric statements of what it accepts. */
#include "sim/scenario/scenario.h"

#define MAX_HOSTS_BUILT 100

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void apply_all(const struct scenario *scenario)
{
    struct fabric *fabric = scenario_build(scenario);

    for (size_t i = 0; i < scenario->statement_count; i++)
        scenario_apply(fabric, &scenario->statements[i], NULL);
    for (uint32_t i = 0; i < fabric_host_count(fabric); i++) {
        const struct fabric_host *host = fabric_host(fabric, i);

        for (uint32_t j = 0; j < host->address_count; j++)
            g_assert(fabric_owner(fabric, &host->addresses[j].addr) == host->addresses[j].port);
        for (const struct fabric_port *port = host->ports; port < host->ports + host->port_count;
             port++)
            g_assert(port->ethernet || fabric_port_by_lid(port->subnet, port->lid) == port);
    }
    fabric_free(fabric);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autoptr(GError) error = NULL;
    struct scenario *scenario = scenario_parse((const char *)bytes, size, NULL, NULL, &error);

    g_assert(!scenario == !!error);
    if (scenario && scenario->topology->host_count <= MAX_HOSTS_BUILT)
        apply_all(scenario);
    scenario_free(scenario);
    return 0;
}
