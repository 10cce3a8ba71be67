// What the tests of the CM and of endpoints share: hosts with one port, and paths between them.
#ifndef IBWAY_TESTS_CM_SUPPORT_H
#define IBWAY_TESTS_CM_SUPPORT_H

#include <cstring>
#include <ibway/cm.h>
#include <string>

// Host N has GUID N, and the LIDs 2N and 2N + 1.
struct TestPort {
    ibway_gid gid;
    uint16_t pkeys[3] = {0x8001, 0, 0xffff};
    ibway_port_info info = {};

    explicit TestPort(int host) : gid(ibway_gid_make(0xfe80ULL << 48, host))
    {
        info.number = 1;
        info.lid = uint16_t(2 * host);
        info.lmc = 1;
        info.mtu_code = 4;
        info.gids = &gid;
        info.gid_count = 1;
        info.pkeys = pkeys;
        info.pkey_count = 3;
    }

    ibway_cm_input reading(bool active)
    {
        info.active = active;
        return {IBWAY_CM_INPUT_PORT, &info};
    }
};

inline ibway_path test_path(int from, int to, int lid_offset = 0)
{
    ibway_path path = {};
    path.sgid = TestPort(from).gid;
    path.dgid = TestPort(to).gid;
    path.slid = uint16_t(2 * from + lid_offset);
    path.dlid = uint16_t(2 * to + lid_offset);
    path.pkey = 0xffff;
    path.sl = 3;
    path.mtu = ibway_exactly(4);
    path.rate = ibway_exactly(16);
    path.packet_life = ibway_exactly(18);
    return path;
}

inline ibway_cm_input test_packet(int from, const uint8_t *bytes)
{
    ibway_cm_input input = {IBWAY_CM_INPUT_PACKET, nullptr, 1, 2};
    input.packet.bytes = bytes;
    input.packet.size = IBWAY_MAD_SIZE;
    input.packet.qpn = IBWAY_GSI_QPN;
    input.packet.slid = uint16_t(2 * from);
    return input;
}

inline ibway_data text(const char *words)
{
    return {words, strlen(words)};
}

inline std::string text_in(const uint8_t *data)
{
    return reinterpret_cast<const char *>(data);
}

#endif
