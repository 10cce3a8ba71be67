/* The codes for rates, MTUs and statuses, and the release's own number. */
#include <glib.h>
#include <ibway/types.h>

static const uint32_t mbps_by_code[] = {
    [2] = 2500,    [3] = 10000,   [4] = 30000,   [5] = 5000,    [6] = 20000,    [7] = 40000,
    [8] = 60000,   [9] = 80000,   [10] = 120000, [11] = 14000,  [12] = 56000,   [13] = 112000,
    [14] = 168000, [15] = 25000,  [16] = 100000, [17] = 200000, [18] = 300000,  [19] = 28000,
    [20] = 50000,  [21] = 400000, [22] = 600000, [23] = 800000, [24] = 1200000,
};

const char *ibway_version(void)
{
    return IBWAY_VERSION;
}

uint32_t ibway_rate_mbps(uint8_t rate_code)
{
    return rate_code < G_N_ELEMENTS(mbps_by_code) ? mbps_by_code[rate_code] : 0;
}

static uint8_t fastest_code_within(uint64_t mbps)
{
    uint8_t best = 0;

    for (size_t code = 0; code < G_N_ELEMENTS(mbps_by_code); code++)
        if (mbps_by_code[code] <= mbps && mbps_by_code[code] > mbps_by_code[best])
            best = (uint8_t)code;
    return best;
}

uint8_t ibway_rate_code(uint32_t mbps)
{
    uint8_t code = fastest_code_within(mbps);

    return mbps_by_code[code] == mbps ? code : 0;
}

uint8_t ibway_link_rate_code(unsigned lanes, uint32_t lane_mbps)
{
    return fastest_code_within((uint64_t)lanes * lane_mbps);
}

unsigned ibway_mtu_bytes(uint8_t mtu_code)
{
    return mtu_code >= 1 && mtu_code <= 5 ? 128U << mtu_code : 0;
}

uint8_t ibway_mtu_code(unsigned bytes)
{
    for (uint8_t code = 1; ibway_mtu_bytes(code); code++)
        if (ibway_mtu_bytes(code) == bytes)
            return code;
    return 0;
}

const char *ibway_status_name(enum ibway_status status)
{
    switch (status) {
    case IBWAY_OK:
        return "ok";
    case IBWAY_NO_MEMORY:
        return "nomem";
    case IBWAY_NO_DATA:
        return "nodata";
    case IBWAY_NOT_CONNECTED:
        return "notconn";
    case IBWAY_TIMED_OUT:
        return "timeout";
    case IBWAY_BAD_SOURCE:
    case IBWAY_BAD_SOURCE_TYPE:
        return "bad-source";
    case IBWAY_BAD_TARGET:
    case IBWAY_BAD_TARGET_TYPE:
        return "bad-target";
    default:
        return "invalid";
    }
}
