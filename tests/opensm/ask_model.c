/* Answers as ask-opensm does, but from the model. Each MAD comes after its sender's port GUID. */
#include "engine/base/bytes.h"
#include "sim/scenario/scenario.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    struct scenario *scenario = argc == 2 ? scenario_load(argv[1], NULL, &error) : NULL;

    if (!scenario) {
        fprintf(stderr, "%s\n", error ? error->message : "usage: ask-model SCENARIO");
        return 2;
    }
    /* ibsim's links have this MTU at any speed. */
    scenario->topology->subnets[0].mtu_code = ibway_mtu_code(2048);

    struct fabric *fabric = scenario_build(scenario);
    g_autoptr(GByteArray) response = g_byte_array_new();
    uint8_t request[8 + IBWAY_MAD_SIZE], length[2];

    /* The timed lines are faults, and the questions come once they have had their effect. */
    for (size_t i = 0; i < scenario->statement_count; i++) {
        scenario_apply(fabric, &scenario->statements[i], NULL);
        while (fabric_run_one(fabric, IBWAY_NEVER - 1))
            ;
    }
    while (fread(request, sizeof request, 1, stdin) == 1) {
        struct ibway_gid gid = ibway_gid_make(FABRIC_GID_PREFIX, ibway_get64(request));
        const struct fabric_port *requester = fabric_port_by_gid(fabric, &gid);

        g_assert(requester);
        sa_answer(fabric, requester, request + 8, IBWAY_MAD_SIZE, response);

        /* ibsim carries only the first segment of a table. */
        uint16_t size = (uint16_t)MIN(response->len, IBWAY_MAD_SIZE);

        ibway_put16(length, size);
        fwrite(length, sizeof length, 1, stdout);
        fwrite(response->data, 1, size, stdout);
        fflush(stdout);
    }
    fabric_free(fabric);
    scenario_free(scenario);
    return 0;
}
