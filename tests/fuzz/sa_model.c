/* Fuzzes the SA model, which any program on the live fabric can send to. Each MAD is 120 bytes. */
#include "sim/scenario/scenario.h"

#include <string.h>

#define REQUEST_SIZE (IBWAY_SA_HEADER_SIZE + IBWAY_PATH_SIZE)

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const char header[] = "fabric fat-tree hosts=3 lmc=1\nqos class=1 sl=2\n"
                                 "partition 1 full=node1 limited=node[2-3]";
    struct scenario *scenario = scenario_parse(header, strlen(header), NULL, NULL, NULL);
    struct fabric *fabric = scenario_build(scenario);
    g_autoptr(GByteArray) response = g_byte_array_new();

    for (size_t at = 0; at < size; at += REQUEST_SIZE) {
        size_t records = sa_answer(fabric, fabric_port(fabric, at / REQUEST_SIZE % 3), bytes + at,
                                   MIN(size - at, REQUEST_SIZE), response);
        struct ibway_sa_header answer;

        if (!response->len)
            continue;
        g_assert(ibway_sa_header_decode(&answer, response->data, response->len));

        /* As from OpenSM, ClassPortInfo fills its MAD and gives no size of a record. */
        if (answer.status || answer.attribute == IBWAY_SA_CLASS_PORT_INFO)
            g_assert(response->len == IBWAY_MAD_SIZE);
        else
            g_assert(response->len == IBWAY_SA_HEADER_SIZE + records * answer.record_size);
    }
    fabric_free(fabric);
    scenario_free(scenario);
    return 0;
}
